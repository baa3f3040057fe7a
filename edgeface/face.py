"""The one result type."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

Direction = Literal["left", "front", "right"]

# Halfway from a frontal view to a three-quarter one.
FRONT_DEGREES = 22.5
# The landmarks' names in a table. Number 1 is the one on the picture's left.
LANDMARK_COLUMNS = tuple(
    f"{name}_{axis}" for name in ("eye1", "eye2", "nose", "mouth1", "mouth2") for axis in "xy"
)


class Match(NamedTuple):
    """The nearest enrolled person, before any threshold."""

    name: str
    score: float


@dataclass(frozen=True, slots=True)
class Face:
    """A face in the upright picture. A field that nothing has measured is None."""

    box: tuple[float, float, float, float]  # x, y, width, height in pixels
    score: float  # 0 to 1
    yaw: float  # degrees, -90 to 90; positive is nose towards the picture's left
    name: str | None = None  # None for a stranger
    match: Match | None = None
    landmarks: tuple[tuple[float, float], ...] | None = None  # x, y of eyes, nose and mouth corners
    pitch: float | None = None  # degrees; positive is looking up
    roll: float | None = None  # degrees; positive is clockwise in the picture
    track: int | None = None  # from a `Tracker`: the same number for as long as the face stays in view
    facing: bool | None = None  # from a `Tracker`: whether the face looks at the camera

    @property
    def direction(self) -> Direction:
        """The side of the picture that the nose points to."""
        if abs(self.yaw) <= FRONT_DEGREES:
            return "front"
        return "left" if self.yaw > 0 else "right"

    def as_dict(self) -> dict[str, Any]:
        """The face as `--json` prints it. Scores keep every digit, since rounding would make ties."""
        x, y, width, height = map(float, self.box)
        # Eighths of a pixel are exact in binary, so x + width cannot round past the border.
        left, top, right, bottom = (round(8 * edge) / 8 for edge in (x, y, x + width, y + height))
        match, landmarks = self.match, self.landmarks
        return {
            "box": [left, top, right - left, bottom - top],
            "score": float(self.score),
            "yaw": round(float(self.yaw), 2),
            "direction": self.direction,
            "name": self.name,
            "match": None if match is None else {"name": match.name, "score": float(match.score)},
            "landmarks": None if landmarks is None else [[round(float(v), 2) for v in p] for p in landmarks],
            "pitch": None if self.pitch is None else round(float(self.pitch), 2),
            "roll": None if self.roll is None else round(float(self.roll), 2),
        } | ({} if self.track is None else {"track": self.track, "facing": self.facing})
