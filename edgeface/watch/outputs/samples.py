"""Whole frames of whatever moves, as material for `edgeface label` and `edgeface train`."""

import math
from datetime import datetime
from functools import partial

from edgeface.images.frame import Frame
from edgeface.storage import Store
from edgeface.tracking.events import Event
from edgeface.tracking.portrait import encode_jpeg
from edgeface.tracking.scene import Scene
from edgeface.watch.outputs.base import Output


class Samples(Output):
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
        self._store.save_sample(self._camera, time, self._count, encode_jpeg(frame.picture()))
        self.succeeded()
