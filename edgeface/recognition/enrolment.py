"""From each person's samples to a gallery."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnx

from edgeface.common.arrays import Floats
from edgeface.common.files import write_atomically
from edgeface.comparison import SHIPPED_FEATURES, Comparer
from edgeface.detector import Detector
from edgeface.errors import DataError
from edgeface.graphs import store
from edgeface.recognition.calibration import Rule, SpreadRule, TailRule, fit_classifier
from edgeface.recognition.classifier import Classifier, Person
from edgeface.recognition.components.model import SHIPPED_COMPONENTS, ComponentModel, component_model
from edgeface.recognition.doubts import Doubt, find_doubts
from edgeface.recognition.graph import gallery_model
from edgeface.recognition.learned.background import SHIPPED_BACKGROUND, Background
from edgeface.recognition.methods import LEARNED, Method
from edgeface.recognition.samples import Sample, Sampler
from edgeface.runtime.overwriting import check_output
from edgeface.runtime.session import open_session

MOST_PEOPLE = 1000
MOST_PAIRWISE = 100
# A side with fewer than this share of the other side's faces is filled in with their mirror images.
LOPSIDED = 1 / 3

Kept = Mapping[str, Person]


@dataclass(frozen=True)
class Features:
    """A shipped way from a face to a vector, and the vectors of people whom nobody enrols."""

    model: onnx.ModelProto
    comparer: Comparer
    background: Floats
    offset: float | None  # for linear SVMs, if one was fitted

    def rule(self, kernel: str) -> Rule:
        if self.offset is None or kernel != "linear":
            return SpreadRule(self.background, kernel)
        return TailRule(self.background, self.offset)


@dataclass(frozen=True)
class Enrolment:
    model: bytes
    doubts: list[Doubt]

    def save(self, path: Path) -> None:
        """Only the owner may read the file. A failure leaves the old one in place."""
        open_session(self.model, "gallery")
        write_atomically(path, self.model, 0o600)


def check_plan(people: int, method: Method, output: Path) -> None:
    """Refuse, before any work, too many people or an output that would replace something else."""
    most = MOST_PAIRWISE if method.pairwise else MOST_PEOPLE
    if people > most:
        raise DataError(f"{people} people are over the limit of {most}{' with --pairwise' * method.pairwise}")
    check_output(output, "gallery")


@cache
def shipped_features(space: str) -> Features:
    if space == LEARNED:
        model, stored = onnx.load(SHIPPED_FEATURES), store.load(Background, SHIPPED_BACKGROUND)
        background, offset = stored.vectors, stored.offset
    else:
        components = store.load(ComponentModel, SHIPPED_COMPONENTS)
        model, background, offset = (
            component_model(components, space),
            components.spaces[space].background,
            None,
        )
    return Features(model, Comparer(model=model.SerializeToString()), background.expanded(), offset)


def sampler_for(method: Method, detector: Detector) -> Sampler:
    return Sampler(detector, shipped_features(method.space).comparer)


def enroll(people: Mapping[str, Sequence[Sample]], method: Method, kept: Kept | None = None) -> Enrolment:
    """The samples are from `sampler_for` this method. `kept` has people to carry over as they are."""
    if not people and not kept:
        raise DataError("there is nobody to enrol")
    if missing := [name for name, samples in people.items() if not samples]:
        raise DataError(f"no usable face of {', '.join(missing)}; add pictures, or remove the folder")
    classifier, doubts = fit_people(people, method, kept)
    model = gallery_model([*people, *(kept or ())], shipped_features(method.space).model, classifier, method)
    return Enrolment(model.SerializeToString(), doubts)


def fit_people(
    people: Mapping[str, Sequence[Sample]], method: Method, kept: Kept | None = None
) -> tuple[Classifier, list[Doubt]]:
    features = shipped_features(method.space)
    doubts, trusted = find_doubts(people, features.comparer)
    vectors = [_vectors(samples) for samples in people.values()]
    return fit_classifier(
        vectors, trusted, features.rule(method.kernel), method, [*(kept or {}).values()]
    ), doubts


def _vectors(samples: Sequence[Sample]) -> Floats:
    """Faces are not symmetric, so a mirror image stands in only for a view that is missing."""
    counts = Counter(sample.face.direction for sample in samples)
    (fewer, _), (more, side) = sorted((counts[side], side) for side in ("left", "right"))
    mirrored = [s.mirrored for s in samples if s.face.direction == side]
    return np.array([sample.vector for sample in samples] + (mirrored if fewer < LOPSIDED * more else []))
