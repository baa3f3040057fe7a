"""`edgeface export`"""

from dataclasses import replace
from pathlib import Path

import click

from edgeface.common.extras import needs

LONGEST_NAME = 100


@click.command("export")
@click.argument("model", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The .onnx file to write.",
)
@click.option("--name", metavar="TEXT", help="A name for the model, which `edgeface info` shows.")
def command(model: Path, output: Path, name: str | None) -> None:
    """Compile a trained MODEL (.npz) to one ONNX file.

    The graph is checked against the numpy reference before it is written.
    """
    if output.suffix.lower() != ".onnx":
        raise click.BadParameter("its name must end in .onnx", param_hint="--output")
    if name is not None and not (name.strip() and name.isprintable() and len(name) <= LONGEST_NAME):
        raise click.BadParameter(f"it must be 1 to {LONGEST_NAME} printable characters", param_hint="--name")
    with needs("train"):
        from edgeface.detection.storage import load_model
        from edgeface.runtime.overwriting import check_output
        from edgeface.training.export import export
    check_output(output, "detector", [model])
    loaded = load_model(model)
    size = export(replace(loaded, name=name or loaded.name), output)
    click.echo(f"Wrote {output} ({size / 1e6:.2f} MB). Use it with --model.", err=True)
