"""Frames in, events out."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from edgeface.comparison import Comparer, pooled
from edgeface.detector import Detector
from edgeface.face import Face
from edgeface.images.frame import Frame
from edgeface.tracking import decoys
from edgeface.tracking.association import Tracker
from edgeface.tracking.events import Event
from edgeface.tracking.evidence import Levels
from edgeface.tracking.identity import Examiner
from edgeface.tracking.portrait import Portrait
from edgeface.tracking.scanner import Scan, Scanner
from edgeface.tracking.scene import Scene, Visitor
from edgeface.tracking.settings import DetectionConfig, EventKind, Zone
from edgeface.tracking.tracks import Track, new_id
from edgeface.watch.config import Config
from edgeface.watch.reloading import GalleryFile

MOTION_SECONDS = 0.5  # a lamp that switches, or someone about to be recognised as a face, is over sooner
LOOK_EVERY = 0.24  # seconds: a longer gap between frames is made up for with more looks at each
MOST_LOOKS_AT_ONCE = 8


class Watcher:
    """All its times come from the frames' clock, so a file gives the same events on any machine."""

    def __init__(
        self,
        detector: Detector,
        config: Config,
        live: bool = False,
        gallery: GalleryFile | None = None,
        comparer: Comparer | None = None,
    ) -> None:
        self.scans = 0  # frames on which the detector ran
        self._detector, self._config, self._live = detector, config, live
        self._examiner = Examiner(comparer or Comparer(config.detection.threads))
        self._tracker = Tracker(config.events, Levels(detector.threshold), self._examiner, self._is_decoy)
        self._gallery_file = gallery
        self._decoys: tuple[bytes, ...] = ()
        self._adjustments: deque[tuple[DetectionConfig, tuple[bytes, ...]]] = deque(maxlen=1)
        self._scanner: Scanner | None = None
        self._shape: tuple[int, ...] | None = None
        self._gaps: deque[float] = deque(maxlen=2)  # between the latest frames
        self._now = self._lead = 0.0
        self._still_at = self._quiet_until = -math.inf

    @property
    def visits(self) -> list[Track]:
        return [track for track in self._tracker.tracks if track.number]

    @property
    def busy(self) -> bool:
        """Whether anyone is, or may be, in view."""
        return bool(self._tracker.tracks)

    @property
    def moving(self) -> bool:
        return self._scanner is not None and self._scanner.moving

    def scene(self, frame: Frame) -> Scene:
        visitors = (
            Visitor(t.id, t.number, t.face, t.naming.name, t.seen, t.missing_since is not None)
            for t in self.visits
        )
        return Scene(frame, tuple(visitors), self.moving)

    def adjust(self, ignore: Sequence[Zone], min_size: float | None, decoys: Sequence[bytes] = ()) -> None:
        """From any thread, for the next frame. Each decoy is from `Portrait.decoy`."""
        detection = replace(self._config.detection, ignore=tuple(ignore), min_size=min_size)
        self._adjustments.append((detection, tuple(decoys)))

    def step(self, frame: Frame) -> list[Event]:
        self._keep_time(frame)
        self._follow_the_gallery()
        adjusted = bool(self._adjustments)
        if adjusted:
            detection, self._decoys = self._adjustments.pop()
            self._config, self._scanner = replace(self._config, detection=detection), None
        scanner = self._scanner_for(frame)
        events = self._drop_the_unwanted(scanner, frame) if adjusted else []
        if scan := scanner.scan(frame, self._tracker.tracks, self._pending):
            self.scans += 1
            events += self._take(frame, scan)
            # Where frames are far apart, a face gets the looks that it has no time to wait for.
            for _ in range(min(int(self._tracker.period / LOOK_EVERY), MOST_LOOKS_AT_ONCE)):
                if candidates := [t for t in self._tracker.tracks if not t.number and t.seen == frame.clock]:
                    events += self._take(frame, scanner.look_again(frame, candidates))
        for track in self.visits:
            events += self._identified(track)
            events += self._facing(track)
        return events + self._motion(frame) + self._expire("gone")

    def wake(self) -> None:
        """Scan the next frame whole, after a time without frames."""
        self._scanner = None

    def source_lost(self, now: float, **details: Any) -> Event:
        self._lead = max(0.0, self._now - now)  # after a burst, the frames' clock is ahead
        self._now = now + self._lead
        self._tracker.lose_all(self._now)
        self.wake()
        return self._event("source_lost", len(self.visits), details=details)

    def source_restored(self, **details: Any) -> Event:
        return self._event("source_restored", len(self.visits), details=details)

    def expire(self, now: float, reason: str) -> list[Event]:
        """End the visits of those who have been missing for long enough, while there are no frames."""
        self._now = now + self._lead
        return self._expire(reason)

    def finish(self, reason: str) -> list[Event]:
        """End every visit."""
        return [event for track in self.visits for event in self._leave(track, reason)]

    def _keep_time(self, frame: Frame) -> None:
        if self._shape is not None:
            self._gaps.append(frame.clock - self._now)
            self._tracker.period = max(0.0, min(self._gaps))  # one long gap is only a hiccup
        self._now = frame.clock

    def _scanner_for(self, frame: Frame) -> Scanner:
        before, self._shape = self._shape, frame.grey.shape
        if before not in (None, self._shape):
            down, across = np.divide(self._shape, before).tolist()
            self._tracker.rescale(across, down)
            self._scanner = None
        if self._scanner is None:
            self._scanner, self._still_at = Scanner(self._detector, self._config, frame), frame.clock
        return self._scanner

    def _follow_the_gallery(self) -> None:
        if self._gallery_file is None or self._gallery_file.current is self._examiner.gallery:
            return
        gallery = self._examiner.gallery = self._gallery_file.current
        for track in self._tracker.tracks:
            track.naming.start_over(gallery.names if gallery else ())

    def _is_decoy(self, frame: Frame, face: Face) -> bool:
        return any(decoys.shows(decoy, frame, face) for decoy in self._decoys)

    def _drop_the_unwanted(self, scanner: Scanner, frame: Frame) -> list[Event]:
        """What has just been ruled out would otherwise stay present, for as long as it looks the same."""
        too_small = 0.8 * (self._config.detection.min_size or 0)
        unwanted = [
            track
            for track in self.visits
            if track.size < too_small or scanner.ignores(track.face) or self._is_decoy(frame, track.face)
        ]
        return [event for track in unwanted for event in self._leave(track, "gone")]

    def _take(self, frame: Frame, scan: Scan) -> list[Event]:
        replaced, entered = self._tracker.update(frame, scan.faces, scan.looked_for)
        events = [event for track in replaced for event in self._leave(track, "gone")]
        for event in events:
            event.count -= len(entered)
        before = len(self.visits) - len(entered)
        return events + [self._about(track, "enter", n) for n, track in enumerate(entered, before + 1)]

    def _expire(self, reason: str) -> list[Event]:
        return [event for track in self._tracker.overdue(self._now) for event in self._leave(track, reason)]

    @property
    def _naming(self) -> bool:
        return self._examiner.gallery is not None or self._config.detection.gallery is not None

    def _pending(self, track: Track) -> bool:
        """Whether `identified` or `facing` is still to come, for which the face must be watched closely."""
        unnamed = self._naming and not track.naming.announced
        return unnamed or (self._config.events.facing_seconds is not None and not track.has_faced)

    def _identified(self, track: Track, leaving: bool = False) -> list[Event]:
        taken = {other.naming.name for other in self.visits if not other.misses}
        now = math.inf if leaving else self._now
        if self._naming and track.naming.decide(self._examiner.gallery, now, track.began, taken):
            return [self._about(track, "identified", len(self.visits))]
        return []

    def _facing(self, track: Track) -> list[Event]:
        needed = self._config.events.facing_seconds
        if needed is None or track.has_faced:
            return []
        if (
            track.misses > 1
            or track.missing_since
            or abs(track.face.yaw) > self._config.events.facing_degrees
        ):
            track.facing_since = None
            return []
        if track.facing_since is None:
            track.facing_since = track.seen
        track.has_faced = self._now - track.facing_since >= needed
        return [self._about(track, "facing", len(self.visits))] if track.has_faced else []

    def _motion(self, frame: Frame) -> list[Event]:
        if not self._config.events.motion:
            return []
        if not self.moving or self.visits:
            self._still_at = self._now
        if self._now - self._still_at < MOTION_SECONDS or self._now < self._quiet_until or self.busy:
            return []
        self._still_at, self._quiet_until = self._now, self._now + self._config.events.motion_cooldown
        return [self._event("motion", len(self.visits), new_id(), portrait=Portrait(frame))]

    def _leave(self, track: Track, reason: str) -> list[Event]:
        self._follow_the_gallery()
        events = self._identified(track, leaving=True)
        self._tracker.tracks.remove(track)
        ended = self._now if track.missing_since is None else track.missing_since
        duration = round(max(0.0, ended - track.began), 3)
        return [*events, self._about(track, "leave", len(self.visits), duration=duration, reason=reason)]

    def _about(self, track: Track, kind: EventKind, count: int, **more: Any) -> Event:
        face = track.face.as_dict()
        details = {key: face[key] for key in ("box", "score", "yaw", "direction")}
        details |= {"name": track.naming.name, "match": track.naming.match, **more}
        signature = pooled(track.known.views) if track.known.views else None
        return self._event(
            kind,
            count,
            track.id,
            track=track.number,
            details=details,
            portrait=track.best,
            signature=signature,
        )

    def _event(self, kind: EventKind, count: int, id: str | None = None, **fields: Any) -> Event:
        position, url = None if self._live else self._now, id and self._config.visit_url(id)
        return Event(kind, count, position=position, id=id, camera=self._config.camera, url=url, **fields)
