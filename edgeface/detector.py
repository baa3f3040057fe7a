"""Running the detector graph. The runtime knows only its inputs, outputs and metadata."""

import math
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from edgeface.common.files import StrPath
from edgeface.errors import ImageError, ModelError, SettingError
from edgeface.face import Face
from edgeface.images import ImageSource, grey_around, load_pixels
from edgeface.images.graph_inputs import AnyPixels, picture_inputs
from edgeface.images.layouts import unpack
from edgeface.images.pixels import MAX_PIXELS, Pixels
from edgeface.runtime.session import SHIPPED, describe, digest, one_line, read_model, releasing, start_session

if TYPE_CHECKING:
    from edgeface.gallery import Gallery

SHIPPED_MODEL = SHIPPED / "edgeface.onnx"
OUTPUTS = ["boxes", "scores", "yaw"]
POSE_OUTPUTS = ["pitch", "roll", "landmarks"]
UNSTATED_SMALLEST_FACE = 24  # in the models of release 0.1.0
USUAL_WORK = 2_000_000  # pixels searched; the working memory of a larger search is given back


class Detector:
    """Finds faces with their pose and landmarks, and with a gallery their names. Threads may share one.

    Args:
        model: an .onnx file from `edgeface export`, or its bytes; by default the shipped one.
        min_size: the smallest face height to look for, in pixels; by default the model's own.
            The search costs a quarter as much when it is doubled.
        max_size: the largest face height; by default there is no limit.
        threshold: the lowest score to report, 0 to 1; by default the model's own.
        threads: how many threads one call of `detect` uses.
        gallery: an .onnx file from `edgeface enroll`, or a `Gallery`.
    """

    def __init__(
        self,
        model: StrPath | bytes | None = None,
        min_size: float | None = None,
        max_size: float | None = None,
        threshold: float | None = None,
        threads: int = 1,
        gallery: "StrPath | Gallery | None" = None,
    ) -> None:
        self._min_size, self._max_size = min_size, max_size
        self._inputs = graph_settings(min_size, max_size, threshold)
        self._threshold = threshold
        source = SHIPPED_MODEL if model is None else model
        self._label = describe(source, "detector")
        data = read_model(source, "detector")
        self.digest = digest(data)  # the first 12 digits of the file's SHA-256
        self._session = start_session(data, "detector", threads, self._label)
        names = {value.name for value in (*self._session.get_inputs(), *self._session.get_outputs())}
        if missing := {"image", *OUTPUTS, "edgeface.threshold"} - names - set(self.metadata):
            raise ModelError(f"{self._label}: the detector lacks {', '.join(sorted(missing))}")
        self._names, self._outputs = names, OUTPUTS + POSE_OUTPUTS * names.issuperset(POSE_OUTPUTS)
        self._own_threshold = float(self.metadata["edgeface.threshold"])
        self._smallest_face = float(self.metadata.get("edgeface.smallest_face", UNSTATED_SMALLEST_FACE))
        self._gallery = None if gallery is None else _open_gallery(gallery, threads)

    @property
    def metadata(self) -> dict[str, str]:
        """What the model file says of itself, such as `edgeface.recipe`."""
        return dict(self._session.get_modelmeta().custom_metadata_map)

    @property
    def threshold(self) -> float:
        """The lowest score that `detect` reports."""
        return self._own_threshold if self._threshold is None else float(self._threshold)

    def detect(
        self,
        image: ImageSource,
        *,
        min_size: float | None = None,
        max_size: float | None = None,
        threshold: float | None = None,
        chroma: Pixels | None = None,
        layout: str | None = None,
        max_proposals: int | None = None,
    ) -> list[Face]:
        """The faces in a file, a PIL image or a grey, RGB or RGBA array, best first.

        The sizes and the threshold replace the detector's own for this call. `chroma` gives a grey picture
        its colour: Cb and Cr as uint8 (2, height, width) at any resolution, such as YUV420's planes.
        `layout` says how an array's bytes are arranged, such as "BGR" or "NV12". `max_proposals` bounds the
        time that a crowd takes: only so many of the likeliest places are verified.
        """
        inputs = self._inputs
        if (min_size, max_size, threshold) != (None, None, None):
            inputs = graph_settings(
                self._min_size if min_size is None else min_size,
                self._max_size if max_size is None else max_size,
                self._threshold if threshold is None else threshold,
            )
        pixels: AnyPixels = load_pixels(image) if layout is None else unpack(cast(Pixels, image), layout)
        inputs = inputs | picture_inputs(pixels, self._names)
        height, width = inputs["image"].shape[:2]
        least = inputs.get("min_size", inputs.get("max_size"))
        work = 0 if least is None else _checked_work(width, height, float(least), self._smallest_face)
        if chroma is not None:
            inputs["chroma"] = _checked_chroma(chroma)
        if max_proposals is not None:
            if not isinstance(max_proposals, Integral) or max_proposals < 1:
                raise SettingError(f"max_proposals must be a whole number above zero, not {max_proposals!r}")
            inputs["max_proposals"] = np.array(min(max_proposals, 10**9), np.float32)
        try:
            results = self._session.run(
                self._outputs,
                {name: inputs[name] for name in inputs.keys() & self._names},
                releasing(self._session) if work > USUAL_WORK else None,
            )
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise ModelError(f"{self._label} failed on {width}x{height} pixels: {one_line(error)}") from error
        faces = list(map(_face, *(result.tolist() for result in results)))
        if not faces or self._gallery is None:
            return faces
        return self._gallery.identify(grey_around(pixels, [face.box for face in faces]), faces)


def _face(
    box: Any,
    score: float,
    yaw: float,
    pitch: float | None = None,
    roll: float | None = None,
    points: Any = None,
) -> Face:
    return Face(
        tuple(box), score, yaw, landmarks=points and tuple(map(tuple, points)), pitch=pitch, roll=roll
    )


def graph_settings(
    min_size: float | None = None, max_size: float | None = None, threshold: float | None = None
) -> dict[str, NDArray[Any]]:
    """Check the settings, and return those that are given as the graph's optional inputs."""
    sizes = {"min_size": min_size, "max_size": max_size}
    for name, size in sizes.items():
        if size is not None and not (isinstance(size, Real) and 0 < size < math.inf):
            raise SettingError(f"{name} must be a number of pixels above zero, not {size!r}")
    if min_size is not None and max_size is not None and min_size > max_size:
        raise SettingError(f"min_size ({min_size:g}) is larger than max_size ({max_size:g})")
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
        raise SettingError(f"threshold must be a number from 0 to 1, not {threshold!r}")
    # A size must survive as a float32 and a divisor.
    given = {name: size and min(max(size, 1), 1e6) for name, size in sizes.items()} | {"threshold": threshold}
    return {name: np.array(value, np.float32) for name, value in given.items() if value is not None}


def _checked_chroma(chroma: Pixels) -> Pixels:
    given = np.asarray(chroma)
    if given.dtype != np.uint8 or given.ndim != 3 or len(given) != 2 or not given.size:
        raise ImageError(
            f"chroma must be uint8 of shape (2, height, width), not {given.dtype} of {given.shape}"
        )
    return np.ascontiguousarray(given)


def _checked_work(width: int, height: int, size: float, smallest_face: float) -> float:
    """The pixels searched. Smaller faces enlarge the picture, at most twice; the pixel limit covers that."""
    if (work := width * height * min(smallest_face / size, 2) ** 2) > MAX_PIXELS:
        enough = math.ceil(smallest_face * math.sqrt(width * height / MAX_PIXELS))
        raise SettingError(
            f"{width}x{height} pixels need a min_size and max_size of at least {enough}, not {size:g}"
        )
    return work


def _open_gallery(gallery: "StrPath | Gallery", threads: int) -> "Gallery":
    from edgeface.gallery import Gallery

    return gallery if isinstance(gallery, Gallery) else Gallery(Path(gallery), threads=threads)
