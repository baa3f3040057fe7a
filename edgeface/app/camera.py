"""One camera as the page sees it: its latest picture, and what the household has set on it."""

import math
import threading
import time
from dataclasses import replace
from typing import Any

from edgeface.images.resizing import thumbnail
from edgeface.storage import Store
from edgeface.tracking.events import Event
from edgeface.tracking.portrait import encode_jpeg
from edgeface.tracking.scene import Scene
from edgeface.tracking.settings import DetectionConfig
from edgeface.watch.config import Config
from edgeface.watch.outputs.base import Output
from edgeface.watch.service import Service

FROZEN_SECONDS = 2.0  # by which a frame may be late


class Viewfinder(Output):
    """It only holds on to the latest scene, so it costs the frame loop nothing."""

    name = "page"

    def __init__(self) -> None:
        super().__init__()
        self.scene: Scene | None = None
        self.seen_at = -math.inf
        self.current = threading.Event()  # set while the scene's boxes are those of its own frame

    def observe(self, scene: Scene) -> None:
        self.scene, self.seen_at = scene, time.monotonic()
        if scene.fresh or not scene.visits:
            self.current.set()
        else:
            self.current.clear()

    def publish(self, event: Event) -> None:
        """The recorder has the events."""

    def handle(self, event: Event) -> None:
        """None is published."""


class Camera:
    def __init__(self, config: Config, service: Service, viewfinder: Viewfinder, store: Store) -> None:
        self.id, self.name, self.service = config.camera, config.camera_name, service
        self.failure: str | None = None  # why it has stopped while others go on
        self._config, self._viewfinder, self._store = config, viewfinder, store
        self._shown: tuple[float, bytes] | None = None  # a frame's clock, and its JPEG
        self._lock = threading.Lock()

    @property
    def is_live(self) -> bool:
        """Whether the next frame is not yet overdue. A burst of frames, as from HLS, comes early."""
        status, scene = self.service.status, self._viewfinder.scene
        if scene is None or not status.source_up:
            return False
        latest = max(self._viewfinder.seen_at, scene.frame.clock)
        period = 1 / (status.fps or self._config.source.max_fps)
        return time.monotonic() < latest + 2 * period + FROZEN_SECONDS

    def health(self) -> dict[str, Any]:
        problems = {output.name: output.problem for output in self.service.outputs.all if output.problem}
        if self.failure:
            problems["source"] = self.failure
        health = self.service.status.health()
        return {**health, "problems": health["problems"] | problems}

    def view(self) -> tuple[bytes | None, dict[str, Any]]:
        """The latest frame as a JPEG, and the faces in that very frame."""
        status = self.service.status
        self.service.follow_closely()
        if self.is_live:  # with nobody looking, the tracker skips frames
            self._viewfinder.current.wait(FROZEN_SECONDS)
        details: dict[str, Any] = {
            "fps": round(status.fps, 1),
            "present": 0,
            "size": None,
            "faces": [],
        }
        with self._lock:
            if (scene := self._viewfinder.scene) is None:
                return None, details
            if self._shown is None or self._shown[0] != scene.frame.clock:
                longest = self.service.budget.allowance.view_side
                self._shown = scene.frame.clock, encode_jpeg(thumbnail(scene.frame, longest), quality=75)
            _, jpeg = self._shown
        if self.is_live:
            details |= {
                "faces": self._faces(scene),
                "present": sum(not visitor.missing for visitor in scene.visits),
            }
        return jpeg, details | {"size": scene.frame.grey.shape[::-1]}

    def detection(self) -> DetectionConfig:
        """The configuration's, with the zones and the smallest face from the page in its place."""
        if (view := self._store.view(self.id)) is None:
            return self.configured
        # The configuration's largest face may have been lowered since.
        min_size = view.min_size and min(view.min_size, self.configured.max_size or math.inf)
        return replace(self.configured, ignore=view.ignore, min_size=min_size)

    @property
    def configured(self) -> DetectionConfig:
        return self._config.detection

    def adjust(self) -> None:
        """Put the stored zones, smallest face and marks to use."""
        detection, decoys = self.detection(), [mark.decoy for mark in self._store.marks(self.id)]
        self.service.adjust(detection.ignore, detection.min_size, decoys)

    def _faces(self, scene: Scene) -> list[dict[str, Any]]:
        return [
            {**visitor.face.as_dict(), "id": visitor.id}
            for visitor in scene.visits
            if not visitor.missing and visitor.seen == scene.frame.clock
        ]
