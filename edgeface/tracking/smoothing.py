"""A face's box, pose and landmarks on every frame, steady while it is still and without lag when it moves.

Alignment says how the face has moved, to a fraction of a pixel, about how far it has turned, and how much it
has changed. The detector runs only once it has changed, and then only a few times a second. A Kalman filter
trusts each detection as far as there was a change.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from edgeface.common.arrays import Floats
from edgeface.face import Face
from edgeface.images.frame import Frame
from edgeface.tracking.alignment import CELLS, DEGREES_A_CELL, MEAN_DEPTH, Template, Window, depth, sample
from edgeface.tracking.geometry import transformed

# Each of these is a share of the face's contrast that alignment leaves unexplained.
AS_DETECTOR_NOISE = 0.008  # a change that moves the true box and pose as far as the detector errs
UNCHANGED = 0.004  # the detector has nothing to add
CHANGED = 0.02  # the template is out of date
SIZE_UNSURE = 0.04  # half of a change of size is believed
NOISE_RISE = (
    0.004  # at each detection: how fast the estimate of what the sensor's noise accounts for may grow
)
BROKEN = 0.4  # it may not be this face any more
DETECT_EVERY = 0.24  # seconds, on a face that has changed a little
CHANGING_EVERY = 0.2  # seconds, on one that changes much; alignment goes from frame to frame meanwhile
RETRY_EVERY = 0.15  # seconds, after the detector has missed it
FIRST_VARIANCE = 4.0  # a search for a face of any size is less exact than a look at one that is known
WARM_UP = 2  # detections that improve on it, even if nothing changes
STILL = 0.008  # face heights a frame
NEAR = 0.35  # face heights; a detection further off is another face


class Smoother:
    """Follows one face for as long as each frame shows it much as the last did."""

    _window: Window
    _detect_at: tuple[float, float]  # the time of the next look: after a small change, and after a large one
    _template: Template
    _origin: Window  # where the template was taken,
    _anchored: Face  # and the face then
    _age: int  # frames since then
    _change: float  # since then, beyond noise
    _checked: bool  # whether the detector has seen a face in the template
    _missed: bool  # whether it has since seen none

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
        found = self._template.align(frame, Window(x + vx * seconds, y + vy * seconds, size))
        (height, width), window, change = frame.grey.shape, found.window, found.change
        if found.misfit > BROKEN or not (0 <= window.x <= width and 0 <= window.y <= height):
            return False
        # A head that turns seems to shrink.
        window = window._replace(size=size + (window.size - size) / (1 + (change / SIZE_UNSURE) ** 2))
        if seconds:
            self._velocity = (window.x - x) / seconds, (window.y - y) / seconds
        self._clock, self._window = frame.clock, window
        self.face = _turned(_carried(self._anchored, self._origin, window), window, found.turn)
        if self._age == 0:  # later on, a slow change would pass for noise, as would that of a moving head
            still = math.dist(window[:2], (x, y)) < STILL * size
            self._noise = min(change, self._noise + NOISE_RISE if still else self._noise / 2)
        self._age += 1
        self._change = change = max(0.0, change - 1.5 * self._noise)
        if self._warming_up or (change > UNCHANGED and frame.clock >= self._detect_at[change > CHANGED]):
            self._warming_up = max(0, self._warming_up - 1)
            if detected := next(filter(self.is_on, detect(frame, self.face)), None):
                self._correct(frame, detected)
                return True
            self._detect_at, self._missed = (frame.clock + DETECT_EVERY, frame.clock + RETRY_EVERY), True
            return self._checked
        if change > CHANGED and not self._missed:
            self._variance += change / AS_DETECTOR_NOISE
            self._adopt(found.seen, found.seen_at._replace(size=window.size), checked=False)
        return True

    def take(self, frame: Frame, face: Face) -> None:
        """After `update`: a search has found the face in this frame, which may spare a look."""
        if self._variance > 1 or self._change > UNCHANGED:
            self._correct(frame, face)

    def is_on(self, face: Face) -> bool:
        x, y, size = Window.on(face)
        return math.dist((x, y), self._window[:2]) < NEAR * size and 0.7 < size / self._window.size < 1.4

    def _correct(self, frame: Frame, detected: Face) -> None:
        variance = self._variance + self._change / AS_DETECTOR_NOISE
        self._variance = gain = variance / (variance + 1)
        self.face = _blend(self.face, detected, gain)
        self._anchor(frame)

    def _anchor(self, frame: Frame) -> None:
        window = Window.on(self.face)
        self._adopt(sample(frame, window), window, checked=True)
        self._detect_at = frame.clock + DETECT_EVERY, frame.clock + CHANGING_EVERY

    def _adopt(self, patch: Floats, window: Window, checked: bool) -> None:
        self._template, self._anchored = Template(patch), self.face
        self._origin = self._window = window
        self._age, self._change, self._checked, self._missed = 0, 0.0, checked, False


def _carried(face: Face, start: Window, end: Window) -> Face:
    scale = end.size / start.size
    return transformed(face, end.x - scale * start.x, end.y - scale * start.y, scale, scale)


def _turned(face: Face, window: Window, turn: float) -> Face:
    (left, top, size), points = window, face.landmarks
    cell = size / CELLS
    if points:
        points = tuple(
            [
                (x + turn * cell * (depth((x - left) / cell, (y - top) / cell) - MEAN_DEPTH), y)
                for x, y in points
            ]
        )
    yaw = face.yaw + DEGREES_A_CELL * turn / max(math.cos(math.radians(face.yaw)), 0.6)
    return replace(face, yaw=min(max(yaw, -90), 90), landmarks=points)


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
