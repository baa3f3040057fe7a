"""Whether a face looks at the camera, and for how long it has."""

import math
from dataclasses import dataclass

from edgeface.face import Face

PITCH_ALLOWANCE = 1.5  # times the limit on yaw: pitch is less exact, and cameras are seldom at eye level
HYSTERESIS = 1.2  # times the limit, to stop facing: a head right at the limit must not flicker


@dataclass(slots=True)
class Attention:
    clock: float  # of the latest update
    since: float | None = None  # the start of the present look at the camera
    seconds: float = 0.0  # of all looks together
    announced: bool = False

    @property
    def facing(self) -> bool:
        return self.since is not None

    def update(self, face: Face | None, now: float, degrees: float) -> None:
        """`face` is None while it is out of sight. A model that gives no pitch is judged by yaw alone."""
        limit = degrees * HYSTERESIS if self.facing else degrees
        if face is None or math.hypot(face.yaw, (face.pitch or 0.0) / PITCH_ALLOWANCE) > limit:
            self.since = None
        else:
            self.since = now if self.since is None else self.since
            self.seconds += now - self.clock
        self.clock = now
