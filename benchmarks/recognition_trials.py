"""Enrol groups of people and test pictures against them, by the product's own steps.

Each picture's face and vector are kept, which spares compiling hundreds of galleries. A picture whose face
the detector misses counts as unnamed.
"""

import io
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from edgeface import Detector, Face
from edgeface.common.arrays import Floats
from edgeface.images import load_grey, load_picture
from edgeface.images.pixels import Pixels
from edgeface.recognition.classifier import margins, winners
from edgeface.recognition.enrolment import fit_people, shipped_features
from edgeface.recognition.methods import LEARNED, Method
from edgeface.recognition.samples import Sample, Sampler

detector = cache(Detector)


@dataclass(frozen=True)
class Shot:
    """A test picture, perhaps shrunk to `side` pixels and compressed, set on a grey ground, or simulated."""

    file: Path
    person: str = ""
    side: int = 0
    padded: bool = False
    condition: str = ""

    def picture(self) -> Image.Image:
        if self.condition:
            from recognition_conditions import simulate  # late, as torch would count in enrolling's memory

            grey, faces = seen(replace(self, condition=""))
            if not faces:
                return Image.fromarray(grey)
            (view,) = sampler(LEARNED).comparer.views(grey, faces)
            landmarks = np.array(view.face.landmarks) @ np.array([1, 1j])
            rng = np.random.default_rng(zlib.crc32(self.file.name.encode()))
            return simulate(self.condition, Image.fromarray(grey), landmarks, rng)
        picture = load_picture(self.file)
        if self.side:
            picture.thumbnail((self.side, self.side))
            picture.save(compressed := io.BytesIO(), "JPEG", quality=60)
            picture = Image.open(compressed)
        if self.padded:
            ground = Image.new("RGB", (2 * picture.width, 2 * picture.height), "grey")
            ground.paste(picture, (picture.width // 2, picture.height // 2))
            return ground
        return picture


# The files to enrol for each person, and the pictures to test.
Trial = tuple[Mapping[str, Sequence[Path]], Sequence[Shot]]


@dataclass(frozen=True)
class Outcome:
    shot: Shot
    enrolled: bool
    right: bool  # the best-scoring person is the one in the picture
    named: bool


@cache
def seen(shot: Shot) -> tuple[Pixels, list[Face]]:
    """The picture, and the face nearest to its centre, if it has one."""
    picture = shot.picture()

    def distance(face: Face) -> float:
        x, y, width, height = face.box
        return abs(complex(2 * x + width, 2 * y + height) - complex(*picture.size))

    return load_grey(picture), sorted(detector().detect(picture), key=distance)[:1]


@cache
def sampler(space: str) -> Sampler:
    return shipped_features(space).sampler(detector())


@cache
def vector(shot: Shot, space: str) -> Floats:
    return sampler(space).comparer.views(*seen(shot))[0].vector


@cache
def samples(file: Path, method: str) -> list[Sample]:
    found = sampler(Method(method).space).read(file)
    return [] if isinstance(found, str) else found


def enrolled(files: Mapping[str, Sequence[Path]], method: Method) -> dict[str, list[Sample]]:
    people = {name: [s for file in own for s in samples(file, method.name)] for name, own in files.items()}
    return {name: own for name, own in people.items() if own}


def run(trials: Iterable[Trial], method: Method) -> list[Outcome]:
    outcomes, least = [], sampler(method.space).comparer.min_size
    for files, shots in trials:
        if not (people := enrolled(files, method)):
            outcomes += [Outcome(shot, shot.person in files, False, False) for shot in shots]
            continue
        classifier, names = fit_people(people, method, shipped_features(method.space))[0], list(people)
        outcomes += [Outcome(shot, shot.person in files, False, False) for shot in shots if not seen(shot)[1]]
        found = [shot for shot in shots if seen(shot)[1]]
        vectors = np.array([vector(shot, method.space) for shot in found])
        above, pairs = margins(vectors, classifier), classifier.pairs
        best = above.argmax(axis=1) if pairs is None else winners(vectors, pairs, len(names))[:, 0]
        for shot, row, index in zip(found, above, best, strict=True):
            named = row[index] >= 0 and seen(shot)[1][0].box[3] >= least
            outcomes.append(Outcome(shot, shot.person in files, names[index] == shot.person, named))
    return outcomes


def share(flags: Iterable[bool]) -> str:
    values = list(flags)
    return f"{np.mean(values):.1%}" if values else ""


def at_defaults(outcomes: Sequence[Outcome]) -> str:
    """The shares named rightly and wrongly, and that of strangers named."""
    known = [outcome for outcome in outcomes if outcome.enrolled]
    right, wrong = (share(o.named and o.right == wanted for o in known) for wanted in (True, False))
    return f"{right} | {wrong} | {share(o.named for o in outcomes if not o.enrolled)}"
