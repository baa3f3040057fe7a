"""Find the pictures that may lie in the wrong person's folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgeface.common.arrays import Floats
from edgeface.comparison import Thresholds, unit
from edgeface.recognition.samples import Sample

# A picture is doubted if it passes for another person, and is at most this much more like its own.
NEARLY = 0.1
# With fewer other pictures than this, nothing says which is the odd one.
LEAST_OTHERS = 2


@dataclass(frozen=True)
class Doubt:
    file: Path
    person: str
    other: str | None  # whom it resembles; None if it is only unlike the person's other pictures

    def __str__(self) -> str:
        if self.other is None:
            return f"it does not look like the other pictures of {self.person}"
        return f"it looks as much like {self.other} as like {self.person}"


def find_doubts(
    people: Mapping[str, Sequence[Sample]], thresholds: Thresholds
) -> tuple[list[Doubt], list[Floats]]:
    """The doubts, and for each person the vectors that surely show nobody else who is enrolled."""
    names = list(people)
    vectors = [np.array([sample.vector for sample in samples]) for samples in people.values()]
    means = np.array([unit(rows.sum(axis=0)) for rows in vectors])
    doubts: dict[Path, Doubt] = {}
    trusted = []
    for index, (name, rows) in enumerate(zip(names, vectors, strict=True)):
        rests = rows.sum(axis=0) - rows
        own = (unit(rests) * rows).sum(axis=1)
        others = rows @ means.T
        others[:, index] = -1
        misfiled = others.max(axis=1) > np.maximum(thresholds.same, own - NEARLY)
        odd = (own < thresholds.unlike * np.linalg.norm(rows, axis=1)) & (len(rows) > LEAST_OTHERS)
        misfiled |= odd & (others.max(axis=1) >= thresholds.different)
        for row in np.flatnonzero(misfiled | odd).tolist():
            file = people[name][row].file
            doubts.setdefault(file, Doubt(file, name, names[others[row].argmax()] if misfiled[row] else None))
        trusted.append(rows[~misfiled])
    return list(doubts.values()), trusted
