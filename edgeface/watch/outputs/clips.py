"""A clip of each visit, from shortly before its start to its end.

Visits that overlap share one encoder, whose packets go into each one's own file.
"""

import math
import time
from collections import deque
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, timedelta
from functools import partial

import av

from edgeface.errors import EdgefaceError
from edgeface.images.frame import Frame
from edgeface.images.resizing import reduced
from edgeface.storage import Store
from edgeface.tracking.events import Event
from edgeface.tracking.scene import Scene
from edgeface.watch.budget import AMPLE, Budget
from edgeface.watch.config import StorageConfig
from edgeface.watch.outputs.base import Output, OutputError
from edgeface.watch.outputs.encoder import FPS, KEYFRAME_EVERY, Encoder, Mp4Writer, Packet, index
from edgeface.watch.pace import Pace

PRE_ROLL_SHARE = 0.75  # of the bytes that may wait. One that would need more gets fewer frames a second
LONGEST_WAIT = 3.0  # seconds for which an early frame waits for the encoder
SYNC_EVERY = 2.0  # seconds; with the fragment being written, this is what a power cut can take
TOGETHER = 1.0  # visits that start within so many seconds share a clip


@dataclass(eq=False)
class _Clip:
    """The frame loop sets what it should hold, and the output's thread writes it."""

    opening: Event
    opened: float  # the frames' clock when its first visit was reported
    end: float  # its greatest length, until its last visit ends
    owners: frozenset[str]  # the visits that have it as their clip
    bystanders: frozenset[str] = frozenset()  # others that were in progress during its pre-roll


class _Recording:
    """A clip's file while it grows."""

    def __init__(self, store: Store, clip: _Clip, first: Packet, tags: dict[str, str]) -> None:
        opening = clip.opening
        assert opening.id
        self._clip, self._owners, self._synced_at, self._is_on_disk = clip, {opening.id}, clip.opened, False
        self._file = store.begin_clip(opening.camera, opening.time, opening.id, opening.track)
        with ExitStack() as stack:
            stack.callback(self._file.discard)
            self._file.add_bystanders(clip.bystanders)
            self._writer = Mp4Writer(self._file.path, first, tags)
            stack.pop_all()

    def add(self, packet: Packet) -> None:
        self._add_owners()
        if self._file.cancelled:
            return
        self._writer.add(packet)
        if packet.clock - self._synced_at >= SYNC_EVERY:
            self._file.sync()
            self._synced_at, self._is_on_disk = packet.clock, True

    def finish(self) -> None:
        self._add_owners()
        self._writer.finish()
        # Without room for the copy, or if it does not play, the fragments will do.
        with suppress(OSError, av.FFmpegError, OutputError), self._file.rewrite() as copy:
            if not index(self._file.path, copy):
                raise OutputError("the indexed copy does not play")
        self._file.finish()

    def salvage(self) -> None:
        """After a failure, keep the part that reached the disk."""
        self._writer.abandon()
        with suppress(EdgefaceError, OSError):
            self._file.finish() if self._is_on_disk else self._file.discard()

    def _add_owners(self) -> None:
        for visit in self._clip.owners - self._owners:
            self._file.add_visit(visit)
            self._owners.add(visit)


@dataclass(eq=False)
class _Run:
    """An unbroken stretch of encoding. The frame loop adds clips; the output's thread does all else."""

    start: float
    clips: list[_Clip] = field(default_factory=list)  # until they are finished
    encoder: Encoder | None = None
    recent: deque[Packet] = field(default_factory=deque)  # the pre-roll of a visit that starts now
    recordings: dict[_Clip, _Recording] = field(default_factory=dict)


class Clips(Output):
    """The seconds before a `leave`, in which the person is already gone, are the clip's post-roll.

    Every job brings all clips up to its time, so a full queue that drops one loses only a frame.
    """

    name = "clips"
    capacity = 2  # a file waits for the encoder, and would only fill a long queue
    local = writes_files = True

    def __init__(
        self,
        store: Store,
        config: StorageConfig,
        live: bool,
        camera_name: str,
        budget: Budget | None = None,
    ) -> None:
        super().__init__()
        self._store, self._config, self._live = store, config, live
        self._camera_name, self._budget = camera_name, budget or Budget()
        self._seen: dict[str, float] = {}  # by visit, the clock of its latest frame
        self._side = AMPLE.clip_side
        self._pace = Pace(FPS)
        self._pre_roll: deque[Frame] = deque()
        self._latest: Frame | None = None
        self._visits: dict[str, _Clip] = {}  # those in progress, by id
        self._run: _Run | None = None
        self._writing: _Run | None = None  # the run that the output's thread has reached

    def observe(self, scene: Scene) -> None:
        # The frames of a burst come ahead of their time, and quicker than they can be encoded.
        self.patience = min(scene.frame.clock - time.monotonic(), LONGEST_WAIT)
        if not self._pace.admits(scene.frame.clock):
            return
        allowance = self._budget.allowance
        if not allowance.clip_side:
            return
        frame = reduced(scene.frame, max(scene.frame.grey.shape) // allowance.clip_side)
        self._side = allowance.clip_side
        recently = frame.clock - self._config.pre_roll - KEYFRAME_EVERY
        self._seen = {visit: clock for visit, clock in self._seen.items() if clock >= recently}
        self._seen |= {visitor.id: frame.clock for visitor in scene.visits if not visitor.missing}
        size = sum(plane.size for plane in (frame.grey, *(frame.chroma or ())))
        room = max(2, allowance.clip_bytes // size)
        if self._live:
            self.capacity = room
        if self._run and self._recording_on:
            self.submit(partial(self._advance, self._run, frame.clock, frame))
        self._latest, kept = frame, self._pre_roll
        if not kept or frame.clock - kept[-1].clock >= self._config.pre_roll / (PRE_ROLL_SHARE * room):
            kept.append(frame)
        while len(kept) > 1 and frame.clock - kept[0].clock > self._config.pre_roll:
            kept.popleft()

    def publish(self, event: Event) -> None:
        if event.id is None or event.portrait is None:
            return
        if event.id not in self._visits and not self._budget.allowance.clip_side:
            return
        self._latest = self._latest or event.portrait.frame
        now, clip = self._latest.clock, self._visits.get(event.id)
        # A face that appears in a movement continues its clip, unless little of that clip is left.
        if clip and event.kind == "enter" and clip.end - now < self._config.max_clip_seconds / 2:
            self._leave(event.id, now)
            clip = None
        if clip is None and event.kind in ("enter", "motion"):
            clip = self._begin(event, self._latest)
        if clip is None:
            return
        clip.owners |= {event.id}
        if event.kind in ("leave", "motion_end"):
            self._leave(event.id, now)

    def handle(self, event: Event) -> None:
        """`publish` has done all that an event needs."""

    def release(self) -> None:
        if self._writing:
            self._advance(self._writing, math.inf)

    @property
    def _recording_on(self) -> bool:
        """Whether a clip wants the frame after the latest."""
        return any(self._latest and clip.end > self._latest.clock for clip in self._visits.values())

    def _begin(self, event: Event, latest: Frame) -> _Clip:
        assert event.id
        now, frames = latest.clock, []
        for clip in self._visits.values():
            if now - clip.opened <= TOGETHER and now < clip.end:
                self._visits[event.id] = clip
                return clip
        if self._run is None or not self._recording_on:
            frames = [*(frame for frame in self._pre_roll if frame is not latest), latest]
            self._run = _Run(frames[0].clock)
        start = max(now - self._config.pre_roll, self._run.start)
        end = max(now, start + self._config.max_clip_seconds)
        clip = _Clip(replace(event, portrait=None), now, end, frozenset([event.id]), frozenset(self._seen))
        self._visits[event.id] = clip
        self._run.clips.append(clip)
        for frame in frames:
            self.submit(partial(self._advance, self._run, frame.clock, frame))
        return clip

    def _leave(self, visit: str, now: float) -> None:
        assert self._run
        clip = self._visits.pop(visit)
        if clip not in self._visits.values():
            clip.end = min(clip.end, now)
            self.submit(partial(self._advance, self._run, now))

    # The rest runs in the output's thread.

    def _advance(self, run: _Run, now: float, frame: Frame | None = None) -> None:
        if run is not self._writing:
            self.release()
            self._writing = run
        if not run.clips:
            return
        packets = []
        if frame is not None:
            run.encoder = run.encoder or Encoder(frame, self._side)
            run.recent += (packets := run.encoder.encode(frame))
            while run.recent and run.recent[0].clock < now - self._config.pre_roll - 2 * KEYFRAME_EVERY:
                run.recent.popleft()
        for clip in run.clips.copy():
            try:
                self._write(run, clip, packets, now)
            except Exception as error:  # a full disk, say; the other clips may still fit
                self.failed(getattr(error, "strerror", None) or str(error))
                run.clips.remove(clip)
                if recording := run.recordings.pop(clip, None):
                    recording.salvage()
        if not run.clips:
            run.encoder, run.recent = None, deque()

    def _write(self, run: _Run, clip: _Clip, packets: list[Packet], now: float) -> None:
        if now < clip.opened:
            return
        if clip not in run.recordings and (packets := self._pre_roll_of(clip, run)):
            began = clip.opening.time - timedelta(seconds=clip.opened - packets[0].clock)
            tags = {
                "creation_time": f"{began.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
                "title": f"{self._camera_name}, {began:%Y-%m-%d %H:%M:%S %z}",
            }
            run.recordings[clip] = _Recording(self._store, clip, packets[0], tags)
        if recording := run.recordings.get(clip):
            for packet in packets:
                recording.add(packet)
        if now >= clip.end:
            if recording:
                recording.finish()
            run.clips.remove(clip)
            run.recordings.pop(clip, None)
            self.succeeded()

    def _pre_roll_of(self, clip: _Clip, run: _Run) -> list[Packet]:
        """From the keyframe nearest to the wanted start, of those well before the visit."""
        pre_roll, packets = self._config.pre_roll, list(run.recent)
        limit = clip.opened - pre_roll + min(pre_roll, KEYFRAME_EVERY) / 2
        keyframes = [at for at, packet in enumerate(packets) if packet.keyframe]
        early = [at for at in keyframes if packets[at].clock <= limit]
        return packets[(early[-1:] or keyframes or [len(packets)])[0] :]
