"""How well each person is covered, and what to add."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median

from edgeface.common.tables import plain
from edgeface.recognition.samples import FULL_HEIGHT, Sample

ENOUGH_FACES = 5


def advice(samples: Sequence[Sample]) -> str:
    """A face turned one way also covers the other way, as its mirror image is enrolled too."""
    directions = {sample.face.direction for sample in samples}
    lacks = {
        "more pictures": len(samples) < ENOUGH_FACES,
        "a frontal view": "front" not in directions,
        "turned views": directions == {"front"},
        "clearer pictures": 2 * sum(sample.clear for sample in samples) < len(samples),
        "closer pictures": max(sample.face.box[3] for sample in samples) < FULL_HEIGHT,
    }
    wanted = [what for what, lacking in lacks.items() if lacking]
    return f"add {', '.join(wanted)}" if wanted else "good"


def table(people: Mapping[str, Sequence[Sample]]) -> str:
    directions = ("left", "front", "right")
    rows: list[list[object]] = [["person", "files", "faces", *directions, "height", "coverage"]]
    for name, samples in people.items():
        views: Counter[str] = Counter(sample.face.direction for sample in samples)
        files, height = len({sample.file for sample in samples}), median(s.face.box[3] for s in samples)
        rows.append(
            [name, files, len(samples), *(views[side] for side in directions), round(height), advice(samples)]
        )
    return plain(rows, left=(0, len(rows[0]) - 1))
