"""Label a folder of pictures and videos with a detector, as a start for correcting by eye."""

import logging
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from edgeface.common.files import status_of, write_atomically
from edgeface.detector import Detector
from edgeface.errors import DataError, ImageError, MissingExtraError
from edgeface.face import Face
from edgeface.images import load_picture
from edgeface.images.labelled import Picture
from edgeface.images.video import SUFFIXES, is_video
from edgeface.training.contact_sheets import ContactSheets
from edgeface.training.datasets import coco, faces_csv, with_landmarks
from edgeface.training.datasets.folder import SHEETS, Folder
from edgeface.training.datasets.labels import Label, make_picture, read_start
from edgeface.training.datasets.reading import FORMATS, is_background
from edgeface.training.video_frames import frames_folder, save_frames

# A detection from this share of the threshold up is marked `ignore`. Were it a face and left unmarked,
# training would learn it as background.
DOUBTFUL_SHARE = 0.25

_log = logging.getLogger(__name__)


class Labelled(NamedTuple):
    file: Path
    sheets: list[Path]
    pictures: list[Picture]


def label_folder(
    root: Path,
    detector: Detector,
    on_error: Callable[[ImageError], None],
    *,
    as_coco: bool = False,
    replace: bool = False,
    add: bool = False,
    every: float = 1.0,
) -> Labelled:
    """Write a label file and contact sheets into the folder. Neither is written until all is labelled.

    With `add`, only the pictures that have no labels yet are labelled, and join the file.
    Videos give a picture `every` so many seconds. If `root` is one, the folder is that of its frames.
    """
    if is_video(root) and not root.is_dir():
        video, root = root, frames_folder(root)
        save_frames(video, every, on_error)
        if not root.exists():
            raise DataError(f"{video} has no frame that can be read")
    present = {path.name.lower(): path for path in root.iterdir()}
    as_coco |= add and coco.FILE_NAME in present and faces_csv.FILE_NAME not in present
    wanted = coco.FILE_NAME if as_coco else faces_csv.FILE_NAME
    target = present.get(wanted, root / wanted)
    before = _version(target)
    if before and not (replace or add):
        raise DataError(
            f"{target} exists and may hold corrections: label new pictures with --add, "
            "or start afresh with --force"
        )
    folder = _with_video_frames(Folder(root), every, on_error)
    if not folder.pictures:
        raise DataError(f"{root} has no pictures or videos")
    done = _already_labelled(folder, as_coco) if add else set()
    waiting = {name: path for name, path in folder.pictures.items() if name not in done}
    if not waiting:
        return Labelled(target, [], [])

    file = (coco if as_coco else faces_csv).Appender(target if add and before else None)
    pictures, sizes, sheets = [], [], ContactSheets(file.word, file.first)
    for name, path in tqdm(waiting.items(), "labelling", unit="picture", leave=False, disable=None):
        try:
            _check_name(path, name)
            image = load_picture(path)
        except ImageError as error:
            on_error(error)
            continue
        faces = detector.detect(image, threshold=DOUBTFUL_SHARE * detector.threshold)
        pictures.append(make_picture(path, name, _labels(faces, detector.threshold)))
        sizes.append(image.size)
        sheets.add(pictures[-1], image, [face.score for face in faces])
    if not pictures:
        raise DataError(f"{root} has no {'new ' * add}picture that can be read")

    data = file.encode(pictures if as_coco else _with_any_landmarks(pictures), sizes)
    if _version(target) != before:
        raise DataError(f"{target} was saved during the labelling, and is left as it is; run this again")
    write_atomically(target, data)
    if not as_coco:  # COCO lists the pictures without faces too
        _record(folder, done.union(picture.name for picture in pictures))
    return Labelled(target, sheets.write(root / SHEETS, keep_earlier=add), pictures)


def _with_video_frames(folder: Folder, every: float, on_error: Callable[[ImageError], None]) -> Folder:
    videos = [video for video in folder.files(*SUFFIXES) if not frames_folder(video).exists()]
    try:
        for video in videos:
            save_frames(video, every, on_error)
    except MissingExtraError as error:
        if not folder.pictures:
            raise
        _log.warning("The videos are left out: %s", error)
    return Folder(folder.root) if videos else folder


def _version(path: Path) -> tuple[int, int] | None:
    status = status_of(path)
    return status and (status.st_mtime_ns, status.st_size)


def _already_labelled(folder: Folder, as_coco: bool) -> set[str]:
    kinds = [kind for kind in FORMATS if kind.label_files(folder)]
    if others := {kind.name for kind in kinds} - {"COCO" if as_coco else faces_csv.FILE_NAME}:
        raise DataError(
            f"{folder.root} has {min(others)} labels, and --add extends only {faces_csv.FILE_NAME} or "
            f"{coco.FILE_NAME}; label the new pictures with the tool that wrote those"
        )
    labels = kinds[0].read(folder, kinds[0].label_files(folder)) if kinds else {}
    return {*labels, *filter(is_background, folder.pictures)}


def _record(folder: Folder, names: set[str]) -> None:
    """So that a picture whose rows the user deletes is not taken for a new one."""
    path = folder.root / faces_csv.SEEN_NAME
    if path.is_file() and not re.match(rb"\d+ |$", read_start(path)):
        _log.warning("%s is not a list of labelled pictures, and is left as it is", path)
        return
    lines = (f"{faces_csv.seen_line(name, folder.path(name))}\n" for name in sorted(names))
    write_atomically(path, "".join(lines).encode(errors="replace"))


def _labels(faces: Sequence[Face], threshold: float) -> list[Label]:
    return [Label(face.box, face.yaw, ignore=face.score < threshold) for face in faces]


def _with_any_landmarks(pictures: list[Picture]) -> list[Picture]:
    """They are optional, so a device without the training libraries can label its own pictures too."""
    try:
        return with_landmarks(pictures)
    except MissingExtraError as error:
        _log.warning("The landmark columns stay empty: %s", error)
        return pictures


def _check_name(path: Path, name: str) -> None:
    if re.search(r"[\x00-\x1f\ud800-\udfff]|\s$", name):
        raise ImageError(f"{path}: a label file cannot hold this name; rename the picture")
