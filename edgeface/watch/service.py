"""The frame loop, from start-up to the last `leave`."""

import logging
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from typing import Protocol

from edgeface.comparison import Comparer
from edgeface.detector import Detector
from edgeface.images.frame import Frame
from edgeface.tracking.events import Event
from edgeface.tracking.watcher import Watcher
from edgeface.watch.config import Config
from edgeface.watch.outputs import Outputs
from edgeface.watch.outputs.base import Output
from edgeface.watch.outputs.store import Store
from edgeface.watch.pace import Pace
from edgeface.watch.pins import Pir
from edgeface.watch.reloading import GalleryFile
from edgeface.watch.sources import Source, open_source
from edgeface.watch.sources.live import LiveReader, Lost
from edgeface.watch.status import Status
from edgeface.watch.systemd import Notifier

log = logging.getLogger(__name__)


class Supervisor(Protocol):
    def send(self, message: str) -> None: ...

    def alive(self) -> None: ...


class Service:
    """Runs one camera, once. Setting `stop`, from any thread, ends every visit and makes `run` return.

    Several cameras share a `store`, a `gallery` and a `comparer`. `extra` outputs come after storage's.
    """

    def __init__(
        self,
        config: Config,
        source: Source | None = None,
        detector: Detector | None = None,
        stop: threading.Event | None = None,
        *,
        store: Store | None = None,
        gallery: GalleryFile | None = None,
        comparer: Comparer | None = None,
        extra: Sequence[Output] = (),
        notifier: Supervisor | None = None,
    ) -> None:
        self.stop = stop or threading.Event()
        self.status = Status()
        self._config = config
        self.source = source or open_source(config.source)
        options = config.detection
        detector = detector or Detector(options.model, threshold=options.threshold, threads=options.threads)
        if gallery is None and options.gallery:
            gallery = GalleryFile(options.gallery, options.threads)
        self._store, self._gallery, self._extra = store, gallery, extra
        self.watcher = Watcher(detector, config, self.source.live, gallery, comparer)
        self._pace = Pace(config.source.max_fps)
        self._notifier = notifier or Notifier()
        self._pir: Pir | None = None
        self.outputs = Outputs(self.status, self.stop)

    @property
    def incomplete(self) -> str | None:
        """What a run over a file or folder lost on the way. A live one is expected to have troubles."""
        if self.source.live:
            return None
        if self.source.skipped:
            return f"{self.source.label}: parts that could not be read: {self.source.skipped}"
        failed = [output.name for output in self.outputs.all if output.local and output.failures]
        return f"not everything could be written: {', '.join(failed)}" if failed else None

    def run(self) -> None:
        with ExitStack() as stack:
            stack.callback(self.outputs.close)
            self.outputs.open(self._config, self.source.live, self._store, self._gallery, self._extra)
            if (pin := self._config.trigger.pir_pin) is not None:
                self._pir = stack.enter_context(closing(Pir(pin, self._config.trigger.pir_hold)))
            self._notifier.send(f"READY=1\nSTATUS=Watching {self.source.label}")
            reason = "error"
            try:
                if self.source.live:
                    log.info("watching %s", self.source.label)
                    reader = LiveReader(self.source, self._config.source.timeout, self._config.source.max_fps)
                    self._follow(stack.enter_context(closing(reader)))
                else:
                    self._play()
                reason = "stopped" if self.stop.is_set() else "end"
            finally:
                self._notifier.send("STOPPING=1")
                self._emit(self.watcher.finish(reason))

    def _play(self) -> None:
        self.status.source_up = True
        with closing(self.source.frames()) as frames:
            for frame in frames:
                if not self._turn():
                    break
                self._take(frame)

    def _follow(self, reader: LiveReader) -> None:
        lost_at: float | None = None
        while self._turn():
            item, now = reader.next(0.2), time.monotonic()
            self.status.behind, self.status.skipped_frames = reader.behind, reader.skipped
            if isinstance(item, Frame):
                if lost_at is not None:
                    self._announce(f"Watching {self.source.label}")
                    outage, lost_at = round(now - lost_at, 1), None
                    self._emit([self.watcher.source_restored(source=self.source.label, outage=outage)])
                self.status.source_up = True
                self._take(item)
            elif lost_at is not None:
                self._emit(self.watcher.expire(now, "source_lost"))
            elif isinstance(item, Lost):
                lost_at, self.status.source_up = now, False
                self.status.arrivals.clear()
                self._announce(f"Lost {self.source.label}: {item.reason}; trying again")
                self._emit([self.watcher.source_lost(now, source=self.source.label, reason=item.reason)])

    def _turn(self) -> bool:
        self.status.beat = time.monotonic()
        self._notifier.alive()
        if self._gallery:
            self._gallery.poll()
        return not self.stop.is_set()

    def _take(self, frame: Frame) -> None:
        if not self._pace.admits(frame.clock):
            return
        status, watcher, source = self.status, self.watcher, self._config.source
        began = time.monotonic()
        frame = frame.turned(-source.rotate // 90, source.hflip, source.vflip)
        if self._pir is None or self._pir.awake(frame.clock) or watcher.busy:
            events = watcher.step(frame)
        else:
            events = []
            watcher.wake()
        status.frames += 1
        status.scans = watcher.scans
        status.arrivals.append(frame.clock)
        status.busy_seconds += time.monotonic() - began
        self.outputs.observe(watcher.scene(frame))
        self._emit(events)

    def _emit(self, events: Iterable[Event]) -> None:
        for event in events:
            self.status.events[event.kind] += 1
            self.status.present = event.count
            self.outputs.publish(event)

    def _announce(self, message: str) -> None:
        log.warning("%s", message)
        self._notifier.send(f"STATUS={message}")
