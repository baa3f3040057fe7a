"""From a picture or video of one person to their face's vectors, or the reason why it gives none."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from edgeface.common.arrays import Floats
from edgeface.comparison import Comparer
from edgeface.detector import Detector
from edgeface.face import Face
from edgeface.images import ImageSource, load_grey
from edgeface.images.decoding import opened
from edgeface.images.pixels import Pixels
from edgeface.images.video import is_video, read_frames
from edgeface.orientation import rotation_to_upright

LEAST_HEIGHT = 32
# Faces are compared at this height, so larger ones add nothing.
FULL_HEIGHT = 64
# A face whose vector is shorter than this, as its quality is middling, is not clear.
CLEAR_LENGTH = 0.95
# A larger picture is searched at a half, a quarter or an eighth, with no fewer pixels than this along it.
SEARCHED = 640
# Another face is a bystander, and ignored, if it is lower than this share of the main one.
BYSTANDER = 1 / 3
# The share of the detector's threshold that a face needs when a picture is tried again as a portrait.
PORTRAIT_SCORE = 0.5
# A video is sampled this often, in seconds, and gives at most this many faces, evenly spread.
VIDEO_STEP = 0.2
MOST_FROM_VIDEO = 60
# Where more than this share of a video's faces have company, a lone face may be either person.
MOST_IN_COMPANY = 0.2

NO_FACE, SEVERAL, TOO_SMALL = "no face", "several faces", f"too small (under {LEAST_HEIGHT} px high)"
POOR = "too blurred, dark, covered or turned away"


@dataclass(frozen=True)
class Sample:
    file: Path
    face: Face
    vector: Floats
    mirrored: Floats  # the vector of its mirror image
    poor: bool = False

    @property
    def clear(self) -> bool:
        return bool(np.linalg.norm(self.vector) >= CLEAR_LENGTH)


class Sampler:
    """Finds the one face that a picture or a video is of. A poor face is refused, unless `keep_poor`."""

    def __init__(self, detector: Detector, comparer: Comparer | None = None, keep_poor: bool = False) -> None:
        self.comparer = comparer or Comparer()
        self._detector, self._keep_poor = detector, keep_poor

    def read(self, file: Path) -> list[Sample] | str:
        """The file's samples, or why it has none."""
        if is_video(file):
            return self._read_video(file)
        grey, reduction = _reduced(file)
        found = self._search(file, grey, reduction)
        if reduction > 1 and found != SEVERAL and not _large_enough(found, reduction):
            found = self._search(file, load_grey(file), 1)
        return found if isinstance(found, str) else [found]

    def read_picture(self, picture: ImageSource) -> Sample | str:
        """The same for a picture in memory."""
        return self._search(Path(), load_grey(picture), 1)

    def _search(self, file: Path, grey: Pixels, reduction: int) -> Sample | str:
        faces = self._detector.detect(grey)
        if degrees := rotation_to_upright(self._detector, Image.fromarray(grey), faces):
            grey = np.rot90(grey, degrees // 90)
            faces = self._detector.detect(grey)
        return self._sample(file, grey, faces or self._portrait(grey), reduction)

    def _read_video(self, file: Path) -> list[Sample] | str:
        samples: list[Sample] = []
        reasons: Counter[str] = Counter()
        seen, stride = 0, 1
        for _, picture in read_frames(file, VIDEO_STEP):
            grey = load_grey(picture)
            found = self._sample(file, grey, self._detector.detect(grey))
            if isinstance(found, str):
                reasons[found] += 1
                continue
            if seen % stride == 0:
                samples.append(found)
            seen += 1
            if len(samples) > MOST_FROM_VIDEO:
                samples, stride = samples[::2], 2 * stride
        if reasons[SEVERAL] > MOST_IN_COMPANY * (seen + reasons[SEVERAL]):
            return SEVERAL
        return samples or next((reason for reason in (POOR, TOO_SMALL) if reasons[reason]), NO_FACE)

    def _portrait(self, grey: Pixels) -> list[Face]:
        """Look again for one large face over the picture's centre, where the user says that there is one.

        A tight portrait lacks the surroundings that the detector expects, so they are added. A faint face
        may score higher at slightly different scales.
        """
        rows, columns = grey.shape
        if max(rows, columns) >= 2 * SEARCHED:  # its reduction was tried
            return []
        quarter, threshold = min(rows, columns) // 4, PORTRAIT_SCORE * self._detector.threshold
        faces = []
        for border, min_size in (
            (0, 24),
            *((quarter, max(quarter, 24) * scale) for scale in (1, 1.12, 1.26)),
        ):
            padded = np.pad(grey, border, "edge")
            for face in self._detector.detect(
                padded, min_size=max(min_size, quarter / 2), threshold=threshold
            ):
                x, y, width, height = face.box
                central = x < border + columns / 2 < x + width and y < border + rows / 2 < y + height
                if central and height >= quarter:
                    faces.append(replace(face, box=(x - border, y - border, width, height)))
        return sorted(faces, key=lambda face: -face.score)[:1]

    def _sample(self, file: Path, grey: Pixels, faces: list[Face], reduction: int = 1) -> Sample | str:
        if not faces:
            return NO_FACE
        main, *others = sorted(faces, key=lambda face: -face.box[3])
        if any(other.box[3] >= BYSTANDER * main.box[3] for other in others):
            return SEVERAL
        x, y, width, height = main.box
        if height < LEAST_HEIGHT:
            return TOO_SMALL
        opposite = replace(main, box=(grey.shape[1] - x - width, y, width, height))
        (view,) = self.comparer.views(grey, [main])
        if view.poor and not self._keep_poor:
            return POOR
        mirrored = self.comparer.views(grey[:, ::-1], [opposite])[0].vector
        box = reduction * x, reduction * y, reduction * width, reduction * height
        return Sample(file, replace(main, box=box), view.vector, mirrored, view.poor)


def _large_enough(found: Sample | str, reduction: int) -> bool:
    return isinstance(found, Sample) and found.face.box[3] >= FULL_HEIGHT * reduction


def _reduced(file: Path) -> tuple[Pixels, int]:
    """The picture at under twice SEARCHED, and by what it was divided. A JPEG decodes far quicker so."""
    with opened(file) as image:
        width, height = image.size
        reduction = 1 << max((max(width, height) // SEARCHED).bit_length() - 1, 0)
        drafted = reduction > 1 and image.draft("L", (width // reduction or 1, height // reduction or 1))
        grey = load_grey(image) if drafted else None
    grey = load_grey(file) if grey is None else grey
    remaining = round(reduction * max(grey.shape) / max(width, height))
    return np.asarray(Image.fromarray(grey).reduce(remaining)), reduction
