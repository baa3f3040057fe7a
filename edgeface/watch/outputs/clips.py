"""A clip from shortly before someone enters until everyone has left."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import av

from edgeface.images.frame import Frame
from edgeface.tracking.events import Event
from edgeface.tracking.scene import Scene
from edgeface.watch.config import StorageConfig
from edgeface.watch.outputs.base import Output
from edgeface.watch.outputs.encoder import FPS, Encoder, index
from edgeface.watch.outputs.store import Store, make_label, sync
from edgeface.watch.pace import Pace

PRE_ROLL_PIXELS = 32_000_000  # 48 MB of YUV: 10 s at 640x480, 1.5 s at 1920x1080
LONGEST_WAIT = 3.0  # seconds for which an early frame waits for the encoder
SYNC_EVERY = 2.0  # seconds; with the fragment being written, this is what a power cut can take


class _Recording:
    """A clip's file while it grows. It has a name of the store's from the start, so a crash leaves a clip."""

    def __init__(self, store: Store, opening: Event, label: str, first: Frame) -> None:
        self._store, self._time = store, opening.time
        self._synced_at, self._size = first.clock, 0
        store.make_room(first.grey.size // 2)
        with ExitStack() as stack:
            self._path = stack.enter_context(store.draft("clips", self._time, label))
            self._encoder = Encoder(self._path, first)
            stack.callback(self._encoder.abandon)
            self._cleanup = stack.pop_all()

    def add(self, frame: Frame) -> None:
        self._encoder.add(frame)
        if frame.clock - self._synced_at >= SYNC_EVERY:
            sync(self._path)
            if not self._size:
                sync(self._path.parent)
            before, self._size, self._synced_at = self._size, self._path.stat().st_size, frame.clock
            self._store.make_room(2 * (self._size - before))

    def finish(self, label: str) -> Path:
        self._encoder.finish()
        # Without room for the copy, or if it does not play, the fragments will do.
        with suppress(OSError, av.FFmpegError), self._store.draft("clips", self._time) as copy:
            if index(self._path, copy):
                return self._store.keep(copy, self._time, label, replacing=self._path)
        return self._store.keep(self._path, self._time, label)

    def salvage(self, label: str) -> Path | None:
        """After a failure, keep the part that reached the disk."""
        self._encoder.abandon()
        with suppress(Exception):
            return self._store.keep(self._path, self._time, label) if self._size else None
        return None

    def close(self) -> None:
        self._cleanup.close()


@dataclass
class _Clip:
    opening: Event
    start: float
    people: dict[int, tuple[str | None, str | None]] = field(default_factory=dict)  # id and name, by number
    full: bool = False  # it has reached its greatest length, and only waits for its visits to end
    saved: Future[Path | None] = field(default_factory=Future)


class Clips(Output):
    """The seconds before a `leave`, in which the person is already gone, are the clip's post-roll."""

    name = "clips"
    local = True

    def __init__(
        self, store: Store, config: StorageConfig, live: bool, enrolled: Callable[[str], bool]
    ) -> None:
        super().__init__()
        # A camera runs on while the pre-roll is encoded. A file waits, and would only fill a long queue.
        self.capacity = 3 * FPS if live else 2
        self._store, self._config, self._enrolled = store, config, enrolled
        self._pace = Pace(FPS)
        self._recent: deque[Frame] = deque()
        self._clip: _Clip | None = None
        self._open: tuple[_Clip, _Recording] | None = None  # in the output's thread

    def observe(self, scene: Scene) -> None:
        frame = scene.frame
        # The frames of a burst come ahead of their time, and quicker than they can be encoded.
        self.patience = min(frame.clock - time.monotonic(), LONGEST_WAIT)
        if not self._pace.admits(frame.clock):
            return
        if self._clip is not None and not self._clip.full:
            self.submit(partial(self._encode, self._clip, [frame]))
            self._clip.full = frame.clock - self._clip.start >= self._config.max_clip_seconds
            if self._clip.full:
                self.submit(partial(self._finish, self._clip))
            return
        self._recent.append(frame)
        while len(self._recent) > 1 and (
            frame.clock - self._recent[0].clock > self._config.pre_roll
            or len(self._recent) * frame.grey.size > PRE_ROLL_PIXELS
        ):
            self._recent.popleft()

    def publish(self, event: Event) -> None:
        if event.track is None or event.portrait is None:
            return
        frames = []
        if event.kind == "enter" and (self._clip is None or self._clip.full):
            frames = list(self._recent) or [event.portrait.frame]
            self._recent.clear()
            self._clip = _Clip(replace(event, portrait=None), frames[0].clock)
        if (clip := self._clip) is None:
            return
        clip.people = {**clip.people, event.track: (event.id, event.details["name"])}
        event.clip = clip.saved
        if frames:
            self.submit(partial(self._encode, clip, frames))
        if event.kind == "leave" and not event.count:
            event.files["clip"] = clip.saved
            if not clip.full:
                self.submit(partial(self._finish, clip))
            self._clip = None

    def handle(self, event: Event) -> None:
        """`publish` has done all that an event needs."""

    def release(self) -> None:
        if self._open is not None:
            self._finish(self._open[0])

    def _encode(self, clip: _Clip, frames: list[Frame]) -> None:
        if self._open is not None and self._open[0] is not clip:
            self._finish(self._open[0])  # the job that would have done so was dropped
        if clip.saved.done():
            return
        try:
            if self._open is None:
                self._open = clip, _Recording(self._store, clip.opening, self._label(clip), frames[0])
            for frame in frames:
                self._open[1].add(frame)
        except Exception:
            self._end(clip, None)
            raise

    def _finish(self, clip: _Clip) -> None:
        path = None
        try:
            if self._open is not None and self._open[0] is clip:
                path = self._open[1].finish(self._label(clip))
                self.succeeded()
        finally:
            self._end(clip, path)

    def _end(self, clip: _Clip, path: Path | None) -> None:
        if self._open is not None and self._open[0] is clip:
            recording, self._open = self._open[1], None
            path = path or recording.salvage(self._label(clip))
            recording.close()
        if not clip.saved.done():
            clip.saved.set_result(path)

    def _label(self, clip: _Clip) -> str:
        """Without the name of anyone who was forgotten since they left."""
        visits = [
            (n, id_, name if name and self._enrolled(name) else None)
            for n, (id_, name) in clip.people.items()
        ]
        return make_label(clip.opening.camera, visits)
