"""`edgeface label`"""

from pathlib import Path

import click

from edgeface.cli.folder_runs import Failures, min_size_option, model_option, open_detector
from edgeface.common.text import printable


@click.command("label")
@click.argument("folder", metavar="FOLDER_OR_VIDEO", type=click.Path(path_type=Path))
@click.option("--coco", is_flag=True, help="Write faces.coco.json, for a box editor, in place of faces.csv.")
@click.option(
    "--every",
    metavar="SECONDS",
    type=click.FloatRange(0, 1e6),
    default=1.0,
    help="The time between the frames that are taken from a video (1).",
)
@model_option
@min_size_option
@click.option("--threshold", metavar="T", type=float, help="Lowest score of a face. Default: the model's.")
@click.option("--add", is_flag=True, help="Label only the pictures that are new, and keep your corrections.")
@click.option("--force", is_flag=True, help="Replace the label file if it exists.")
def command(
    folder: Path,
    coco: bool,
    every: float,
    model: Path | None,
    min_size: float | None,
    threshold: float | None,
    add: bool,
    force: bool,
) -> None:
    """Write model-labelled faces.csv and contact sheets into a folder of pictures.

    Doubtful faces are marked `ignore`. Check the sheets and correct the labels before you train: a face
    without a label is learned as background. A video's frames are first saved beside it, in a folder such as
    door.mp4-frames.
    """
    if add and force:
        raise click.UsageError("Choose one of --add and --force.")

    from edgeface.training.labelling import label_folder

    detector = open_detector(model, min_size, threshold)
    failures = Failures()
    labelled = label_folder(
        folder, detector, failures.report, as_coco=coco, replace=force, add=add, every=every
    )
    if not labelled.pictures:
        click.echo("There is no new picture.", err=True)
        return
    faces = sum(int((~picture.ignore).sum()) for picture in labelled.pictures)
    doubtful = sum(int(picture.ignore.sum()) for picture in labelled.pictures)
    firsts = {path.name.partition("-")[0]: path.name for path in reversed(labelled.sheets)}
    start = f", from {' and '.join(sorted(firsts.values()))} on," if add else ""
    click.echo(
        f"Model-labelled pictures: {len(labelled.pictures)}; faces: {faces}; marked ignore: {doubtful}.\n"
        f"Check them in {printable(labelled.sheets[0].parent)}{start} and correct this file:",
        err=True,
    )
    click.echo(printable(labelled.file))
    failures.exit_if_any()
