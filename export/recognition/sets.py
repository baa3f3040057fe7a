"""Read a face set to crops with landmarks."""

import csv
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from edgeface.detector import Detector
from edgeface.images import find_images, load_grey
from edgeface.recognition.learned.alignment import CROPS, FRAMING
from edgeface.recognition.learned.locator import locate_graph
from edgeface.recognition.learned.network import Network
from edgeface.training.datasets import read_dataset
from export.recognition.compiled import batched, cropper
from export.recognition.faces import Faces, cut_faces
from export.recognition.splits import SETS, FaceSet, split


def read_set(name: str, sets: Path, data: Path, locator: Network | None) -> tuple[Faces, Faces | None]:
    """The faces to train on, and the held-out ones. A set without landmarks needs the `locator`."""
    plan, folder = SETS[name], sets / name
    if plan.landmarks:
        pictures = read_dataset(data if name == "london" else folder)
        pictures = [p for p in pictures if name != "london" or p.name.startswith("london/")]
        named = any(any(p.persons) for p in pictures)
        pictures = [p for p in pictures if any(p.persons) or not named]
        parts = split([max(p.persons) if named else p.name for p in pictures], plan)
        found = [cut_faces([pictures[index] for index in part]) if part else None for part in parts]
    else:
        assert locator is not None
        files = list(_files(folder))
        parts = split([person for _, person in files], plan)
        found = [_locate([files[index] for index in part], plan, locator) if part else None for part in parts]
    assert found[0] is not None
    return found[0], found[1]


def _files(folder: Path) -> Iterator[tuple[Path, str]]:
    """Each picture and its person: from people.csv, or its folder, or else someone of their own."""
    if (table := folder / "people.csv").exists():
        with table.open(newline="") as lines:
            yield from ((folder / row["file"], row["person"]) for row in csv.DictReader(lines))
        return
    for file in sorted(find_images([folder])):
        yield file, file.name if file.parent == folder else file.parent.relative_to(folder).as_posix()


def _locate(files: list[tuple[Path, str]], plan: FaceSet, locator: Network) -> Faces:
    crop, detector, crops, persons = cropper(FRAMING), Detector(), [], []
    for file, person in files:
        grey = load_grey(file)
        if plan.box:
            boxes = [np.multiply(plan.box, grey.shape[::-1] * 2)]
        else:
            boxes = [np.array(face.box) for face in detector.detect(grey, min_size=max(len(grey) / 4, 24))]
        if boxes:
            largest = max(boxes, key=lambda box: box[3]).astype(np.float32)
            crops.append(np.rint(crop(grey, largest[None])[0, 0]).astype(np.uint8))
            persons.append(person)
    pixels = np.array(crops)
    points = batched(partial(locate_graph, network=locator), CROPS)(pixels[:, None])
    return Faces(pixels, (points @ np.array([1, 1j])).astype(np.complex64), np.array(persons))
