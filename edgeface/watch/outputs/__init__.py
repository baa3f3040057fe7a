"""Where events go. Each output imports its library only when it is configured."""

import ctypes
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from edgeface.common.extras import needs
from edgeface.tracking.events import Event
from edgeface.tracking.scene import Scene
from edgeface.watch.config import Config
from edgeface.watch.outputs.base import Output
from edgeface.watch.outputs.lines import Lines
from edgeface.watch.outputs.pictures import Samples, Snapshots
from edgeface.watch.outputs.store import Store
from edgeface.watch.reloading import GalleryFile
from edgeface.watch.status import Status

CLOSING_SECONDS = 5.0
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


class Outputs:
    """Every configured output, as one."""

    def __init__(self, status: Status, stop: threading.Event) -> None:
        self.all: list[Output] = []
        self._status, self._stop = status, stop

    def open(
        self,
        config: Config,
        live: bool,
        store: Store | None = None,
        gallery: GalleryFile | None = None,
        extra: Sequence[Output] = (),
    ) -> None:
        if config.storage or config.mqtt or config.page:
            _bound_the_heaps()
        for output in self._build(config, live, store, gallery, extra):
            self.all.append(output)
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

    def _build(
        self,
        config: Config,
        live: bool,
        store: Store | None,
        gallery: GalleryFile | None,
        extra: Sequence[Output],
    ) -> Iterator[Output]:
        """Storage comes first, since it adds the names of its files to the events that the others send."""
        if storage := config.storage:
            store = store or Store(storage.folder, storage.max_mb)
            if storage.snapshots:
                yield Snapshots(store, storage.whole_frame)
            if storage.samples:
                yield Samples(store, storage.sample_every, config.camera)
            if storage.clips:
                with needs("camera"):
                    from edgeface.watch.outputs.clips import Clips
                yield Clips(
                    store,
                    storage,
                    live,
                    lambda name: bool(gallery and name in gallery.names),
                    config.camera_name,
                )
        yield from extra
        if config.mqtt:
            with needs("camera"):
                from edgeface.watch.outputs.mqtt import Mqtt
            yield Mqtt(config.mqtt, gallery)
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


def _bound_the_heaps() -> None:
    """Left alone, glibc puts large blocks on a heap for each thread, and seldom gives them back.

    A frame's blocks do stay there, since mapping them afresh costs a tenth of the loop's time.
    """
    with suppress(AttributeError, OSError, TypeError):  # other C libraries
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 2 << 20)
        mallopt(M_TRIM_THRESHOLD, 8 << 20)
