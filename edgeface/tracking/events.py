"""What happened, as every output receives it."""

import json
import time
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeface.tracking.portrait import Portrait
from edgeface.tracking.settings import ONLY_CAMERA, EventKind

FORMAT = 1  # keys may be added within a format, but none is removed or changes its meaning


@dataclass(slots=True)
class Event:
    """Every output gets the same object, so none changes it."""

    kind: EventKind
    count: int  # visits in progress once this has happened
    track: int | None = None
    position: float | None = None  # seconds into a file
    details: dict[str, Any] = field(default_factory=dict)
    portrait: Portrait | None = None
    time: datetime = field(default_factory=lambda: datetime.now().astimezone())
    made: float = field(default_factory=lambda: time.monotonic())
    id: str | None = None  # of the visit, or of a `motion`, for good
    camera: str = ONLY_CAMERA
    url: str | None = None  # of the visit's page
    model: str | None = None  # the digest of the detector's file
    gallery: str | None = None  # and of the gallery's
    embedding: NDArray[np.float32] | None = None  # of the face, pooled over the visit; shorter if it is poor

    def as_dict(self) -> dict[str, Any]:
        record = {
            "event": self.kind,
            "time": self.time.isoformat(timespec="milliseconds"),
            "camera": self.camera,
            "id": self.id,
            "track": self.track,
        }
        position = {} if self.position is None else {"position": round(self.position, 3)}
        links = {"url": self.url} if self.url else {}
        origin = {"model": self.model, "gallery": self.gallery, "format": FORMAT}
        return {**record, **position, "count": self.count, **self.details, **links, **origin}

    def as_json(self) -> str:
        return json.dumps(self.as_dict())
