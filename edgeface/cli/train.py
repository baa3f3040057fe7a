"""`edgeface train`"""

from dataclasses import replace
from pathlib import Path

import click

from edgeface.cli.folder_runs import nobody_option, read_pictures
from edgeface.common.extras import needs


@click.command("train")
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The .npz file to write.",
)
@click.option(
    "--recipe",
    default="default",
    show_default=True,
    metavar="NAME",
    help="default, quick, paper or a TOML file.",
)
@click.option(
    "--from",
    "base",
    metavar="MODEL",
    help="Adapt this .onnx or .npz model, or `shipped`, instead of starting afresh.",
)
@nobody_option
def command(data: Path, output: Path, recipe: str, base: str | None, nobody: bool) -> None:
    """Train a detector on labelled DATA, or adapt one to a site.

    With --from, DATA may also be a video or a folder without labels. A face that the model reports there is
    not learned as background. A training run that was stopped resumes when the same command is given again.
    """
    if output.suffix.lower() != ".npz":
        raise click.BadParameter("its name must end in .npz", param_hint="--output")
    with needs("train"):
        from edgeface.detection.storage import load_model
        from edgeface.detector import SHIPPED_MODEL
        from edgeface.graphs import store
        from edgeface.runtime.overwriting import check_output
        from edgeface.runtime.session import digest
        from edgeface.training.adapt import adapt
        from edgeface.training.recipe import read_recipe
        from edgeface.training.train import train
        from edgeface.training.workers import all_cores
    settings = read_recipe(recipe)
    check_output(output, "trained model", [data, base, recipe, settings.filters])
    with all_cores():
        if base is None:
            train(read_pictures(data, nobody), settings, output)
        else:
            parent = SHIPPED_MODEL if base == "shipped" else Path(base)
            adapted = adapt(load_model(parent), data, settings, nobody)
            store.save(replace(adapted, name=None, parent=digest(parent.read_bytes())), output)
    click.echo(f"Wrote {output}. Next: edgeface export {output} -o {output.with_suffix('.onnx')}", err=True)
