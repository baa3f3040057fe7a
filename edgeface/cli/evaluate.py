"""`edgeface evaluate`"""

import json
from pathlib import Path

import click

from edgeface.cli.folder_runs import (
    Failures,
    min_size_option,
    model_option,
    nobody_option,
    open_detector,
    read_pictures,
)
from edgeface.common.files import write_atomically
from edgeface.common.text import printable
from edgeface.errors import DataError

REPORT_NAME = "report.html"


@click.command("evaluate")
@click.argument("data", type=click.Path(path_type=Path))
@model_option
@click.option(
    "--against",
    metavar="OTHER.onnx",
    type=click.Path(path_type=Path),
    help="Compare with this detector, or with `shipped`, on the same pictures.",
)
@click.option(
    "--report",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help=f"Write {REPORT_NAME} here: one page with curves and the worst mistakes.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as one line of JSON.")
@click.option(
    "--adjust-boxes", is_flag=True, help="First shift and scale all boxes to the way the labels are drawn."
)
@click.option(
    "--held-out", is_flag=True, help="Use only the tenth of the pictures that `edgeface train` holds out."
)
@nobody_option
@min_size_option
@click.option(
    "--threshold", metavar="T", type=float, help="The score that counts as found. Default: the model's."
)
def command(
    data: Path,
    model: Path | None,
    against: Path | None,
    report: Path | None,
    as_json: bool,
    adjust_boxes: bool,
    held_out: bool,
    nobody: bool,
    min_size: float | None,
    threshold: float | None,
) -> None:
    """Measure a detector's recall, false positives and yaw error on labelled pictures.

    DATA is a folder with faces.csv, or with COCO, YOLO, Pascal VOC or WIDER FACE labels.
    """
    from edgeface.runtime.overwriting import check_output
    from edgeface.training.datasets import with_split
    from edgeface.training.evaluation.running import evaluate
    from edgeface.training.evaluation.summary import as_text, summarise

    others = [] if against is None else [None if against == Path("shipped") else against]
    detectors = [open_detector(file, min_size, threshold) for file in (model, *others)]
    if report is not None:  # what can go wrong with it should do so before the long run
        from edgeface.training.evaluation.report import render_report, windows_alive

        check_output(report / REPORT_NAME, "report", [data, model, *others])

    pictures = read_pictures(data, nobody)
    if held_out and not (pictures := [picture for picture in with_split(pictures) if picture.held_out]):
        raise DataError(f"{data} has too few different pictures to hold some out; leave out --held-out")

    failures = Failures()
    evaluation, *other = evaluate(pictures, detectors, failures.report, adjust=adjust_boxes)
    summary = summarise(evaluation, *other)
    click.echo(json.dumps(summary) if as_json else as_text(summary))
    if report is not None:
        subject = f"{model or 'The shipped model'} on {'the held-out part of ' * held_out}{data}"
        subject += f", faces from {min_size:g} pixels" if min_size else ""
        page = render_report(evaluation, summary, windows_alive(evaluation, model, min_size), subject)
        write_atomically(report / REPORT_NAME, page)
        click.echo(f"Wrote {printable(report / REPORT_NAME)}", err=True)
    failures.exit_if_any()
