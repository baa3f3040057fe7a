"""The output that writes a camera's events into the history."""

from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Literal

from edgeface.app.archive import Archive
from edgeface.app.history import Visit
from edgeface.app.strangers import pack
from edgeface.tracking.events import Event
from edgeface.tracking.portrait import Portrait
from edgeface.watch.config import StorageConfig
from edgeface.watch.outputs.base import Output


class Recorder(Output):
    name = "history"
    capacity = 256
    local = wants_portraits = True

    def __init__(self, archive: Archive, storage: StorageConfig | None, features: str) -> None:
        super().__init__()
        self._archive, self._features = archive, features
        self._whole_frame = storage is not None and storage.whole_frame
        self._began: dict[str, float] = {}

    def publish(self, event: Event) -> None:
        if event.id and event.kind != "facing":
            super().publish(event)

    def handle(self, event: Event) -> None:
        assert event.id
        assert event.portrait
        archive, visit = self._archive, event.id
        start = self._began.setdefault(visit, event.time.timestamp())
        end = None
        if event.kind in ("leave", "motion_end"):
            # Not from the clock, which may have jumped since.
            end = self._began.pop(visit) + event.details.get("duration", 0.0)
        else:
            archive.here.add(visit)
        kind: Literal["face", "motion"] = "motion" if event.track is None else "face"
        name, match = event.details.get("name"), event.details.get("match")
        record = Visit(visit, kind, event.camera, start, end, name, match, track=event.track)
        # Only strangers are compared with one another.
        signature = None if name or event.embedding is None else pack(event.embedding)
        archive.note(
            partial(self._write, record, self._crop(event.portrait), event.portrait.decoy(), signature)
        )
        if end is not None:
            archive.here.discard(visit)
        if "snapshot" in event.files:
            event.files["snapshot"].add_done_callback(partial(self._attach, visit, "snapshot"))
        elif archive.problem is None and archive.history.get(visit):
            archive.keep_in_memory(visit, event.portrait.jpeg())
        if event.clip and event.kind in ("enter", "leave"):
            event.clip.add_done_callback(partial(self._attach, visit, "clip"))
        self.check()

    def check(self) -> None:
        """Show whether the history is up to date."""
        if problem := self._archive.problem:
            self.failed(problem)
        else:
            self.succeeded()

    def _write(self, visit: Visit, crop: list[int] | None, decoy: bytes, signature: bytes | None) -> None:
        history = self._archive.history
        with history.transaction():
            if history.run("SELECT 1 FROM deleted WHERE id = ?", visit.id):
                return
            history.add([visit])
            history.run('UPDATE visits SET "end" = ? WHERE id = ?', visit.end, visit.id)
            if visit.name or visit.end is not None:
                history.run(
                    'UPDATE visits SET name = coalesce(?, name), "match" = coalesce(?, "match") '
                    "WHERE id = ? AND NOT corrected",
                    *(visit.name, visit.match, visit.id),
                )
            if visit.kind == "face":
                features = self._features if signature else None
                row = (visit.id, crop, decoy, features, signature)
                history.run("INSERT OR REPLACE INTO faces VALUES (?, ?, ?, ?, ?)", *row)

    def _attach(self, visit: str, column: Literal["snapshot", "clip"], promise: Future[Path | None]) -> None:
        if path := promise.result():
            self._archive.note(partial(self._archive.attach, visit, column, path))

    def _crop(self, portrait: Portrait) -> list[int] | None:
        return list(portrait.bounds().pixels()) if self._whole_frame else None
