"""The face sets that the features are made from, and who is held out of each."""

import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class FaceSet:
    # Who is held out: so many people with from so many to so many pictures.
    held_out: tuple[tuple[int, int, int], ...] = ()
    weight: float = 1.0  # how often its faces are drawn
    landmarks: bool = True  # whether it has a faces.csv with them
    box: tuple[float, float, float, float] | None = None  # of tight crops, in shares of the picture


SETS = {
    "lfw": FaceSet(((40, 8, 20), (700, 1, 1)), 1.8),
    "cfp": FaceSet(((20, 8, 20),), 2.0),
    "fgnet": FaceSet(((10, 8, 20),)),
    "bollywood": FaceSet(),
    "pins": FaceSet(),
    "fairface": FaceSet(((4000, 1, 1),)),
    "london": FaceSet(((40, 2, 20),), 5.0),
    "celeba": FaceSet(((300, 12, 14),), landmarks=False, box=(0.1, 0.1, 0.78, 1.03)),
    "ages": FaceSet(((600, 1, 1),), landmarks=False),
    # Whole families are held out, so here the counts are a family's.
    "relatives": FaceSet(((130, 1, 1000),), landmarks=False, box=(0.06, -0.13, 0.85, 1.12)),
}


def split(persons: list[str], plan: FaceSet) -> tuple[list[int], list[int]]:
    """From each picture's person, or family/person, to the pictures to train on and the held-out ones."""
    groups = [person.split("/")[0] for person in persons]
    counts, held_out = Counter(groups), set[str]()
    for number, least, most in plan.held_out:
        eligible = _shuffled(group for group, count in counts.items() if least <= count <= most)
        held_out.update(eligible[: min(number, len(counts) // 2)])
    training = [index for index, group in enumerate(groups) if group not in held_out]
    return training, [index for index, group in enumerate(groups) if group in held_out]


def _shuffled(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: zlib.crc32(name.encode()))
