"""Where events go. Each output imports its library only when it is configured."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from edgeface.common.extras import needs
from edgeface.storage import StorageError, Store
from edgeface.tracking.events import Event
from edgeface.tracking.scene import Scene
from edgeface.watch.budget import Budget
from edgeface.watch.config import Config
from edgeface.watch.outputs.base import ENDS, Output
from edgeface.watch.outputs.lines import Lines
from edgeface.watch.outputs.samples import Samples
from edgeface.watch.reloading import GalleryFile
from edgeface.watch.status import Status

CLOSING_SECONDS = 5.0
FILE_WAIT = 3.0  # seconds that a slow disk may hold back an event which names a file


class Outputs:
    """Every configured output, as one."""

    def __init__(self, status: Status, stop: threading.Event, budget: Budget | None = None) -> None:
        self.all: list[Output] = []
        self._status, self._stop, self._budget = status, stop, budget

    def open(
        self,
        config: Config,
        live: bool,
        store: Store | None = None,
        gallery: GalleryFile | None = None,
        extra: Sequence[Output] = (),
    ) -> None:
        for output in self._build(config, live, store, gallery, extra):
            self.all.append(output)
            if store and store.folder:
                output.files_of = partial(self._files_of, store)
            if output.local and not live:
                output.wait_for_room = lambda: not self._stop.is_set()

    def observe(self, scene: Scene) -> None:
        for output in self.all:
            output.observe(scene)

    def publish(self, event: Event) -> None:
        for output in self.all:
            output.publish(event)

    def close(self) -> None:
        for output in self.all:
            output.close()
        for output in self.all:
            while output.wait_for_room() and not output.join(0.1):
                pass
        since = time.monotonic()
        for output in self.all:
            while not output.join(0.05):
                # A file leaves its events all at once, so a slow output may go on while it gets them done.
                progress = since if self._stop.is_set() else max(since, output.last_done)
                if time.monotonic() > progress + CLOSING_SECONDS:
                    output.abandon()
                    break

    def _files_of(self, store: Store, event: Event) -> dict[str, str]:
        """A face's first snapshots are soon replaced, and no alert should wait for them."""
        if event.id is None or event.kind not in ("motion", *ENDS):
            return {}
        for output in self.all:
            if output.writes_files:
                output.drain(max(0.0, event.made + FILE_WAIT - time.monotonic()))
        with suppress(StorageError):
            if visit := store.history.get(event.id):
                finished = event.kind in ENDS and not store.is_recording(visit)
                files = {"snapshot": visit.snapshot, "clip": visit.clip if finished else None}
                return {key: str(path) for key, file in files.items() if (path := store.path(file))}
        return {}

    def _build(
        self,
        config: Config,
        live: bool,
        store: Store | None,
        gallery: GalleryFile | None,
        extra: Sequence[Output],
    ) -> Iterator[Output]:
        """Those that write files come first, since the others wait for what they have been given."""
        if store and (storage := config.storage):
            if storage.samples:
                yield Samples(store, storage.sample_every, config.camera)
            if storage.clips:
                with needs("camera"):
                    from edgeface.watch.outputs.clips import Clips
                yield Clips(store, storage, live, config.camera_name, self._budget)
        yield from extra
        if config.mqtt:
            with needs("camera"):
                from edgeface.watch.outputs.mqtt import Mqtt
            yield Mqtt(config.mqtt, gallery, store if config.storage else None, config.camera, self._status)
        if config.webhook:
            from edgeface.watch.outputs.webhook import Webhook

            yield Webhook(config.webhook)
        if config.command:
            from edgeface.watch.outputs.command import Command

            yield Command(config.command)
        if config.gpio:
            from edgeface.watch.outputs.gpio import Gpio

            yield Gpio(config.gpio)
        # When the reader of a pipe goes, the work is over unless some other output has a use for it.
        yield Lines(config.json, on_closed=(lambda: None) if self.all else self._stop.set)
