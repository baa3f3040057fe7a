"""One camera as the page sees it: its latest picture, and what the household has set on it."""

import math
import threading
import time
from dataclasses import replace
from typing import Any

from edgeface.storage import Store, View
from edgeface.tracking.events import Event
from edgeface.tracking.portrait import encode_jpeg
from edgeface.tracking.scene import Scene
from edgeface.tracking.settings import DetectionConfig
from edgeface.watch.config import Config
from edgeface.watch.outputs.base import Output
from edgeface.watch.service import Service

LARGEST_VIEW = (1280, 1280)


class Viewfinder(Output):
    """It only holds on to the latest scene, so it costs the frame loop nothing."""

    name = "page"

    def __init__(self) -> None:
        super().__init__()
        self.scene: Scene | None = None
        self.seen_at = -math.inf

    def observe(self, scene: Scene) -> None:
        self.scene, self.seen_at = scene, time.monotonic()

    def publish(self, event: Event) -> None:
        """The recorder has the events."""

    def handle(self, event: Event) -> None:
        """None is published."""


class Camera:
    def __init__(self, config: Config, service: Service, viewfinder: Viewfinder, store: Store) -> None:
        self.id, self.name, self.service = config.camera, config.camera_name, service
        self.failure: str | None = None  # why it has stopped while others go on
        self._config, self._viewfinder, self._store = config, viewfinder, store
        self._shown: tuple[Scene, bytes, list[dict[str, Any]]] | None = None
        self._lock = threading.Lock()

    @property
    def is_live(self) -> bool:
        source = self._config.source
        patience = source.timeout + 1 / source.max_fps
        return self.service.status.source_up and time.monotonic() - self._viewfinder.seen_at < patience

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
        details: dict[str, Any] = {
            "fps": round(status.fps, 1),
            "present": 0,
            "size": None,
            "faces": [],
        }
        with self._lock:
            if (scene := self._viewfinder.scene) is None:
                return None, details
            if self._shown is None or self._shown[0] is not scene:
                picture = scene.frame.picture()
                picture.thumbnail(LARGEST_VIEW)
                self._shown = scene, encode_jpeg(picture, quality=75), self._faces(scene)
            _, jpeg, faces = self._shown
        if self.is_live:
            details |= {"faces": faces, "present": sum(not visitor.missing for visitor in scene.visits)}
        return jpeg, details | {"size": scene.frame.grey.shape[::-1]}

    def drawn(self) -> DetectionConfig:
        """The configuration's detection, with the zones and the smallest face from the page in its place."""
        saved = self._store.view(self.id)
        if not saved:
            return self._config.detection
        # The configuration's largest face may have been lowered since.
        min_size = saved.min_size and min(saved.min_size, self._config.detection.max_size or math.inf)
        return replace(self._config.detection, ignore=saved.ignore, min_size=min_size)

    def draw(self, view: DetectionConfig | None) -> None:
        """Keep and use the view's zones and smallest face. None returns to the configuration's."""
        self._store.set_view(self.id, View(view.ignore, view.min_size) if view else None)

    @property
    def configured(self) -> DetectionConfig:
        return self._config.detection

    def adjust(self) -> None:
        view = self.drawn()
        self.service.adjust(view.ignore, view.min_size, [mark.decoy for mark in self._store.marks(self.id)])

    def _faces(self, scene: Scene) -> list[dict[str, Any]]:
        return [
            {**visitor.face.as_dict(), "id": visitor.id}
            for visitor in scene.visits
            if not visitor.missing and visitor.seen == scene.frame.clock
        ]
