"""What happened, as every output receives it."""

import json
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeface.tracking.portrait import Portrait
from edgeface.tracking.settings import ONLY_CAMERA, EventKind

FORMAT = 1  # keys may be added within a format, but none is removed or changes its meaning
FILE_WAIT = 3.0  # seconds that a slow disk may hold back an event which names a file


@dataclass(slots=True)
class Event:
    """The storage outputs, which come first, fill in `files` and `clip`. Nothing else changes an event."""

    kind: EventKind
    count: int  # visits in progress once this has happened
    track: int | None = None
    position: float | None = None  # seconds into a file
    details: dict[str, Any] = field(default_factory=dict)
    portrait: Portrait | None = None
    files: dict[str, Future[Path | None]] = field(default_factory=dict)  # promised by the storage outputs
    time: datetime = field(default_factory=lambda: datetime.now().astimezone())
    made: float = field(default_factory=lambda: time.monotonic())
    id: str | None = None  # of the visit, or of a `motion`, for good
    camera: str = ONLY_CAMERA
    url: str | None = None  # of the visit's page
    model: str | None = None  # the digest of the detector's file
    gallery: str | None = None  # and of the gallery's
    embedding: NDArray[np.float32] | None = None  # of the face, pooled over the visit; shorter if it is poor
    clip: Future[Path | None] | None = None  # the clip that the visit is in, once it has ended

    def as_dict(self) -> dict[str, Any]:
        """It may wait for the disk, so that any file it names exists. Never call it from the frame loop."""
        record = {
            "event": self.kind,
            "time": self.time.isoformat(timespec="milliseconds"),
            "camera": self.camera,
            "id": self.id,
            "track": self.track,
        }
        position = {} if self.position is None else {"position": round(self.position, 3)}
        files = {}
        # A visit's first snapshots are soon replaced, and no alert should wait for them.
        for key, promise in self.files.items() if self.kind in ("leave", "motion", "motion_end") else ():
            with suppress(TimeoutError):
                if path := promise.result(max(0.0, self.made + FILE_WAIT - time.monotonic())):
                    files[key] = str(path)
        links = files | ({"url": self.url} if self.url else {})
        origin = {"model": self.model, "gallery": self.gallery, "format": FORMAT}
        return {**record, **position, "count": self.count, **self.details, **links, **origin}

    def as_json(self) -> str:
        return json.dumps(self.as_dict())
