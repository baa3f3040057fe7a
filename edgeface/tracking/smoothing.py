"""A face's box, pose and landmarks on every frame, steady while it is still and without lag when it moves.

Alignment says how the face has moved, to a fraction of a pixel, and how much it has changed. The detector
runs only once it has changed, and a Kalman filter trusts each detection as far as there was a change.
"""

import math
from collections.abc import Callable

from edgeface.face import Face
from edgeface.images.frame import Frame
from edgeface.tracking.alignment import Template, Window, sample
from edgeface.tracking.geometry import transformed

# Each of these is a share of the face's contrast that alignment leaves unexplained.
AS_DETECTOR_NOISE = 0.008  # a change that moves the true box and pose as far as the detector errs
UNCHANGED = 0.004  # the detector has nothing to add
CHANGED = 0.02  # the detector runs at once
NOISE_RISE = (
    0.004  # at each detection: how fast the estimate of what the sensor's noise accounts for may grow
)
BROKEN = 0.4  # it may not be this face any more
DETECT_EVERY = 0.24  # seconds, on a face that has changed a little
RETRY_EVERY = 0.15  # seconds, after the detector has missed it
FIRST_VARIANCE = 4.0  # a search for a face of any size is less exact than a look at one that is known
WARM_UP = 2  # detections that improve on it, even if nothing changes
STILL = 0.008  # face heights a frame
NEAR = 0.35  # face heights; a detection further off is another face


class Smoother:
    """Follows one face for as long as each frame shows it much as the last did."""

    _window: Window
    _template: Template
    _age: int  # frames since the template was taken

    def __init__(self, frame: Frame, face: Face, velocity: tuple[float, float]) -> None:
        self.face = face
        self._clock, self._velocity = frame.clock, velocity
        self._variance = FIRST_VARIANCE  # of the estimate, where that of one detection is 1
        self._warming_up = WARM_UP
        self._noise = 0.0
        self._anchor(frame)

    def update(self, frame: Frame, detect: Callable[[Frame, Face], list[Face]]) -> bool:
        """Move `face` to this frame. False if it is lost. `detect` searches close around a face."""
        seconds, (x, y, size), (vx, vy) = frame.clock - self._clock, self._window, self._velocity
        window, change = self._template.align(frame, Window(x + vx * seconds, y + vy * seconds, size))
        height, width = frame.grey.shape
        if change > BROKEN or not (0 <= window.x <= width and 0 <= window.y <= height):
            return False
        if seconds:
            self._velocity = (window.x - x) / seconds, (window.y - y) / seconds
        self._clock, self._window = frame.clock, window
        origin = Window.on(self._anchored)
        scale = window.size / origin.size
        self.face = transformed(
            self._anchored, window.x - scale * origin.x, window.y - scale * origin.y, scale, scale
        )
        if self._age == 0:  # later on, a slow change would pass for noise, as would that of a moving head
            still = math.dist(window[:2], (x, y)) < STILL * size
            self._noise = min(change, self._noise + NOISE_RISE if still else self._noise / 2)
        self._age += 1
        change = max(0.0, change - 1.5 * self._noise)
        if self._warming_up or (change > UNCHANGED and frame.clock >= self._detect_at[change > CHANGED]):
            self._warming_up = max(0, self._warming_up - 1)
            self._correct(frame, detect(frame, self.face), change)
        return True

    def is_on(self, face: Face) -> bool:
        x, y, size = Window.on(face)
        return math.dist((x, y), self._window[:2]) < NEAR * size and 0.7 < size / self._window.size < 1.4

    def _correct(self, frame: Frame, found: list[Face], change: float) -> None:
        if (detected := next(filter(self.is_on, found), None)) is None:
            self._detect_at = frame.clock + DETECT_EVERY, frame.clock + RETRY_EVERY
            return
        variance = self._variance + change / AS_DETECTOR_NOISE
        self._variance = gain = variance / (variance + 1)
        self.face = _blend(self.face, detected, gain)
        self._anchor(frame)

    def _anchor(self, frame: Frame) -> None:
        self._anchored, self._window = self.face, Window.on(self.face)
        self._template, self._age = Template(sample(frame, self._window)), 0
        self._detect_at = frame.clock + DETECT_EVERY, frame.clock  # after a small change, and a large one


def _blend(old: Face, new: Face, gain: float) -> Face:
    def mix(a: float | None, b: float) -> float:
        return b if a is None else a + gain * (b - a)

    x, y, width, height = map(mix, old.box, new.box)
    points = new.landmarks
    if points and old.landmarks:
        points = tuple([(mix(a, c), mix(b, d)) for (a, b), (c, d) in zip(old.landmarks, points, strict=True)])
    return Face(
        (x, y, width, height),
        mix(old.score, new.score),
        mix(old.yaw, new.yaw),
        landmarks=points,
        pitch=None if new.pitch is None else mix(old.pitch, new.pitch),
        roll=None if new.roll is None else mix(old.roll, new.roll),
    )
