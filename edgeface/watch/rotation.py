"""Noticing a camera that is mounted sideways or upside down."""

import math

from edgeface.detector import Detector
from edgeface.images.resizing import reduced
from edgeface.orientation import is_upright, rotation_to_upright
from edgeface.tracking.scene import Scene

LONGEST_SIDE = 480  # pixels of the copy that is searched four ways round
FIRST_PAUSE, LONGEST_PAUSE = 1.0, 15.0  # seconds between tries, which grow while things keep moving
CONFIRM_PAUSE = 0.3
AGREEING = 3  # tries in a row
UPRIGHT_VISITS = 2  # tries that find a visitor upright, after which the camera is taken to be


class RotationCheck:
    """Tries the picture each way round now and then, until visitors have shown that it is upright."""

    def __init__(self, configured: int, mirrored: bool) -> None:
        self.hint: str | None = None
        self._configured, self._mirrored = configured, mirrored
        self._tried: float | None = None
        self._pause, self._moved = FIRST_PAUSE, -math.inf
        self._votes: list[int] = []
        self._upright = 0
        self._wanted = True  # whether to try even if nothing moves

    def observe(self, scene: Scene, detector: Detector) -> None:
        now = scene.frame.clock
        if self._tried is None:
            self._tried = now - FIRST_PAUSE + 2 * CONFIRM_PAUSE
        if self._upright >= UPRIGHT_VISITS or not (scene.moving or self._wanted):
            return
        if now - self._moved > LONGEST_PAUSE / 3:
            self._pause = min(self._pause, FIRST_PAUSE)
        self._moved = now
        if now - self._tried < self._pause:
            return
        picture = reduced(scene.frame, math.ceil(max(scene.frame.grey.shape) / LONGEST_SIDE)).picture()
        faces = [visitor.face for visitor in scene.visits if not visitor.missing]
        degrees = rotation_to_upright(detector, picture, faces)
        if degrees:
            self._votes = [*self._votes, degrees][-AGREEING:]
        elif any(map(is_upright, faces)):
            self._votes, self._upright, self.hint = [], self._upright + 1, None
        if self._votes == [degrees] * AGREEING:
            # `degrees` is anticlockwise and comes after any mirroring; the setting is neither.
            rotate = (self._configured + (degrees if self._mirrored else -degrees)) % 360
            how = "upside down" if degrees == 180 else "sideways"
            self.hint = f"faces appear {how}: set source.rotate = {rotate}"
        self._tried, self._wanted = now, bool(degrees) and self.hint is None
        self._pause = CONFIRM_PAUSE if self._wanted else min(1.5 * self._pause, LONGEST_PAUSE)
