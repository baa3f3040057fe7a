"""The output that gives a camera's visits, each with its best picture, to the store."""

from collections.abc import Callable
from functools import partial

from edgeface.storage import FaceData, Sighting, Store, Visit
from edgeface.tracking.events import Event
from edgeface.watch.config import StorageConfig
from edgeface.watch.outputs.base import ENDS, Output

WAITING_PIXELS = 4_000_000  # of the frames that queued events may keep in memory


class Recorder(Output):
    """A visit has a picture from its first event. Better ones, and its name, come with later events."""

    name = "history"
    local = writes_files = True
    idle_every = 1.0

    def __init__(self, store: Store, storage: StorageConfig | None, features: str) -> None:
        self._store, self._features = store, features
        self._whole_frame = storage is not None and storage.whole_frame
        self._snapshots = storage is not None and storage.snapshots
        self._visits: dict[str, tuple[float, object]] = {}  # the start, and what stands for the last picture
        self._waiting = False  # visits wait in the store for a disk that works
        super().__init__()

    def publish(self, event: Event) -> None:
        if event.id is None or event.portrait is None or event.kind == "facing":
            return
        start, pictured = self._visits.pop(event.id, (event.time.timestamp(), None))
        picture = event.portrait.frame.clock, event.portrait.face
        if event.kind not in ENDS:
            self._visits[event.id] = start, picture
        sighting = partial(self._sighting, event, start, picture != pictured)
        if self.backlog * event.portrait.frame.grey.size > WAITING_PIXELS:
            # Behind a crowd or a slow disk, a JPEG waits in place of a whole frame.
            ready = sighting()
            self.submit(partial(self._record, lambda: ready))
        else:
            self.submit(partial(self._record, sighting))

    def handle(self, event: Event) -> None:
        """`publish` has done all that an event needs."""

    def idle(self) -> None:
        if self._waiting and not self._store.failure:
            self._waiting = False
            self.succeeded()

    def _record(self, sighting: Callable[[], Sighting]) -> None:
        try:
            self._store.record(sighting())
        finally:
            self._waiting = bool(self._store.failure)
        self.succeeded()

    def _sighting(self, event: Event, start: float, new_picture: bool) -> Sighting:
        assert event.id
        assert event.portrait
        portrait, details, face = event.portrait, event.details, None
        visit = Visit(
            event.id,
            "motion" if event.track is None else "face",
            event.camera,
            start,
            start + details["duration"] if event.kind in ENDS else None,  # the clock may have jumped since
            details.get("name"),
            details.get("match"),
            track=event.track,
        )
        if portrait.face:
            crop = portrait.bounds().pixels() if self._whole_frame else None
            face = FaceData(crop, portrait.decoy(), self._features, event.embedding)
        jpeg = portrait.jpeg(self._whole_frame) if new_picture else None
        return Sighting(visit, face, jpeg, self._snapshots, event.made)
