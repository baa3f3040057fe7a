"""The pictures that a model is adapted with: a labelled data set, or footage of a site."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgeface.common.boxes import overlaps
from edgeface.common.files import scratch_folder
from edgeface.common.text import printable
from edgeface.detection.fitting.mining import LONGEST_SIDE
from edgeface.detection.model import Model
from edgeface.detector import Detector
from edgeface.errors import DataError
from edgeface.face import Face
from edgeface.images import find_images, upright_size
from edgeface.images.labelled import Picture
from edgeface.images.video import is_video, read_frames
from edgeface.training.datasets import NoLabelsError, read_dataset
from edgeface.training.datasets.labels import Label, make_picture
from edgeface.training.datasets.reading import is_background
from edgeface.training.datasets.unlabelled import shifted
from edgeface.training.evaluation import Detections, score
from edgeface.training.export import compile_model
from edgeface.training.workers import draw_pictures, say

MOST_PICTURES = 1500
MOST_MEGAPIXELS = 400
MOST_FRAMES = 400  # of all videos together
FRAME_INTERVAL = 0.2  # seconds, at least
# In log odds from the model's threshold: a face that the next frame may report, and one that may be real.
NEARLY_REPORTED, LIKELY = -0.5, -1.7
SAME_PLACE = 0.5  # the overlap of two boxes
LEAST_STAY = 3  # pictures with a face in one place, from which it may be there in the others too
FIXTURE_SHARE = 0.5  # of the pictures: a faint face that stays put so long is no visitor


class Mistakes(NamedTuple):
    missed: int
    false_alarms: int


@dataclass(frozen=True)
class Site:
    pictures: list[Picture]  # to learn from; a face without a label is marked `ignore`
    reported: list[Picture]  # those again in which the model reports such faces, with these as their labels
    empty: list[Picture]  # to learn from too: the user has said that they hold no face

    def mistakes(self, model: Model) -> Mistakes:
        """At the model's threshold, in the pictures as they are, counted as `evaluate` counts them."""
        detector, pictures, found = Detector(compile_model(model)), self.pictures + self.empty, []
        for picture in pictures:
            faces = detector.detect(picture.path)
            columns = ([getattr(face, name) for face in faces] for name in ("box", "score", "yaw"))
            found.append(Detections.of(*columns, size=upright_size(picture.path)))
        scores = score(pictures, found)
        return Mistakes(int((~scores.found()).sum()), round(scores.false_per_image() * len(pictures)))

    def losses(self, model: Model) -> list[str]:
        """The names of the pictures in which `model` no longer reports one of those faces."""
        if not self.reported:
            return []
        detector = Detector(compile_model(model))
        return [
            picture.name
            for picture in self.reported
            if not (overlaps(picture.boxes, _boxes(detector.detect(picture.path))) > 0.3).any(axis=1).all()
        ]


@contextmanager
def open_site(data: Path, model: Model, seed: int, nobody: bool = False) -> Iterator[Site]:
    """Video frames lie in a temporary folder while the context lasts.

    `nobody` is the user's word that pictures without labels hold no face.
    """
    with scratch_folder() as folder:
        try:
            labelled = [] if is_video(data) else read_dataset(data)
        except NoLabelsError:
            labelled = []
        pictures = labelled or list(_footage(data, folder))
        if not pictures:
            raise DataError(f"{data} has no labels, pictures or videos")
        pictures = draw_pictures(pictures, MOST_PICTURES, MOST_MEGAPIXELS, seed)
        with_labels = [picture for picture in pictures if len(picture.boxes)]
        without = [picture for picture in pictures if not len(picture.boxes)]
        spared, reported = _spare_faces([each for each in without if not (each.listed or nobody)], model)
        if reported:
            names = sorted(printable(picture.name) for picture in reported)
            shown = names if labelled else [*names[:3], *["..."] * (len(names) > 3)]
            say(
                f"{sum(len(picture.boxes) for picture in reported)} faces without a label are not "
                "learned as background, in:\n"
                + "".join(f"  {name}\n" for name in shown)
                + "If they are all false alarms, give --nobody. For a poster or a screen, give "
                "`edgeface watch` an ignore zone."
            )
        yield Site(with_labels + spared, reported, [each for each in without if each.listed or nobody])


def _footage(data: Path, folder: Path) -> Iterator[Picture]:
    def unlabelled(path: Path, name: str) -> Picture:
        return replace(make_picture(path, name, []), listed=is_background(name))

    root, files = (data, sorted(data.rglob("[!.]*"))) if data.is_dir() else (data.parent, [data])
    for path in find_images([data]) if data.is_dir() else []:
        yield unlabelled(path, path.relative_to(root).as_posix())
    videos = [path for path in files if is_video(path) and path.is_file()]
    for number, video in enumerate(videos):
        for seconds, path in _frames(video, folder / str(number), max(2, MOST_FRAMES // len(videos))):
            yield unlabelled(path, f"{video.relative_to(root).as_posix()} at {seconds:.2f} s")


def _frames(video: Path, folder: Path, most: int) -> list[tuple[float, Path]]:
    """Evenly spaced, in one pass: whenever there are too many, every other one goes."""
    folder.mkdir()
    kept: list[tuple[float, Path]] = []
    stride = 1
    for index, (seconds, frame) in enumerate(read_frames(video, FRAME_INTERVAL)):
        if index % stride == 0:
            frame.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
            kept.append((seconds, folder / f"{index:08}.jpg"))
            frame.save(kept[-1][1], quality=97)
        if len(kept) > most:
            for _, path in kept[1::2]:
                path.unlink()
            kept, stride = kept[::2], 2 * stride
    return kept


def _spare_faces(pictures: Sequence[Picture], model: Model) -> tuple[list[Picture], list[Picture]]:
    """Mark what may be a real face as `ignore`: a model that unlearns one face finds all faces less readily.

    A likely face is a false alarm only if it stays in one place and is never near being reported there.
    """
    if not pictures:
        return [], []
    detector = Detector(compile_model(model), threshold=shifted(model.threshold, LIKELY))
    found = [detector.detect(picture.path) for picture in pictures]
    everywhere = [face for faces in found for face in faces]
    boxes = _boxes(everywhere)
    near = np.array([face.score >= shifted(model.threshold, NEARLY_REPORTED) for face in everywhere], bool)
    # Someone who sits still is there also in the frames that show them too faintly for any detection.
    seats: list[Label] = []
    for box in boxes[near]:
        known = np.reshape([seat.box for seat in seats], (-1, 4))
        stay = (overlaps(box[None], boxes) > SAME_PLACE).sum()
        if (
            stay >= max(LEAST_STAY, len(pictures) / 20)
            and not (overlaps(box[None], known) > SAME_PLACE).any()
        ):
            seats.append(Label(box.tolist(), ignore=True))
    spared, reported = [], []
    for picture, faces in zip(pictures, found, strict=True):
        same_place = overlaps(_boxes(faces), boxes) > SAME_PLACE
        fixed = same_place.sum(axis=1) >= max(LEAST_STAY, FIXTURE_SHARE * len(pictures))
        real = compress(faces, ~fixed | (same_place & near).any(axis=1))
        labels = [Label(face.box, ignore=True) for face in real] + seats
        spared.append(make_picture(picture.path, picture.name, labels))
        if labels := [Label(face.box) for face in faces if face.score >= model.threshold]:
            reported.append(make_picture(picture.path, picture.name, labels))
    return spared, reported


def _boxes(faces: Sequence[Face]) -> np.ndarray:
    return np.reshape([face.box for face in faces], (-1, 4))
