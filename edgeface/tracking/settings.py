"""The tracker's settings, grouped as in the tables of `watch`'s configuration."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from edgeface.common.settings import require_range
from edgeface.errors import SettingError

ONLY_CAMERA = "camera"  # the id of the camera in a file without [cameras]

EventKind = Literal[
    "enter", "identified", "facing", "motion", "motion_end", "leave", "source_lost", "source_restored"
]
EVENT_KINDS: tuple[EventKind, ...] = get_args(EventKind)
Zone = tuple[float, float, float, float]  # x, y, width, height as shares of the upright frame


@dataclass(frozen=True)
class DetectionConfig:
    model: Path | None = None
    gallery: Path | None = None
    features: Path | None = None
    min_size: float | None = None
    max_size: float | None = None
    threshold: float | None = None
    threads: int = 1
    ignore: tuple[Zone, ...] = ()

    def __post_init__(self) -> None:
        require_range(self, 8, 10_000, "min_size")
        require_range(self, 8, 100_000, "max_size")
        require_range(self, 0, 1, "threshold")
        require_range(self, 1, 64, "threads")
        if self.min_size and self.max_size and self.min_size > self.max_size:
            raise SettingError(f"min_size ({self.min_size:g}) is larger than max_size ({self.max_size:g})")
        for x, y, width, height in self.ignore:
            if min(x, y) < 0 or min(width, height) <= 0 or max(x + width, y + height) > 1.001:
                raise SettingError(
                    "ignore takes [x, y, width, height] as shares of the frame, from 0 to 1; "
                    f"[{x:g}, {y:g}, {width:g}, {height:g}] is not inside it"
                )


@dataclass(frozen=True)
class TriggerConfig:
    motion_gate: bool = True
    motion_threshold: float = 8.0
    pir_pin: int | None = None
    pir_hold: float = 10.0

    def __post_init__(self) -> None:
        require_range(self, 1, 100, "motion_threshold")
        require_range(self, 0, 53, "pir_pin")
        require_range(self, 0.5, 3600, "pir_hold")


@dataclass(frozen=True)
class EventsConfig:
    confirm_frames: int = 3
    leave_after: float = 2.5
    facing_seconds: float | None = None
    facing_degrees: float = 15.0
    motion: bool = False
    motion_cooldown: float = 30.0

    def __post_init__(self) -> None:
        require_range(self, 1, 100, "confirm_frames")
        require_range(self, 0.1, 3600, "leave_after")
        require_range(self, 0, 3600, "facing_seconds")
        require_range(self, 1, 90, "facing_degrees")
        require_range(self, 0, 86_400, "motion_cooldown")
