"""How well `edgeface watch` names visits and tells people apart, on films made of Pointing'04.

    python benchmarks/watch_identity.py POINTING04

Eight people are enrolled from five pictures of series 1. The films are of all fifteen in series 2, at a
third of the size and with sensor noise; each picture is held for a third of a second. In a visit, the head
turns from 45 degrees on one side to 45 on the other. In a swap, one person stands still, and the next or the
same one takes the place, at once or after a second.
"""

import argparse
import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from edgeface.common.tables import markdown
from edgeface.comparison import Comparer
from edgeface.detector import Detector
from edgeface.gallery import Gallery
from edgeface.images.frame import Frame
from edgeface.images.pixels import Pixels
from edgeface.recognition.household import update
from edgeface.tracker import Tracker
from edgeface.tracking.events import Event

PEOPLE = [f"person{number:02}" for number in range(1, 16)]
ENROLLED = PEOPLE[:8]
FPS, HELD, NOISE = 12, 4, 4.0
RANDOM = np.random.default_rng(0)


def file_of(folder: Path, series: int, person: str, pan: int, tilt: int = 0) -> Path:
    return folder / f"series{series}" / person / f"tilt{tilt:+}_pan{pan:+}.jpg"


@cache
def small(file: Path) -> Pixels:
    with Image.open(file) as picture:
        return np.asarray(picture.convert("RGB").reduce(3))


def film(pictures: Sequence[Pixels]) -> list[Frame]:
    held = [picture for picture in pictures for _ in range(HELD)]
    noisy = [np.clip(p + RANDOM.normal(0, NOISE, (*p.shape[:2], 1)), 0, 255).astype(np.uint8) for p in held]
    return [Frame.of(Image.fromarray(rgb), index / FPS) for index, rgb in enumerate(noisy)]


def measure(folder: Path, gallery: Gallery) -> dict[str, Counter[bool]]:
    detector, comparer = Detector(), Comparer()
    naming = Detector(gallery=gallery)
    counts: dict[str, Counter[bool]] = {}

    def note(what: str, outcome: bool) -> None:
        counts.setdefault(what, Counter())[outcome] += 1

    def leaves(frames: list[Frame], names: Gallery | None = None) -> list[Event]:
        tracker = Tracker(detector, gallery=names, comparer=comparer)
        events = [event for frame in frames for event in tracker.step(frame)] + tracker.close()
        return [event for event in events if event.kind == "leave"]

    def note_names(unit: str, person: str, names: set[str | None]) -> None:
        if person in ENROLLED:
            note(f"{unit} of enrolled people named rightly", person in names)
            note(f"{unit} of enrolled people named wrongly", bool(names - {person, None}))
        else:
            note(f"{unit} of strangers named", bool(names - {None}))

    for index, person in enumerate(PEOPLE):
        for tilt in (-15, 0, 15):
            frames = film([small(file_of(folder, 2, person, pan, tilt)) for pan in range(-45, 46, 15)])
            for frame in frames[::HELD]:
                note_names("frames", person, {face.name for face in naming.detect(frame.rgb())})
            visits = leaves(frames, gallery)
            note_names("visits", person, {event.details["name"] for event in visits})
            note("visits split in two", len(visits) > 1)
        first = small(file_of(folder, 2, person, 0))
        for step, gap in ((0, 3), (1, 0), (2, 3), (3, 0), (4, 3)):
            second = small(file_of(folder, 2, PEOPLE[index - step], 15))
            visits = leaves(film([first] * 2 + [np.full_like(first, 200)] * gap + [second] * 6))
            note("swaps noticed" if step else "returns taken for a swap", len(visits) > 1)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pointing", type=Path)
    folder = parser.parse_args().pointing
    with tempfile.TemporaryDirectory() as scratch:
        for person in ENROLLED:
            (target := Path(scratch, "people", person)).mkdir(parents=True)
            for pan, tilt in ((0, 0), (-15, 0), (15, 0), (0, -15), (0, 15)):
                shutil.copy(file_of(folder, 1, person, pan, tilt), target)
        update(Path(scratch, "people"), Path(scratch, "people.onnx"))
        counts = measure(folder, Gallery(Path(scratch, "people.onnx")))
    rows = [[what, str(count[True]), str(count.total())] for what, count in sorted(counts.items())]
    print(markdown([["", "count", "of"], *rows]))


if __name__ == "__main__":
    main()
