"""From each person's samples to a gallery.

The libraries that write graphs are imported late, once the pictures are read and their memory is free.
"""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from edgeface.common.arrays import Floats
from edgeface.common.extras import needs
from edgeface.common.files import write_atomically
from edgeface.comparison import SHIPPED_FEATURES, Comparer, Thresholds
from edgeface.detector import Detector
from edgeface.errors import DataError, ModelError
from edgeface.graphs import store
from edgeface.recognition.calibration import Rule, SpreadRule, TailRule, fit_classifier
from edgeface.recognition.classifier import Classifier, Machines, Person
from edgeface.recognition.doubts import Doubt, find_doubts
from edgeface.recognition.learned.background import SHIPPED_BACKGROUND, Background
from edgeface.recognition.linear_gallery import Group, write_gallery
from edgeface.recognition.methods import LEARNED, Method
from edgeface.recognition.samples import Sample, Sampler
from edgeface.runtime.onnxfile import outline
from edgeface.runtime.overwriting import check_output
from edgeface.runtime.session import MAX_MODEL_BYTES, open_session

MOST_PEOPLE = 1000
MOST_PAIRWISE = 100
# A side with fewer than this share of the other side's faces is filled in with their mirror images.
LOPSIDED = 1 / 3
# Someone with this many clear faces is learned from those alone, as middling ones would blur their SVM.
ENOUGH_CLEAR = 3


@dataclass(frozen=True)
class Features:
    """A way from a face to a vector, and the vectors of people whom nobody enrols."""

    model: bytes  # for `Comparer`
    background: Floats
    offset: float | None  # for linear SVMs, if one was fitted

    @property
    def identifier(self) -> str:
        return self._metadata["edgeface.features"]

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds.from_metadata(self._metadata)

    @cached_property
    def _metadata(self) -> dict[str, str]:
        return outline(self.model, nodes=False).metadata

    def sampler(self, detector: Detector) -> Sampler:
        return Sampler(detector, Comparer(model=self.model))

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
        stored = store.load(Background, SHIPPED_BACKGROUND)
        return Features(SHIPPED_FEATURES.read_bytes(), stored.vectors.expanded(), stored.offset)
    with needs("train"):
        from edgeface.recognition.components.model import SHIPPED_COMPONENTS, ComponentModel, component_model
    components = store.load(ComponentModel, SHIPPED_COMPONENTS)
    model = component_model(components, space).SerializeToString()
    return Features(model, components.spaces[space].background.expanded(), None)


def load_features(method: Method, network: Path | None = None) -> Features:
    """The method's shipped features, or those of a user's `network` file."""
    if network is None:
        return shipped_features(method.space)
    with needs("train"):
        from edgeface.recognition.external import wrap_network
    return Features(*wrap_network(read_network(network), str(network), features_identifier(network)))


def features_identifier(network: Path | None = None) -> str:
    """`Features.identifier` of the default method. A user's network relies on the shipped landmarks."""
    shipped = outline(SHIPPED_FEATURES.read_bytes(), nodes=False).metadata["edgeface.features"]
    return hashlib.sha256(shipped.encode() + read_network(network)).hexdigest()[:16] if network else shipped


def read_network(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise ModelError(f"{path}: it is over the limit of {MAX_MODEL_BYTES >> 20} MB for a model")
        return path.read_bytes()
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}") from error


def enroll(
    people: Mapping[str, Sequence[Sample]], method: Method, features: Features, kept: Sequence[Group] = ()
) -> Enrolment:
    """The samples are from `features.sampler`. `kept` has people to carry over, for the default method."""
    if not people and not kept:
        raise DataError("there is nobody to enrol")
    if missing := [name for name, samples in people.items() if not samples]:
        raise DataError(f"no usable face of {', '.join(missing)}; add pictures, or remove the folder")
    if method != Method():
        with needs("train"):
            from edgeface.recognition.graph import gallery_model

            classifier, doubts = fit_people(people, method, features)
        return Enrolment(gallery_model(list(people), features.model, classifier, method), doubts)
    if not people:
        return Enrolment(write_gallery(kept), [])
    identifier = features.identifier
    alike, others = ([g for g in kept if (g.features == identifier) == same] for same in (True, False))
    persons = [Person(Machines.linear(row[None, :-1]), row[-1:]) for group in alike for row in group.rows]
    classifier, doubts = fit_people(people, method, features, persons)
    names = *people, *(name for group in alike for name in group.names)
    rows = np.column_stack([classifier.machines.weights, classifier.thresholds])
    group = Group(features.model, identifier, names, rows, classifier.rise)
    return Enrolment(write_gallery([group, *others]), doubts)


def fit_people(
    people: Mapping[str, Sequence[Sample]], method: Method, features: Features, kept: Sequence[Person] = ()
) -> tuple[Classifier, list[Doubt]]:
    doubts, trusted = find_doubts(people, features.thresholds)
    vectors = [_vectors(samples) for samples in people.values()]
    return fit_classifier(vectors, trusted, features.rule(method.kernel), method, kept), doubts


def _vectors(samples: Sequence[Sample]) -> Floats:
    """Faces are not symmetric, so a mirror image stands in only for a view that is missing."""
    if len(clear := [sample for sample in samples if sample.clear]) >= ENOUGH_CLEAR:
        samples = clear
    counts = Counter(sample.face.direction for sample in samples)
    (fewer, _), (more, side) = sorted((counts[side], side) for side in ("left", "right"))
    mirrored = [s.mirrored for s in samples if s.face.direction == side]
    return np.array([sample.vector for sample in samples] + (mirrored if fewer < LOPSIDED * more else []))
