"""Compare faces without a gallery.

The features are an ONNX graph from `image` (uint8, height x width) and `boxes` (float32, n x 4) to `vectors`
(n x dimensions), `quality` (n) and `landmarks` (n x 5 x 2).

Poor faces resemble each other for every network. So a good face's vector has length 1 and a poorer face's is
shorter, which lowers its dot product with every other face and with every SVM.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession

from edgeface.common.arrays import Floats
from edgeface.common.files import StrPath
from edgeface.errors import ImageError
from edgeface.face import Face
from edgeface.runtime.session import SHIPPED, open_session

SHIPPED_FEATURES = SHIPPED / "features.onnx"
# A crowd goes through a graph in parts, which bounds the memory that it takes.
FACES_AT_ONCE = 16
POOR_QUALITY = 0.34


@dataclass(frozen=True, slots=True, eq=False)
class Verdict:
    """What one gallery makes of one view."""

    gallery: object  # stands for the gallery without keeping it in memory
    odds: Floats  # (people,) the logarithm of score / (1 - score)


@dataclass(frozen=True, slots=True, eq=False)
class View:
    """One sight of a face. The similarity of two views is `a.vector @ b.vector`."""

    face: Face
    vector: Floats
    quality: float  # 0 to 1; lower for a blurred, covered or averted face
    verdict: Verdict | None = None  # for `Gallery.decide`

    @property
    def poor(self) -> bool:
        """Whether the face is too poor to teach a name, or to show that two faces differ."""
        return self.quality < POOR_QUALITY

    @property
    def direction(self) -> Floats:
        """The vector at length 1, whatever the quality."""
        return unit(self.vector)


@dataclass(frozen=True)
class Thresholds:
    """Similarities at which `Comparer` changes its answers. Each kind of features has its own."""

    same: float
    different: float
    unlike: float

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> "Thresholds":
        return cls(*(float(metadata[f"edgeface.{name}"]) for name in ("same", "different", "unlike")))


class GalleryLike(Protocol):
    """A `Gallery`, which this module cannot import."""

    features: str | None
    session: InferenceSession

    def views(self, grey: NDArray[np.uint8], faces: Sequence[Face]) -> list[View]: ...


class Comparer:
    """Turns faces into vectors. Threads may share one.

    Attributes:
        same: from this similarity up, two views show one person.
        different: below this, two good views from one camera and hour show two people.
        min_size: faces lower than this, in pixels, prove nothing either way.
        features: names the network. Only vectors from the same one can be compared.
    """

    def __init__(self, threads: int = 1, model: StrPath | bytes = SHIPPED_FEATURES) -> None:
        self._open = partial(open_session, model, "features", threads)
        self._session, self._is_shared = self._open(), False
        metadata = self._session.get_modelmeta().custom_metadata_map
        self.features: str = metadata["edgeface.features"]
        self._thresholds = Thresholds.from_metadata(metadata)
        self.same, self.different = self._thresholds.same, self._thresholds.different
        self.min_size = float(metadata["edgeface.min_size"])

    def share(self, gallery: GalleryLike | None) -> None:
        """Run the gallery's copy of the features, if they are the same, and free the memory of this one."""
        if gallery is not None and gallery.features == self.features:
            self._session, self._is_shared = gallery.session, True
        elif self._is_shared:
            self._session, self._is_shared = self._open(), False

    def views(
        self, grey: NDArray[np.uint8], faces: Sequence[Face], gallery: GalleryLike | None = None
    ) -> list[View]:
        """A view of each face, with landmarks. With a gallery, the faces are also named as by `identify`."""
        if gallery is not None and gallery.features == self.features:
            return gallery.views(grey, faces)
        views = [
            View(
                replace(face, landmarks=points(found["landmarks"])), found["vectors"], float(found["quality"])
            )
            for face, found in zip(faces, run_on_faces(self._session, grey, faces), strict=True)
        ]
        if gallery is None:
            return views
        named = zip(views, gallery.views(grey, faces), strict=True)
        return [replace(view, face=other.face, verdict=other.verdict) for view, other in named]

    def compare(self, first: View, second: View) -> bool | None:
        """True for one person, False for two at one camera, and None if the views do not tell."""
        if min(first.face.box[3], second.face.box[3]) < self.min_size:
            return None
        if first.vector @ second.vector >= self.same:
            return True
        differ = first.direction @ second.direction < self.different
        return False if differ and not (first.poor or second.poor) else None

    def landmarks(self, grey: NDArray[np.uint8], boxes: Floats) -> Floats:
        """The landmarks (n, 5, 2) of the faces in boxes (n, 4)."""
        views = self.views(grey, [Face(tuple(box), 1.0, 0.0) for box in boxes.tolist()])
        return np.array([view.face.landmarks for view in views], np.float32)

    def unlike(self, vector: Floats, others: Floats | Sequence[Floats]) -> bool:
        """Whether a face seems to be someone other than the person of `others` (n, dimensions)."""
        if not len(others):
            return False
        return bool(unit(vector) @ unit(np.sum(others, axis=0)) < self._thresholds.unlike)


def pooled(views: Sequence[View]) -> Floats:
    """One vector for several views of one person, as long as theirs are on average."""
    vectors = np.array([view.vector for view in views])
    return np.asarray(unit(vectors.sum(axis=0)) * np.linalg.norm(vectors, axis=1).mean())


def unit(vectors: Floats) -> Floats:
    """Scale the last axis to length 1. Zeros stay zeros."""
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12), np.float32)


def points(landmarks: Floats) -> tuple[tuple[float, float], ...]:
    return tuple((x, y) for x, y in landmarks.tolist())


def run_on_faces(
    session: InferenceSession, grey: NDArray[np.uint8], faces: Sequence[Face]
) -> Iterator[dict[str, Any]]:
    """For each face, its row of each of the graph's outputs."""
    if grey.ndim != 2 or grey.dtype != np.uint8 or not grey.size:
        raise ImageError(f"the picture must be a 2-D uint8 array, not {grey.dtype} of shape {grey.shape}")
    image, names = np.ascontiguousarray(grey), [output.name for output in session.get_outputs()]
    for start in range(0, len(faces), FACES_AT_ONCE):
        boxes = np.array([face.box for face in faces[start : start + FACES_AT_ONCE]], np.float32)
        for rows in zip(*session.run(names, {"image": image, "boxes": boxes}), strict=True):
            yield dict(zip(names, rows, strict=True))
