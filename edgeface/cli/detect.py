"""`edgeface detect`"""

import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edgeface.cli import explain
from edgeface.cli.layouts import LAYOUTS, Layout, Result
from edgeface.common.text import printable
from edgeface.errors import EdgefaceError, ImageError, SettingError
from edgeface.face import Face

if TYPE_CHECKING:
    from PIL.Image import Image

_PATH = click.Path(path_type=Path, readable=False)  # an unreadable file must not stop the others


@click.command("detect")
@click.argument("paths", metavar="PATH...", nargs=-1, type=_PATH)
@click.option("--sample", is_flag=True, help="Use the bundled photograph of three astronauts.")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each picture.")
@click.option("--csv", "as_csv", is_flag=True, help="Print a row of CSV for each face.")
@click.option("--list", "as_list", is_flag=True, help="Print only the path of each file that has a face.")
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write pictures with box and direction here. No file is overwritten.",
)
@click.option("--model", metavar="FILE", type=_PATH, help="A detector from `edgeface export`.")
@click.option("--gallery", metavar="FILE", type=_PATH, help="Name people from `edgeface enroll`.")
@click.option(
    "--min-size",
    metavar="PX",
    type=float,
    help="Smallest face height. Default: 1/80 of the shorter side, from 17 (in thumbnails 12) to 56.",
)
@click.option("--max-size", metavar="PX", type=float, help="Largest face height.")
@click.option("--threshold", metavar="T", type=float, help="Lowest score, 0 to 1. Default: the model's.")
@click.option(
    "--direction",
    "directions",
    multiple=True,
    type=click.Choice(["left", "front", "right"], case_sensitive=False),
    help="Keep only faces turned to this side of the picture. Repeatable.",
)
@click.option("--min-yaw", metavar="DEG", default=-90.0, help="Lowest yaw to keep; -90 faces right.")
@click.option("--max-yaw", metavar="DEG", default=90.0, help="Highest yaw to keep; 90 faces left.")
@click.option(
    "--every",
    metavar="SECONDS",
    default=1.0,
    show_default=True,
    help="Step through a video; 0 is each frame.",
)
@click.option("--threads", metavar="N", default=1, show_default=True, help="Threads for one picture.")
def command(
    paths: tuple[Path, ...],
    sample: bool,
    as_json: bool,
    as_csv: bool,
    as_list: bool,
    output: Path | None,
    model: Path | None,
    gallery: Path | None,
    min_size: float | None,
    max_size: float | None,
    threshold: float | None,
    directions: tuple[str, ...],
    min_yaw: float,
    max_yaw: float,
    every: float,
    threads: int,
) -> None:
    """Find the faces in pictures, folders of pictures and videos.

    Folders are searched recursively, for pictures only. A file that cannot be read is named on stderr, the
    rest are processed, and the exit status is 1.
    """
    layouts = [name for name, chosen in (("json", as_json), ("csv", as_csv), ("list", as_list)) if chosen]
    if len(layouts) > 1:
        raise click.UsageError("Choose one of --json, --csv and --list.")
    if not paths and not sample:
        raise click.UsageError("Give a picture or a folder, or try --sample.")
    if not -90 <= min_yaw <= max_yaw <= 90:
        raise click.UsageError("--min-yaw and --max-yaw must be in that order, from -90 to 90.")
    if not 0 <= every < float("inf"):
        raise click.UsageError("--every must be zero or more seconds.")

    from edgeface.cli.result_pictures import ResultPictures
    from edgeface.detector import Detector
    from edgeface.images import SAMPLE, find_images, load_picture
    from edgeface.images.video import is_video, step_through
    from edgeface.orientation import REMEDIES, rotation_to_upright

    try:
        detector = Detector(model, min_size, max_size, threshold, threads, gallery)
    except SettingError as error:
        raise click.UsageError(
            str(error).replace("min_size", "--min-size").replace("max_size", "--max-size")
        ) from error
    files = find_images([*paths, SAMPLE] if sample else paths)
    if not files:
        raise ImageError(f"no pictures in {', '.join(map(printable, paths))}")
    pictures = None if output is None else ResultPictures(output, paths)

    def wanted(face: Face) -> bool:
        return min_yaw <= face.yaw <= max_yaw and (not directions or face.direction in directions)

    def result(
        file: Path,
        size: Sequence[int],
        faces: list[Face],
        position: float | None,
        picture: Callable[[], "Image"],
    ) -> Result:
        found = Result(file, size[0], size[1], list(filter(wanted, faces)), position)
        if pictures is not None:
            pictures.write(picture(), found)
        return found

    def results(file: Path) -> Iterator[Result]:
        if not is_video(file):
            picture = load_picture(file)
            faces = detector.detect(picture)
            yield result(file, picture.size, faces, None, lambda: picture)
            if degrees := rotation_to_upright(detector, picture, faces):
                _say(f"{file} looks turned, so faces may be missed. Give it {REMEDIES[degrees]} and save it.")
            return
        for frame in step_through(file, every):
            rgb = frame.rgb()
            yield (found := result(file, rgb.shape[1::-1], detector.detect(rgb), frame.clock, frame.picture))
            if as_list and found.faces:
                return

    if not _report(files, results, LAYOUTS[layouts[0] if layouts else "table"]):
        sys.exit(1)


def _say(message: str) -> None:
    from tqdm import tqdm

    tqdm.write(printable(message), file=sys.stderr)


def _report(files: list[Path], results: Callable[[Path], Iterator[Result]], layout: Layout) -> bool:
    """Print each result as it comes, and each failure. True if there was none."""
    from tqdm import tqdm

    failed: list[Path] = []

    def surviving(file: Path) -> Iterator[Result]:
        """A failure to print is no fault of the file's, and happens outside this generator."""
        try:
            yield from results(file)
        except (EdgefaceError, OSError, MemoryError) as error:
            cause = explain(error).removeprefix(f"{file}: ")
            _say(f"Error: {file}: {cause}")
            failed.append(file)

    # On a terminal the results themselves show the progress.
    hidden = sys.stdout.isatty() or not sys.stderr.isatty()
    click.echo(layout.header, nl=False)
    for file in tqdm(files, unit="file", leave=False, disable=hidden):
        for result in surviving(file):
            click.echo(layout.lines(result), nl=False)
    return not failed
