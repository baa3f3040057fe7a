"""How a camera is doing, for the page, its health check and its metrics."""

import time
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Status:
    """The frame loop writes it and other threads read it."""

    source_up: bool = False
    behind: str | None = None  # how the service has lately failed to keep up with a live source
    model: str | None = None  # the digests of the files in use
    gallery: str | None = None
    problems: dict[str, str] = field(default_factory=dict)  # of "source", "model", "gallery" and "memory"
    hint: str | None = None  # a setting that seems to be wrong
    frames: int = 0
    skipped_frames: int = 0
    scans: int = 0
    present: int = 0
    busy_seconds: float = 0.0
    events: Counter[str] = field(default_factory=Counter)
    started: float = field(default_factory=time.monotonic)
    beat: float = field(default_factory=time.monotonic)  # the loop's last turn
    arrivals: deque[float] = field(default_factory=lambda: deque(maxlen=30))  # their clocks

    @property
    def healthy(self) -> bool:
        return self.source_up and time.monotonic() - self.beat < 10

    def health(self) -> dict[str, Any]:
        """Falling behind is reported, but a camera that is slow is still working."""
        return {
            "ok": self.healthy,
            "source_up": self.source_up,
            "behind": self.behind,
            "skipped_frames": self.skipped_frames,
            "model": self.model,
            "gallery": self.gallery,
            "hint": self.hint,
            "problems": dict(self.problems),
        }

    def report(self, part: str, problem: str | None) -> None:
        """Set or clear a problem. The dictionary is replaced, since other threads may be reading it."""
        if self.problems.get(part) != problem:
            self.problems = {key: text for key, text in {**self.problems, part: problem}.items() if text}

    @property
    def fps(self) -> float:
        arrivals = self.arrivals.copy()
        if not self.source_up or len(arrivals) < 2:
            return 0.0
        return (len(arrivals) - 1) / max(arrivals[-1] - arrivals[0], 1e-6)
