"""What a camera's queues and pictures may take of the memory that was free at the start."""

import math
from typing import NamedTuple

from edgeface.common.memory import spare_heaps
from edgeface.images.frame import Frame
from edgeface.images.resizing import reduced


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
SHRUNK_SIDE = 960  # at most, of frames for which even that is too much


class Budget:
    """One camera's. The thread that reads its source calls `fit`, and others read the result."""

    def __init__(self, free: float = math.inf, clips: bool = False) -> None:
        self.allowance = AMPLE
        self.shortage: str | None = None  # what does not fit, and what to do about it
        self._free, self._clips = free, clips
        self._pixels, self._factor = 0, 1

    def fit(self, frame: Frame) -> Frame:
        """The frame to watch, which is a smaller copy only as the last resort."""
        if frame.grey.size != self._pixels:
            self._plan(frame)
        return reduced(frame, self._factor)

    def _plan(self, frame: Frame) -> None:
        self._pixels, (height, width) = frame.grey.size, frame.grey.shape
        fitting = [each for each in (AMPLE, LEAN, LEAST, NO_CLIPS) if each.needed(frame) <= self._free]
        self.allowance = fitting[0] if fitting else NO_CLIPS
        self._factor = 1 if fitting else math.ceil(max(width, height) / SHRUNK_SIDE)
        if self.allowance is not AMPLE:
            spare_heaps()
        losses = ["no clips are recorded"] if self._clips and self.allowance is NO_CLIPS else []
        if self._factor > 1:
            losses.append(
                f"they are watched at 1/{self._factor} of that size, to which all pixel sizes refer"
            )
        if not fitting:
            losses.append("memory may still run out")
        missing = (LEAST if self._clips else NO_CLIPS).needed(frame) - self._free
        self.shortage = None
        if losses:
            self.shortage = (
                f"frames of {width}x{height} need about {missing // 1e6 + 1:.0f} MB more memory than is "
                f"free: {'; '.join(losses)}. Choose a smaller stream or size"
            )
