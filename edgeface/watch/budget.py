"""What a camera's queues and pictures may take of the memory that was free at the start."""

import math
from typing import NamedTuple

from edgeface.images.frame import Frame


class Allowance(NamedTuple):
    base_bytes: float  # what it needs, with the page and an enrolment, as storage_memory.py measures it
    pixel_bytes: float  # and for each pixel of a frame
    buffer_pixels: int  # of a live source's frames. The rest of a burst waits, compressed, in the network
    view_side: int  # of the live picture
    clip_side: int  # 0 for no clips
    clip_bytes: int  # of frames that wait for the encoder

    def needed(self, frame: Frame) -> float:
        return self.base_bytes + self.pixel_bytes * frame.grey.size


# Clips are never larger, since a Pi 5 has no hardware encoder.
AMPLE = Allowance(150e6, 80, 8_000_000, 1280, 1280, 40_000_000)
LEAN = Allowance(85e6, 24, 2_000_000, 640, 640, 10_000_000)
LEAST = Allowance(55e6, 24, 2_000_000, 640, 480, 4_000_000)
NO_CLIPS = Allowance(45e6, 24, 2_000_000, 640, 0, 0)


class Budget(NamedTuple):
    free: float  # bytes

    def allowance(self, frame: Frame) -> Allowance:
        return next((each for each in (AMPLE, LEAN, LEAST) if each.needed(frame) <= self.free), NO_CLIPS)

    def shortage(self, frame: Frame, clips: bool) -> str | None:
        """What does not fit, and what to do about it."""
        if (needed := (LEAST if clips else NO_CLIPS).needed(frame)) <= self.free:
            return None
        losses = ["no clips are recorded"] * clips + ["it may run out"] * (NO_CLIPS.needed(frame) > self.free)
        height, width = frame.grey.shape
        return (
            f"frames of {width}x{height} need about {(needed - self.free) // 1e6 + 1:.0f} MB more memory "
            f"than is free, so {' and '.join(losses)}; choose a smaller stream or size"
        )


UNLIMITED = Budget(math.inf)
