"""One camera as the page sees it: its latest picture, and what the household has set on it."""

import math
import threading
import time
from dataclasses import replace
from typing import Any

from edgeface.app.history import History
from edgeface.detector import Detector
from edgeface.face import Face
from edgeface.images.frame import Frame
from edgeface.tracking.events import Event
from edgeface.tracking.evidence import Levels
from edgeface.tracking.geometry import Rect
from edgeface.tracking.portrait import encode_jpeg
from edgeface.tracking.scene import Scene, Visitor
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
    def __init__(
        self, config: Config, service: Service, detector: Detector, viewfinder: Viewfinder, history: History
    ) -> None:
        self.id, self.name, self.service = config.camera, config.camera_name, service
        self.failure: str | None = None  # why it has stopped while others go on
        self._config, self._detector, self._viewfinder, self._history = config, detector, viewfinder, history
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
        return {**self.service.status.health(), "problems": problems}

    def view(self) -> tuple[bytes | None, dict[str, Any]]:
        """The latest frame as a JPEG, and the faces in that very frame."""
        status = self.service.status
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
        saved = self._history.setting(f"view {self.id}")
        if not saved:
            return self._config.detection
        # The configuration's largest face may have been lowered since.
        min_size = saved["min_size"] and min(saved["min_size"], self._config.detection.max_size or math.inf)
        return replace(self._config.detection, ignore=tuple(map(tuple, saved["ignore"])), min_size=min_size)

    def draw(self, view: DetectionConfig | None) -> None:
        """Keep and use the view's zones and smallest face. None returns to the configuration's."""
        self._history.set(f"view {self.id}", view and {"ignore": view.ignore, "min_size": view.min_size})
        self.adjust()

    @property
    def configured(self) -> DetectionConfig:
        return self._config.detection

    def adjust(self) -> None:
        marked = self._history.run(
            "SELECT decoy FROM visits JOIN faces USING (id) "
            "WHERE name IS NULL AND kind = 'not-a-face' AND +camera = ?",
            self.id,
        )
        view = self.drawn()
        self.service.watcher.adjust(view.ignore, view.min_size, [decoy for (decoy,) in marked if decoy])

    def _faces(self, scene: Scene) -> list[dict[str, Any]]:
        return [
            {**face.as_dict(), "track": visitor.number, "id": visitor.id, "name": visitor.name}
            for visitor in scene.visits
            if not visitor.missing and (face := self._find(visitor, scene.frame))
        ]

    def _find(self, visitor: Visitor, frame: Frame) -> Face | None:
        """The watcher saves work by skipping frames, so its box may be from an earlier one."""
        if visitor.seen == frame.clock:
            return visitor.face
        height, width = frame.grey.shape
        last, size = Rect.of(visitor.face.box), visitor.face.box[3]
        left, top, right, bottom = (last.grown(1.2 * size) & Rect(0, 0, width, height)).pixels()
        if right <= left or bottom <= top:
            return None
        found = self._detector.detect(
            frame.grey[top:bottom, left:right],
            min_size=max(size / 1.6, 8),
            max_size=size * 1.6,
            threshold=Levels(self._detector.threshold).faint,
        )
        moved = [replace(f, box=(f.box[0] + left, f.box[1] + top, f.box[2], f.box[3])) for f in found]
        near = [face for face in moved if math.dist(Rect.of(face.box).centre, last.centre) < 0.7 * size]
        return max(near, key=lambda face: face.score, default=None)
