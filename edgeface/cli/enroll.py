"""`edgeface enroll`"""

import sys
from pathlib import Path

import click

from edgeface.cli import explain
from edgeface.common.text import printable
from edgeface.errors import DataError, SettingError
from edgeface.recognition.methods import KERNELS, METHODS, Method


@click.command("enroll")
@click.argument("folder", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    metavar="PEOPLE.onnx",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The gallery to write or replace. Only you can read it.",
)
@click.option(
    "--method",
    type=click.Choice(list(METHODS)),
    default=Method.name,
    show_default=True,
    help="Learned features, or one of the methods of Heisele, Ho and Poggio on hand-made ones.",
)
@click.option(
    "--kernel", type=click.Choice(KERNELS), default=Method.kernel, show_default=True, help="Of the SVMs."
)
@click.option("--pairwise", is_flag=True, help="Choose among people by a tree of SVMs, each between two.")
@click.option(
    "--features",
    metavar="FILE.onnx",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A recognition network of your own, from an aligned 112x112 RGB face to a vector.",
)
@click.option(
    "--model", metavar="FILE", type=click.Path(path_type=Path), help="A detector from `edgeface export`."
)
@click.option(
    "--cache",
    is_flag=True,
    help="Keep the vectors in a hidden file in each person's folder, and next time read only what changed.",
)
def command(
    folder: Path,
    output: Path,
    method: str,
    kernel: str,
    pairwise: bool,
    features: Path | None,
    model: Path | None,
    cache: bool,
) -> None:
    """Learn people's faces, for --gallery on detect and watch.

    FOLDER has a subfolder of photographs or videos for each person, named after them. To add or forget
    someone, change FOLDER and run this again. A file that cannot be read is named on stderr, the rest are
    enrolled, and the exit status is 1.
    """
    try:
        chosen = Method(method, kernel, pairwise)
    except SettingError as error:
        raise click.UsageError(str(error)) from error
    if features and chosen != Method():
        raise click.UsageError("--features cannot be combined with --method, --kernel or --pairwise")

    from tqdm import tqdm

    from edgeface.detector import Detector
    from edgeface.images.albums import loose_files, media, person_name, subfolders
    from edgeface.recognition.coverage import table
    from edgeface.recognition.enrolment import check_plan, enroll, load_features
    from edgeface.recognition.reading import Reader

    found = {subfolder: media(subfolder) for subfolder in subfolders(folder)}
    names = {person_name(subfolder) for subfolder, files in found.items() if files}
    if not names:
        example = folder / "Ada" / "1.jpg"
        raise DataError(f"{folder} has no subfolder with pictures; give each person one, as in {example}")
    check_plan(len(names), chosen, output)
    for file in loose_files(folder):
        _say(f"Skipped {file}: not in a person's folder")
    for subfolder in found:
        if person_name(subfolder) not in names:
            _say(f"Skipped {subfolder}: no pictures or videos")

    errors = []

    def report(file: Path, cause: str | Exception) -> None:
        if isinstance(cause, str):
            _say(f"Skipped {file}: {cause}")
        else:
            _say(f"Error: {file}: {explain(cause).removeprefix(f'{file}: ')}")
            errors.append(file)

    loaded, progress = (
        load_features(chosen, features),
        tqdm(found.items(), unit="person", leave=False, disable=None),
    )
    people = Reader(loaded.sampler(Detector(model)), report, cache).read_people(progress)
    enrolment = enroll(people, chosen, loaded)
    enrolment.save(output)
    for doubt in enrolment.doubts:
        _say(f"Check {doubt.file}: {doubt}")
    click.echo(table(people))
    _say(f"Wrote {output} with {len(people)} {'person' if len(people) == 1 else 'people'}.")
    if errors:
        sys.exit(1)


def _say(message: str) -> None:
    from tqdm import tqdm

    tqdm.write(printable(message), file=sys.stderr)
