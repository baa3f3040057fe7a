"""Rectangles by their edges, and faces moved from one picture to another, in pixels."""

from typing import NamedTuple

from edgeface.face import Face

Box = tuple[float, float, float, float]  # x, y, width, height, as in Face
_MIRRORED_LANDMARKS = (1, 0, 2, 4, 3)  # the eyes change places, and so do the corners of the mouth


class Rect(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def of(cls, box: Box) -> "Rect":
        x, y, width, height = box
        return cls(x, y, x + width, y + height)

    @property
    def width(self) -> float:
        return max(0.0, self.right - self.left)

    @property
    def height(self) -> float:
        return max(0.0, self.bottom - self.top)

    @property
    def box(self) -> Box:
        return self.left, self.top, self.width, self.height

    @property
    def area(self) -> float:
        return self.width * self.height

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    def grown(self, margin: float) -> "Rect":
        return Rect(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def moved(self, dx: float, dy: float) -> "Rect":
        return Rect(self.left + dx, self.top + dy, self.right + dx, self.bottom + dy)

    def scaled(self, across: float, down: float) -> "Rect":
        return Rect(self.left * across, self.top * down, self.right * across, self.bottom * down)

    def holds(self, x: float, y: float) -> bool:
        return self.left <= x <= self.right and self.top <= y <= self.bottom

    def overlap(self, other: "Rect") -> float:
        """The share of the smaller rectangle that lies in the other."""
        if self.right <= other.left or other.right <= self.left:
            return 0.0
        return (self & other).area / max(1e-9, min(self.area, other.area))

    def pixels(self) -> tuple[int, int, int, int]:
        return round(self.left), round(self.top), round(self.right), round(self.bottom)

    def even_pixels(self) -> tuple[int, int, int, int]:
        """Edges on which the half-size colour planes can be cut too."""
        left, top, right, bottom = self.pixels()
        return left - left % 2, top - top % 2, right, bottom

    def __and__(self, other: "Rect") -> "Rect":
        (a, b, c, d), (e, f, g, h) = self, other
        return Rect(max(a, e), max(b, f), min(c, g), min(d, h))

    def __or__(self, other: "Rect") -> "Rect":
        (a, b, c, d), (e, f, g, h) = self, other
        return Rect(min(a, e), min(b, f), max(c, g), max(d, h))


def transformed(face: Face, dx: float, dy: float, across: float = 1.0, down: float = 1.0) -> Face:
    """The face scaled and then shifted. A negative `across` mirrors it."""
    x, y, width, height = face.box
    box = min(x * across, (x + width) * across) + dx, y * down + dy, width * abs(across), height * down
    points = face.landmarks and tuple([(x * across + dx, y * down + dy) for x, y in face.landmarks])
    yaw, roll = face.yaw, face.roll
    if across < 0:
        yaw, roll = -yaw, roll and -roll
        points = points and tuple(points[index] for index in _MIRRORED_LANDMARKS)
    return Face(box, face.score, yaw, landmarks=points, pitch=face.pitch, roll=roll)
