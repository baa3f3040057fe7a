"""The face sets that the features are made from, and who is held out of each."""

import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class FaceSet:
    # Who is held out: so many people with from so many to so many pictures.
    held_out: tuple[tuple[int, int, int], ...] = ()
    most_each: int = 20  # training pictures of one person
    most: int = 100_000  # and in all; each costs a run of the teacher
    landmarks: bool = True  # whether it has a faces.csv with them
    box: tuple[float, float, float, float] | None = None  # of tight crops, in shares of the picture


SETS = {
    "lfw": FaceSet(((40, 8, 20), (700, 1, 1))),
    "cfp": FaceSet(((20, 8, 20),)),
    "fgnet": FaceSet(((10, 8, 20),)),
    "bollywood": FaceSet(most_each=25),
    "pins": FaceSet(),
    "fairface": FaceSet(((4000, 1, 1),)),
    "london": FaceSet(((40, 2, 20),)),
    "celeba": FaceSet(((300, 12, 14),), 5, landmarks=False, box=(0.1, 0.1, 0.78, 1.03)),
    "ages": FaceSet(((600, 1, 1),), most=6000, landmarks=False),
    # Whole families are held out, so here the counts are a family's.
    "relatives": FaceSet(((130, 1, 1000),), 6, landmarks=False, box=(0.06, -0.13, 0.85, 1.12)),
}


def split(persons: list[str], plan: FaceSet) -> tuple[list[int], list[int]]:
    """From each picture's person, or family/person, to the pictures to train on and the held-out ones."""
    groups = [person.split("/")[0] for person in persons]
    counts, held_out = Counter(groups), set[str]()
    for number, least, most in plan.held_out:
        eligible = _shuffled(group for group, count in counts.items() if least <= count <= most)
        held_out.update(eligible[: min(number, len(counts) // 2)])
    seen, training = Counter[str](), []
    for index in np.random.default_rng(0).permutation(len(persons)).tolist():
        seen[persons[index]] += 1
        if groups[index] not in held_out and seen[persons[index]] <= plan.most_each:
            training.append(index)
    return sorted(training[: plan.most]), [index for index, group in enumerate(groups) if group in held_out]


def _shuffled(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: zlib.crc32(name.encode()))
