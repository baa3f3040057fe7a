"""The frame loop, from start-up to the last `leave`."""

import logging
import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict
from functools import partial
from typing import Protocol

from edgeface.common.memory import free_memory
from edgeface.comparison import Comparer
from edgeface.images.frame import Frame
from edgeface.storage import Store
from edgeface.tracker import Tracker
from edgeface.tracking.events import Event
from edgeface.tracking.settings import Zone
from edgeface.watch.budget import Budget
from edgeface.watch.config import Config
from edgeface.watch.outputs import Outputs
from edgeface.watch.outputs.base import Output
from edgeface.watch.pace import Pace
from edgeface.watch.pins import Pir
from edgeface.watch.reloading import DetectorFile, GalleryFile
from edgeface.watch.rotation import RotationCheck
from edgeface.watch.sources import Source
from edgeface.watch.sources.live import LiveReader, Lost
from edgeface.watch.status import Status

log = logging.getLogger(__name__)

FRESH_SECONDS = 3.0


class Supervisor(Protocol):
    def send(self, message: str) -> None: ...

    def alive(self) -> None: ...


class Service:
    """Runs one camera, once. Setting `stop`, from any thread, ends every visit and makes `run` return.

    Several `cameras` share the models, the memory and a `store`. `extra` outputs come after storage's. Every
    public method but `run` may be called from any thread.
    """

    def __init__(
        self,
        config: Config,
        source: Source,
        detector: DetectorFile,
        stop: threading.Event,
        *,
        store: Store | None,
        gallery: GalleryFile | None,
        comparer: Comparer,
        extra: Sequence[Output],
        notifier: Supervisor,
        cameras: int = 1,
    ) -> None:
        self.stop, self.source, self.status = stop, source, Status()
        self.budget = Budget(free_memory() / cameras, clips=bool(config.storage and config.storage.clips))
        self.outputs = Outputs(self.status, stop, self.budget)
        self._config, self._store, self._extra, self._notifier = config, store, extra, notifier
        self._detector, self._gallery, self._comparer = detector, gallery, comparer
        self._name = f"{config.camera_name} ({source.label})" if config.cameras else source.label
        self.tracker = Tracker(
            detector.current,
            config.detection.min_size,
            config.detection.max_size,
            ignore=config.detection.ignore,
            motion_gate=config.trigger.motion_gate,
            motion_threshold=config.trigger.motion_threshold,
            comparer=comparer,
            **asdict(config.events),
        )
        self.tracker.expects_gallery = config.detection.gallery is not None
        self._tracking = threading.Lock()
        self._fresh_until = -math.inf
        self._rotation = RotationCheck(config.source.rotate, config.source.hflip != config.source.vflip)
        self._pace = Pace(config.source.max_fps)
        self._pir: Pir | None = None
        self._use_current_models()

    def adjust(self, ignore: Sequence[Zone], min_size: float | None, decoys: Sequence[bytes] = ()) -> None:
        with self._tracking:
            self.tracker.adjust(ignore, min_size, decoys)

    def set_name(self, visit_id: str, name: str | None) -> bool:
        """Name a visit in progress, or make it a stranger's, for good. False if there is no such visit."""
        with self._tracking:
            return self.tracker.set_name(visit_id, name)

    def rename(self, old: str, new: str | None) -> None:
        """No event that is made after this has the old name, even while the gallery still knows it."""
        self._use_current_models()
        with self._tracking:
            self.tracker.rename(old, new)

    def forget(self, name: str) -> None:
        self.rename(name, None)

    def follow_closely(self) -> None:
        """Someone is looking at the live picture, so for a few seconds every scene has fresh boxes."""
        self._fresh_until = time.monotonic() + FRESH_SECONDS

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
        config = self._config
        with ExitStack() as stack:
            stack.callback(self.outputs.close)
            self.outputs.open(config, self.source.live, self._store, self._gallery, self._extra)
            if (pin := config.trigger.pir_pin) is not None:
                self._pir = stack.enter_context(closing(Pir(pin, config.trigger.pir_hold)))
            self._notifier.send(f"READY=1\nSTATUS=Watching {self._name}")
            log.info("watching %s with %s and %s", self._name, self._detector, self._gallery or "no gallery")
            reason = "error"
            try:
                if self.source.live:
                    reader = LiveReader(
                        self.source,
                        config.source.timeout,
                        config.source.max_fps,
                        name=self._name,
                        may_exit=not config.cameras or "NOTIFY_SOCKET" in os.environ,
                        budget=self.budget,
                    )
                    self._follow(stack.enter_context(closing(reader)))
                else:
                    self._play()
                reason = "stopped" if self.stop.is_set() else "end"
            finally:
                self._notifier.send("STOPPING=1")
                self._use_current_models()
                self._emit(lambda: self.tracker.close(reason))

    def _play(self) -> None:
        self.status.source_up = True
        with closing(self.source.frames()) as frames:
            for frame in frames:
                if not self._keep_going():
                    break
                self._take(self.budget.fit(frame))

    def _follow(self, reader: LiveReader) -> None:
        status, tracker, label = self.status, self.tracker, self.source.label
        lost_at: float | None = None
        while self._keep_going():
            item, now = reader.next(0.2), time.monotonic()
            status.behind, status.skipped_frames = reader.behind, reader.skipped
            if isinstance(item, Lost) and item.reason != status.problems.get("source"):
                status.report("source", item.reason)
                self._announce(f"Lost {self._name}: {item.reason}; trying again")
            if isinstance(item, Frame):
                if lost_at is not None:
                    status.report("source", None)
                    self._announce(f"Watching {self._name}")
                    outage, lost_at = round(now - lost_at, 1), None
                    self._emit(partial(tracker.source_restored, source=label, outage=outage))
                status.source_up = True
                self._take(item)
            elif lost_at is not None:
                self._emit(partial(tracker.expire, now, "source_lost"))
            elif isinstance(item, Lost):
                lost_at, status.source_up = now, False
                status.arrivals.clear()
                self._emit(partial(tracker.source_lost, now, source=label, reason=item.reason))

    def _keep_going(self) -> bool:
        self.status.beat = time.monotonic()
        self._notifier.alive()
        self._detector.poll()
        if self._gallery:
            self._gallery.poll()
        self._use_current_models()
        return not self.stop.is_set()

    def _use_current_models(self) -> None:
        status, tracker = self.status, self.tracker
        with self._tracking:
            tracker.detector = self._detector.current
            status.model = tracker.detector.digest
            status.report("model", self._detector.problem)
            if self._gallery:
                tracker.gallery = self._gallery.current
                self._comparer.share(tracker.gallery)
                status.gallery = tracker.gallery.digest if tracker.gallery else None
                status.report("gallery", self._gallery.problem)

    def _take(self, frame: Frame) -> None:
        if not self._pace.admits(frame.clock):
            return
        status, tracker, source = self.status, self.tracker, self._config.source
        began = time.monotonic()
        if (shortage := self.budget.shortage) != status.problems.get("memory"):
            status.report("memory", shortage)
            log.warning("%s: %s", self._name, shortage or "its frames fit in memory now")
        frame = frame.rotated(-source.rotate // 90, source.hflip, source.vflip)
        with self._tracking:
            if awake := self._pir is None or self._pir.awake(frame.clock) or tracker.busy:
                events = tracker.step(frame, fresh=began < self._fresh_until, live=self.source.live)
            else:
                events = []
                tracker.wake()
            scene = tracker.scene(frame)
        if awake:
            self._rotation.observe(scene, tracker.detector)
        if status.hint != self._rotation.hint:
            status.hint = self._rotation.hint
            log.warning("%s: %s", self._name, status.hint or "faces appear upright after all")
        status.frames += 1
        status.scans = tracker.scans
        status.arrivals.append(frame.clock)
        status.busy_seconds += time.monotonic() - began
        self.outputs.observe(scene)
        self._publish(events)

    def _emit(self, action: Callable[[], list[Event]]) -> None:
        with self._tracking:
            events = action()
        self._publish(events)

    def _publish(self, events: Iterable[Event]) -> None:
        for event in events:
            event.camera, event.url = self._config.camera, event.id and self._config.visit_url(event.id)
            self.status.events[event.kind] += 1
            self.status.present = event.count
            self.outputs.publish(event)

    def _announce(self, message: str) -> None:
        log.warning("%s", message)
        self._notifier.send(f"STATUS={message}")
