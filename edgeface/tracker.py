"""Frames in; tracked faces and events out."""

import math
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from edgeface.common.files import StrPath
from edgeface.common.settings import from_mapping
from edgeface.comparison import Comparer, pooled
from edgeface.detector import Detector
from edgeface.errors import SettingError
from edgeface.face import Face, Match
from edgeface.gallery import Gallery
from edgeface.images import ImageSource, load_picture
from edgeface.images.frame import Frame
from edgeface.images.layouts import unpack
from edgeface.images.pixels import to_8_bits
from edgeface.tracking import decoys
from edgeface.tracking.association import Associator
from edgeface.tracking.attention import Attention
from edgeface.tracking.events import Event
from edgeface.tracking.evidence import ScoreLevels
from edgeface.tracking.geometry import Rect
from edgeface.tracking.identity import Reidentifier
from edgeface.tracking.movement import Movement, MovementTracker
from edgeface.tracking.scanner import Scan, Scanner
from edgeface.tracking.scene import Scene, Visitor
from edgeface.tracking.settings import DetectionConfig, EventKind, EventsConfig, TriggerConfig, Zone
from edgeface.tracking.smoothing import Smoother
from edgeface.tracking.tracks import State, Track, Visit, new_id

LOOK_EVERY = 0.24  # seconds: a longer gap between frames is made up for with more looks at each
MOST_LOOKS_AT_ONCE = 8
SEEK_SECONDS = 0.5  # for which a face that has just gone is looked for on every frame
DRIFT = 0.4  # face heights by which a followed face may leave the place of its last detection
_LAYOUT_BY_CHANNELS: dict[tuple[int, ...], str] = {(): "GREY", (3,): "RGB", (4,): "RGBX"}


class Tracker:
    """Follows the faces in one camera's frames, and reports each visit. Use it from one thread at a time.

    Args:
        model, min_size, max_size, threshold, threads, gallery: as for `Detector`. `model` may also be a
            `Detector` to share, which has its own threshold and threads.
        ignore: zones in which no face counts, each as x, y, width and height in shares of the frame.
        motion_gate, motion_threshold: as in the `[trigger]` table of `edgeface watch`.
        comparer: the face embedding network, for several trackers to share.
        events: any key of the `[events]` table, such as `leave_after` or `facing_seconds`.
    """

    def __init__(
        self,
        model: StrPath | bytes | Detector | None = None,
        min_size: float | None = None,
        max_size: float | None = None,
        threshold: float | None = None,
        threads: int = 1,
        gallery: StrPath | Gallery | None = None,
        *,
        ignore: Sequence[Zone] = (),
        motion_gate: bool = TriggerConfig.motion_gate,
        motion_threshold: float = TriggerConfig.motion_threshold,
        comparer: Comparer | None = None,
        **events: Any,
    ) -> None:
        if not isinstance(model, Detector):
            model = Detector(model, min_size, max_size, threshold, threads)
        elif threshold is not None:
            raise SettingError("a Detector has its own threshold; give it there")
        detection = {"min_size": min_size, "max_size": max_size, "ignore": ignore}
        self._detection = from_mapping(DetectionConfig, detection, "Tracker")
        trigger = {"motion_gate": motion_gate, "motion_threshold": motion_threshold}
        self._trigger = from_mapping(TriggerConfig, trigger, "Tracker")
        self._config = from_mapping(EventsConfig, events, "Tracker")
        self.scans = 0  # frames that were searched
        self.expects_gallery = False  # whether to give `identified` even while there is none
        self._detector = model
        self._reidentifier = Reidentifier(comparer or Comparer(threads))
        self._associator = Associator(
            self._config, ScoreLevels(model.threshold), self._reidentifier, self._is_unwanted
        )
        self._movement = MovementTracker(self._config)
        self._visits: dict[Track, Visit] = {}
        self._numbered = 0
        self._renamed: dict[str, str | None] = {}
        self._decoys: tuple[bytes, ...] = ()
        self._scanner: Scanner | None = None
        self._shape: tuple[int, ...] | None = None
        self._gaps: deque[float] = deque(maxlen=2)  # between the latest frames
        self._now = -math.inf
        self._lead = 0.0
        self._live = self._fresh = self._adjusted = False
        self.gallery = (
            gallery if gallery is None or isinstance(gallery, Gallery) else Gallery(gallery, threads)
        )

    def update(
        self, frame: ImageSource, seconds: float | None = None, *, layout: str | None = None
    ) -> tuple[list[Face], list[Event]]:
        """The faces in this frame, in the order in which they came, and what has happened.

        `frame` and `layout` are as for `Detector.detect`, and the array may be reused once this returns.
        `seconds` is the frame's time, from any start; leave it out for a live camera.
        """
        array: Any = frame
        if layout is None:
            array = to_8_bits(frame) if isinstance(frame, np.ndarray) else np.asarray(load_picture(frame))
            layout = _LAYOUT_BY_CHANNELS[array.shape[2:]]
        borrowed = Frame.viewing(unpack(array, layout), self._clock_of(seconds))
        events = self.step(borrowed, fresh=True, live=seconds is None)
        if self.busy or events:
            self._keep_pictures(borrowed, events)
        height, width = borrowed.grey.shape
        faces = [
            self._reported(track, visit.smoother.face, Rect(0, 0, width, height))
            for track, visit in self._visits.items()
            if visit.smoother
        ]
        return faces, events

    def close(self, reason: str = "end") -> list[Event]:
        """End every visit, and return their last events. The tracker can then start on another video."""
        events = [event for track in list(self._visits) for event in self._leave(track, reason)]
        events += self._end_movement(math.inf, reason)
        self._associator.tracks.clear()
        self._movement = MovementTracker(self._config)
        self._scanner, self._shape, self._now = None, None, -math.inf
        return events

    @property
    def detector(self) -> Detector:
        """Another one may be set between frames. Visits go on."""
        return self._detector

    @detector.setter
    def detector(self, detector: Detector) -> None:
        if detector is not self._detector:
            self._detector, self._scanner = detector, None
            self._associator.levels = ScoreLevels(detector.threshold)

    @property
    def gallery(self) -> Gallery | None:
        """Another one may be set between frames. Visitors whom it does not know lose their names."""
        return self._reidentifier.gallery

    @gallery.setter
    def gallery(self, gallery: Gallery | None) -> None:
        if gallery is self.gallery:
            return
        self._reidentifier.gallery, names = gallery, gallery.names if gallery else ()
        self._renamed = {old: new for old, new in self._renamed.items() if old in names}
        for track in self._associator.tracks:
            track.naming.start_over({self._renamed.get(name, name) for name in names}, self._now)

    # What follows is for `edgeface watch`, whose sources give frames with a clock.

    @property
    def busy(self) -> bool:
        """Whether anyone is, or may be, in view."""
        return bool(self._associator.tracks or self._movement.current)

    @property
    def moving(self) -> bool:
        return self._scanner is not None and self._scanner.moving

    def step(self, frame: Frame, fresh: bool = False, live: bool = False) -> list[Event]:
        """All times come from the frames' clock, so a file gives the same events on any machine.

        With `fresh`, each face is followed to this very frame. Events alone take far less work.
        """
        self._live, self._fresh = live, fresh
        self._keep_time(frame)
        self._reidentifier.next_frame()
        scanner, associator = self._scanner_for(frame), self._associator
        events = self._drop_the_unwanted(scanner, frame) if self._adjusted else []
        self._adjusted = False
        urgent = self._follow(frame, scanner) | associator.wanted
        if scan := scanner.scan(frame, associator.tracks, self._pending, urgent):
            self.scans += 1
            events += self._take(frame, scan)
            # Where frames are far apart, a face gets the looks that it has no time to wait for.
            for _ in range(min(int(associator.period / LOOK_EVERY), MOST_LOOKS_AT_ONCE)):
                seen = [t for t in associator.tracks if t.position.seen == frame.clock]
                if candidates := [track for track in seen if track.state is State.CANDIDATE]:
                    events += self._take(frame, scanner.look_again(frame, candidates))
        for track, visit in self._visits.items():
            if fresh:
                _resume_following(track, visit, frame)
            events += self._identified(track) + self._facing(track, visit)
        if self._config.motion and (movement := self._movement.update(frame, associator.tracks)):
            events.append(self._about_movement(movement, "motion"))
        return events + self._expire("gone") if self.busy else events

    def scene(self, frame: Frame) -> Scene:
        """After `step` on the same frame."""
        height, width = frame.grey.shape
        visitors = []
        for track, visit in self._visits.items():
            position, smoother = track.position, visit.smoother
            face, seen = (smoother.face, self._now) if smoother else (position.face, position.seen)
            face = self._reported(track, face, Rect(0, 0, width, height))
            visitors.append(Visitor(visit.id, visit.number, face, face.name, seen, track.state is State.LOST))
        movement = self._movement.current
        announced = movement.id if movement and movement.announced else None
        return Scene(frame, tuple(visitors), self.moving, self._fresh, announced)

    def adjust(self, ignore: Sequence[Zone], min_size: float | None, decoys: Sequence[bytes] = ()) -> None:
        """For the next frame, which ends the visits that it rules out. A decoy is from `Portrait.decoy`."""
        self._detection = replace(self._detection, ignore=tuple(ignore), min_size=min_size)
        self._decoys, self._scanner, self._adjusted = tuple(decoys), None, True

    def set_name(self, visit_id: str, name: str | None) -> bool:
        """Name a visit in progress, or make it a stranger's, for good. False if there is no such visit."""
        tracks = [track for track, visit in self._visits.items() if visit.id == visit_id]
        for track in tracks:
            track.naming.pin(name)
        return bool(tracks)

    def rename(self, old: str, new: str | None) -> None:
        """Change a name, or with None forget it, in every visit and for as long as the gallery has it."""
        names = self.gallery.names if self.gallery else ()
        meanings = {name: self._renamed.get(name, name) for name in names}
        self._renamed |= {name: new for name, meaning in meanings.items() if meaning == old}
        for track in self._associator.tracks:
            track.naming.rename(old, new)

    def wake(self) -> None:
        """Scan the next frame whole, after a time without frames."""
        self._scanner = None

    def source_lost(self, now: float, **details: Any) -> list[Event]:
        self._lead = max(0.0, self._now - now)  # after a burst, the frames' clock is ahead
        self._now, self._live = now + self._lead, True
        self._associator.lose_all(self._now)
        self.wake()
        return [self._event("source_lost", details=details)]

    def source_restored(self, **details: Any) -> list[Event]:
        return [self._event("source_restored", details=details)]

    def expire(self, now: float, reason: str) -> list[Event]:
        """End the visits of those who have been missing for long enough, while there are no frames."""
        self._now = now + self._lead
        return self._expire(reason)

    def _clock_of(self, seconds: float | None) -> float:
        if self._shape and self._live != (seconds is None):
            raise SettingError("give seconds with every frame or with none; close() starts afresh")
        if seconds is None:
            return time.monotonic()
        if not (isinstance(seconds, float | Real) and math.isfinite(seconds)):
            raise SettingError(f"seconds must be a number, not {seconds!r}")
        if seconds < self._now:
            raise SettingError(f"seconds went back from {self._now:g} to {seconds:g}; close() starts afresh")
        return float(seconds)

    def _keep_pictures(self, borrowed: Frame, events: list[Event]) -> None:
        """Copy the caller's frame, if it has become someone's best picture."""
        holders: list[Track | Movement] = [*self._associator.tracks, *filter(None, [self._movement.current])]
        holders = [holder for holder in holders if holder.best.frame is borrowed]
        events = [event for event in events if event.portrait and event.portrait.frame is borrowed]
        if holders or events:
            copy = borrowed.copy()
            for holder in holders:
                holder.best = replace(holder.best, frame=copy)
            for event in events:
                event.portrait = event.portrait and replace(event.portrait, frame=copy)

    def _keep_time(self, frame: Frame) -> None:
        if self._shape is not None:
            self._gaps.append(frame.clock - self._now)
            self._associator.period = max(0.0, min(self._gaps))  # one long gap is only a hiccup
        self._now = frame.clock

    def _scanner_for(self, frame: Frame) -> Scanner:
        before, self._shape = self._shape, frame.grey.shape
        if before and before != self._shape:
            down, across = np.divide(self._shape, before).tolist()
            for track in self._associator.tracks:
                track.position.rescale(across, down)
            self._scanner = None
        if self._scanner is None:
            self._scanner = Scanner(self._detector, self._detection, self._trigger, frame)
            for visit in self._visits.values():
                visit.smoother = None
            if self._config.motion:
                self._movement.restart(frame, self._trigger.motion_threshold, self._scanner.ignored)
        return self._scanner

    def _is_unwanted(self, frame: Frame, face: Face) -> bool:
        too_small = face.box[3] < (self._detection.min_size or 0)
        return too_small or any(decoys.shows(decoy, frame, face) for decoy in self._decoys)

    def _drop_the_unwanted(self, scanner: Scanner, frame: Frame) -> list[Event]:
        """What has just been ruled out would otherwise stay present, for as long as it looks the same."""
        faces = {track: track.position.face for track in self._visits}
        unwanted = [t for t, face in faces.items() if scanner.ignores(face) or self._is_unwanted(frame, face)]
        return [event for track in unwanted for event in self._leave(track, "gone")]

    def _follow(self, frame: Frame, scanner: Scanner) -> set[Track]:
        """Move each smoother to this frame. Returns the tracks for which that was not enough."""
        urgent, now = set(), frame.clock
        for track, visit in self._visits.items():
            if not self._fresh:
                visit.smoother = None
            elif visit.smoother and visit.smoother.update(frame, scanner.look_at):
                if track.position.distance(visit.smoother.face, now) > DRIFT:
                    urgent.add(track)
            else:
                if visit.smoother or not track.misses or now - track.position.seen < SEEK_SECONDS:
                    urgent.add(track)
                visit.smoother = None
            track.aligned_to = visit.smoother.face if visit.smoother else None
        return urgent

    def _take(self, frame: Frame, scan: Scan) -> list[Event]:
        replaced, entered = self._associator.update(frame, scan.faces, scan.looked_for)
        events = [event for track in replaced for event in self._leave(track, "gone")]
        for track in entered:
            self._numbered += 1
            movement = self._movement.hand_over(track.position.rect)
            visit_id, began = (movement.id, movement.began) if movement else (new_id(), track.began)
            self._visits[track] = Visit(self._numbered, visit_id, began, Attention(track.began))
            events.append(self._about(track, "enter"))
        return events

    def _expire(self, reason: str) -> list[Event]:
        deadline = self._now - self._config.leave_after
        overdue = [track for track in self._visits if track.lost_at <= deadline]
        events = [event for track in overdue for event in self._leave(track, reason)]
        return events + self._end_movement(deadline, reason)

    def _pending(self, track: Track) -> bool:
        """Whether a name or `facing` is still to come, for which the face must be watched closely."""
        if (visit := self._visits.get(track)) is None:
            return True  # a reflection, whose place a caller may take
        unnamed = self.gallery is not None and track.naming.wants_views(self._now)
        return unnamed or (self._config.facing_seconds is not None and not visit.attention.announced)

    def _identified(self, track: Track, leaving: bool = False) -> list[Event]:
        naming = track.naming
        if not (self.gallery or self.expects_gallery or naming.pinned) or (naming.name and naming.announced):
            return []
        taken = {other.naming.name for other in self._visits if not other.misses}
        news = naming.decide(
            self.gallery, math.inf if leaving else self._now, track.began, taken, self._renamed
        )
        return [self._about(track, "identified")] if news else []

    def _facing(self, track: Track, visit: Visit) -> list[Event]:
        attention, needed = visit.attention, self._config.facing_seconds
        detected = None if track.misses > 1 or track.state is State.LOST else track.position.face
        attention.update(
            visit.smoother.face if visit.smoother else detected, self._now, self._config.facing_degrees
        )
        if needed is None or attention.announced or attention.since is None:
            return []
        attention.announced = self._now - attention.since >= needed
        return [self._about(track, "facing")] if attention.announced else []

    def _leave(self, track: Track, reason: str) -> list[Event]:
        events, visit = self._identified(track, leaving=True), self._visits[track]
        duration = max(0.0, min(self._now, track.lost_at) - visit.began)
        facing = min(visit.attention.seconds, duration)
        leave = self._about(
            track, "leave", duration=round(duration, 3), facing_seconds=round(facing, 3), reason=reason
        )
        leave.count -= 1
        del self._visits[track]
        self._associator.remove(track)
        return [*events, leave]

    def _end_movement(self, seen_by: float, reason: str) -> list[Event]:
        if (movement := self._movement.end(seen_by)) is None:
            return []
        duration = round(movement.moved - movement.began, 3)
        return [self._about_movement(movement, "motion_end", duration=duration, reason=reason)]

    def _reported(self, track: Track, face: Face, frame: Rect) -> Face:
        visit, name, score = self._visits[track], track.naming.name, track.naming.match
        return Face(
            (Rect.of(face.box) & frame).box,
            face.score,
            face.yaw,
            name,
            Match(name, score) if name and score else None,
            face.landmarks,
            face.pitch,
            face.roll,
            visit.number,
            visit.attention.facing,
        )

    def _about(self, track: Track, kind: EventKind, **more: Any) -> Event:
        face, visit, views = track.position.face.as_dict(), self._visits[track], track.identity.bank.views
        details = {key: face[key] for key in ("box", "score", "yaw", "pitch", "roll", "direction")}
        details |= {"name": track.naming.name, "match": track.naming.match, **more}
        embedding = pooled(views) if views else None
        return self._event(
            kind, id=visit.id, track=visit.number, details=details, portrait=track.best, embedding=embedding
        )

    def _about_movement(self, movement: Movement, kind: EventKind, **more: Any) -> Event:
        return self._event(kind, id=movement.id, details={"name": None, **more}, portrait=movement.best)

    def _event(self, kind: EventKind, **fields: Any) -> Event:
        position, gallery = None if self._live else self._now, self.gallery.digest if self.gallery else None
        return Event(
            kind, len(self._visits), position=position, model=self._detector.digest, gallery=gallery, **fields
        )


def _resume_following(track: Track, visit: Visit, frame: Frame) -> None:
    """The detector's word on who is where overrules the smoother's."""
    position = track.position
    if track.state is State.LOST:
        visit.smoother = None
    elif position.seen == frame.clock:
        if visit.smoother and visit.smoother.is_on(position.face):
            visit.smoother.take(frame, position.face)
        else:
            visit.smoother = Smoother(frame, position.face, position.velocity)
