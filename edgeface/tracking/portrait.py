"""The picture that stands for a visit."""

import io
import math
from dataclasses import dataclass

from PIL import Image

from edgeface.face import Face
from edgeface.images.frame import Frame
from edgeface.images.resizing import cropped
from edgeface.tracking import decoys
from edgeface.tracking.geometry import Rect


@dataclass(frozen=True, slots=True)
class Portrait:
    """A face in its frame. Cutting and encoding wait until an output asks."""

    frame: Frame
    face: Face | None = None  # None for movement without a face
    neighbours: tuple[Face, ...] = ()
    clarity: float = 1.0  # the embedding network's quality of the face, once it has been asked
    roll: float = 0.0  # by that network's landmarks, for a detector that gives none

    @property
    def quality(self) -> float:
        """Higher for a large, clear, upright face that looks at the camera and is not cut by the border."""
        if self.face is None:
            return 0.0
        height, width = self.frame.grey.shape
        room = Rect.of(self.face.box).grown(0.15 * self.face.box[3])
        inside = (room & Rect(0, 0, width, height)).area / room.area
        angles = (
            0.8 * self.face.yaw,
            0.8 * (self.face.pitch or 0),
            min(1.5 * abs(self.face.roll or self.roll), 85),
        )
        frontal = math.prod(math.cos(math.radians(angle)) for angle in angles)
        return self.face.box[3] * self.face.score * self.clarity * (frontal * inside) ** 2

    def bounds(self) -> Rect:
        """Head and shoulders, short of any other face, so that the picture can be enrolled."""
        height, width = self.frame.grey.shape
        if self.face is None:
            return Rect(0, 0, width, height)
        face = Rect.of(self.face.box)
        bounds = face.grown(0.8 * face.height) & Rect(0, 0, width, height)
        for neighbour in self.neighbours:
            other = Rect.of(neighbour.box)
            cuts = (
                bounds._replace(left=max(bounds.left, min(other.right, face.left))),
                bounds._replace(right=min(bounds.right, max(other.left, face.right))),
                bounds._replace(top=max(bounds.top, min(other.bottom, face.top))),
                bounds._replace(bottom=min(bounds.bottom, max(other.top, face.bottom))),
            )
            bounds = min(cuts, key=lambda cut: ((cut & other).area, -cut.area))
        return bounds

    def decoy(self) -> bytes:
        """What `Tracker.adjust` takes to start no more visits for this thing. Empty without a face."""
        return decoys.describe(self.frame, self.face) if self.face else b""

    def jpeg(self, whole_frame: bool = False) -> bytes:
        return encode_jpeg(
            self.frame.picture() if whole_frame else cropped(self.frame, self.bounds().pixels())
        )


def encode_jpeg(picture: Image.Image, quality: int = 92) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()
