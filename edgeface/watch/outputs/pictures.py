"""Still pictures on disk: the best of each visit, and samples of whatever moves."""

import math
from concurrent.futures import Future
from datetime import datetime
from functools import partial
from pathlib import Path

from edgeface.images.frame import Frame
from edgeface.tracking.events import Event
from edgeface.tracking.portrait import encode_jpeg
from edgeface.tracking.scene import Scene
from edgeface.watch.outputs.base import Output
from edgeface.watch.outputs.store import Store, make_label, parse_name


class Snapshots(Output):
    """A visit has a picture on disk from its `enter`. Better ones and its name come with later events."""

    name = "snapshots"
    capacity = 64
    local = wants_portraits = True

    def __init__(self, store: Store, whole_frame: bool) -> None:
        super().__init__()
        self._store, self._whole_frame = store, whole_frame
        self._saved: dict[str | None, tuple[Path, float]] = {}  # by visit, with the clock of the frame

    def publish(self, event: Event) -> None:
        if event.kind in ("enter", "identified", "leave", "motion", "motion_end"):
            event.files["snapshot"] = Future()
            super().publish(event)

    def handle(self, event: Event) -> None:
        assert event.portrait is not None
        label = make_label(event.camera, [(event.track, event.id, event.details.get("name"))])
        path, clock = self._saved.pop(event.id, (None, math.nan))
        try:
            if path is None or not path.exists():
                path, clock = None, math.nan
            else:
                path = self._store.relabel(path, label)  # first, as this works even on a full disk
            if clock != event.portrait.frame.clock:
                time = parse_name(path)[0] if path else event.time
                path = self._store.save(
                    "snapshots", time, label, event.portrait.jpeg(self._whole_frame), path
                )
                clock = event.portrait.frame.clock
            self.succeeded()
        finally:
            if path and event.kind in ("enter", "identified", "motion"):
                self._saved[event.id] = path, clock
            event.files["snapshot"].set_result(path)


class Samples(Output):
    """Whole frames, with a face or without, as material for `edgeface label` and `edgeface train`."""

    name = "samples"
    capacity = 8
    local = True

    def __init__(self, store: Store, every: float, camera: str) -> None:
        super().__init__()
        self._store, self._every, self._camera = store, every, camera
        self._due = -math.inf
        self._count = 0

    def handle(self, event: Event) -> None:
        """Samples follow motion, not events."""

    def observe(self, scene: Scene) -> None:
        if scene.moving and scene.frame.clock >= self._due:
            self._due = scene.frame.clock + self._every
            self.submit(partial(self._save, scene.frame, datetime.now()))

    def _save(self, frame: Frame, time: datetime) -> None:
        self._count += 1
        label = f"{make_label(self._camera, ())} sample{self._count}"
        self._store.save("samples", time, label, encode_jpeg(frame.picture()))
        self.succeeded()
