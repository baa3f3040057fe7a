"""Following faces from look to look: one track a person, however often the detector loses them.

Place and size propose a face for a track, and its identity may refuse. A refused face starts a candidate like
any new one. That rejoins whichever lost visit it turns out to be, so one bad view splits nothing.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from edgeface.face import Face
from edgeface.images.frame import Frame
from edgeface.tracking.appearance import Thumbnail, resemblance, thumbnail
from edgeface.tracking.evidence import MISS, Levels
from edgeface.tracking.geometry import Rect
from edgeface.tracking.identity import Examiner, Sight
from edgeface.tracking.naming import APART
from edgeface.tracking.portrait import Portrait
from edgeface.tracking.settings import EventsConfig
from edgeface.tracking.tracks import Track

# A head that the detector has lost stays present while it resembles itself: for a time if it is
# merely alike (bowed, tilted, behind a hand), and for good if nothing but the light has changed.
ALIKE, ALIKE_SECONDS = 0.45, 10.0
UNCHANGED = 0.9
OTHER_LIGHT = 1.5  # the gain from which noise and shadows are no sign that anything else has changed
MOST_LOOKS = 5  # times confirm_frames: a candidate that is still undecided then is dropped
CHECK_EVERY = 2.0  # seconds between checks of a head that changes
SMOOTH = 0.7  # a head that resembles its last sighting less than this is checked at once
BETTER_PORTRAIT = 1.15  # by which a picture must improve to be worth its check
RIVALRY = 0.1  # by which a face must fit a neighbour better to be theirs
SECOND_OPINION = 0.5  # seconds for which a face in another's place must stay different


class Changes(NamedTuple):
    replaced: list[Track]  # visits whose place someone else has taken; the caller ends them
    entered: list[Track]


class _Sighting(NamedTuple):
    face: Face
    head: Thumbnail
    view: Sight | None = None  # if it has passed a check


class Tracker:
    def __init__(
        self,
        config: EventsConfig,
        levels: Levels,
        examiner: Examiner,
        unwanted: Callable[[Frame, Face], bool],
    ) -> None:
        self.tracks: list[Track] = []
        self.period = 0.0  # seconds between frames
        self._config, self._levels, self._examiner, self._unwanted = config, levels, examiner, unwanted
        self._numbered = 0

    def update(self, frame: Frame, faces: Sequence[Face], looked_for: Collection[Track]) -> Changes:
        """Take in a scan's faces, best first."""
        pairs, refusing = self._pair(frame, faces, looked_for)
        for track in self.tracks:
            track.disputed |= track in refusing and track not in pairs
            if track in pairs:
                face = pairs[track].face
                self._sight(track, Portrait(frame, face, _others(faces, face)), pairs[track])
            elif track in looked_for or track in refusing:
                self._miss(track, frame, may_stay=not track.disputed)
        taken = [track.rect for track in self.tracks if not track.misses and (track.number or track in pairs)]
        for face in faces:
            rect = Rect.of(face.box)
            free = face.score >= self._levels.doubtful and all(rect.overlap(other) < 0.5 for other in taken)
            if free and not self._unwanted(frame, face):
                portrait, head = Portrait(frame, face, _others(faces, face)), thumbnail(frame, rect)
                self.tracks.append(
                    Track(face, frame.clock, frame.clock, portrait, (head, rect), self._weigh(face))
                )
        changes = self._judge_candidates(frame, faces)
        # A visit that has refused a face waits for the candidates, or one lucky view would let a stranger in.
        if all(track.number for track in self.tracks):
            for track in self.tracks:
                track.disputed = False
        return changes

    def lose_all(self, now: float) -> None:
        """Start every visit's countdown, for when there is no picture to see anyone in."""
        self.tracks = [track for track in self.tracks if track.number]
        for track in self.tracks:
            track.misses += 1
            if track.missing_since is None:
                track.missing_since = now

    def rescale(self, across: float, down: float) -> None:
        """Follow the source to another resolution."""
        for track in self.tracks:
            track.face = replace(track.face, box=track.rect.scaled(across, down).box)
            track.velocity = track.velocity[0] * across, track.velocity[1] * down
            track.last_clear = track.last_clear[0], track.last_clear[1].scaled(across, down)

    def overdue(self, now: float) -> list[Track]:
        deadline = now - self._config.leave_after
        return [t for t in self.tracks if t.missing_since is not None and t.missing_since <= deadline]

    def _weigh(self, face: Face) -> float:
        """On someone's body, a middling score is more likely a sleeve or a hand than a child in front."""
        centre = Rect.of(face.box).centre
        on_a_body = any(
            not track.misses and track.number and track.body.holds(*centre) for track in self.tracks
        )
        return MISS if on_a_body and face.score < self._levels.threshold else self._levels.weigh(face.score)

    def _pair(
        self, frame: Frame, faces: Sequence[Face], looked_for: Collection[Track]
    ) -> tuple[dict[Track, _Sighting], set[Track]]:
        """Each track's sighting, and the tracks that have refused one.

        Nearest first. A faint face must be right where it is expected.
        """
        options = []
        for track in self.tracks:
            for index, face in enumerate(faces):
                distance, growth = track.distance(face, frame.clock), track.growth(face)
                roaming = face.score >= self._levels.doubtful and track in looked_for
                if distance < (1.0 if roaming else 0.5) and growth < 1.7:
                    options.append((distance + math.log(growth) - 0.5 * face.score, index, track))
        pairs: dict[Track, _Sighting] = {}
        used, refusing = set(), set()
        for _, index, track in sorted(options, key=lambda option: option[0]):
            if track in pairs or index in used or track.disputed:
                continue
            face = faces[index]
            head = thumbnail(frame, Rect.of(face.box))
            view = self._examiner.view(frame, face) if self._needs_check(track, frame, face, head) else None
            verdict = view and self._accepts(track, view)
            if verdict is False:
                refusing.add(track)
            else:
                pairs[track] = _Sighting(face, head, view if verdict or not track.known.views else None)
                if view:
                    track.checked, track.checked_head = frame.clock, head
                used.add(index)
        return pairs, refusing

    def _needs_check(self, track: Track, frame: Frame, face: Face, head: Thumbnail) -> bool:
        if not track.number:
            return False
        rect = Rect.of(face.box)
        usable = face.score >= self._levels.doubtful and face.box[3] >= self._examiner.min_size
        if (
            track.misses
            or any(o is not track and o.number and o.head.overlap(rect) > 0.3 for o in self.tracks)
            or (usable and resemblance(track.last_clear[0], head)[0] < SMOOTH)
        ):
            track.in_doubt, track.checked_head = True, None
        if not usable:
            return False
        if track.checked_head is None or (self._examiner.gallery and not track.naming.announced):
            return True
        if not track.in_doubt and Portrait(frame, face).quality > BETTER_PORTRAIT * track.best_tried:
            return True
        due = frame.clock - track.checked >= CHECK_EVERY
        return due and resemblance(track.checked_head, head)[0] < UNCHANGED

    def _accepts(self, track: Track, view: Sight) -> bool | None:
        """None if the view does not tell."""
        margin = self._examiner.margin(track.known, view, unbroken=not track.in_doubt)
        if margin is None:
            return None
        rivals = (o for o in self.tracks if o is not track and o.number and o.head.overlap(track.head))
        return margin >= 0 and all(
            (self._examiner.margin(o.known, view) or 0) <= margin + RIVALRY for o in rivals
        )

    def _sight(self, track: Track, portrait: Portrait, sighting: _Sighting) -> None:
        frame, (face, head, view) = portrait.frame, sighting
        rect, seconds = Rect.of(face.box), frame.clock - track.seen
        if seconds:
            (x, y), (old_x, old_y), (vx, vy) = rect.centre, track.rect.centre, track.velocity
            weight = 1 / (seconds + 0.1)  # boxes jitter, so a step over a short time counts for less
            track.velocity = (0.1 * vx + x - old_x) * weight, (0.1 * vy + y - old_y) * weight
        track.face, track.seen, track.misses, track.missing_since = face, frame.clock, 0, None
        track.looks += 1
        track.evidence += 0 if track.number else self._weigh(face)
        if face.score >= self._levels.doubtful:
            track.last_clear = head, rect
            if view:
                self._learn(track, portrait, view)
            elif not track.known.views and portrait.quality > track.best.quality:
                track.best = portrait

    def _learn(self, track: Track, portrait: Portrait, view: Sight) -> None:
        """Once anything is known of a person's face, only checked frames may stand for them."""
        track.known.add(view)
        if track.known.views == [view] or (view.upright and portrait.quality > track.best.quality):
            track.best = portrait
        track.best_tried = max(track.best_tried, portrait.quality)
        track.checked, track.checked_head, track.in_doubt = portrait.frame.clock, track.last_clear[0], False
        if self._examiner.gallery:
            track.naming.add(view, portrait.frame.clock, self._examiner.gallery)

    def _miss(self, track: Track, frame: Frame, may_stay: bool) -> None:
        track.looks += 1
        track.misses += 1
        if not track.number:
            track.evidence += MISS
            return
        head, place = track.last_clear
        share, gain = resemblance(head, thumbnail(frame, place, margin=4))
        lenient = frame.clock - track.seen < ALIKE_SECONDS or max(gain, 1 / gain) > OTHER_LIGHT
        if may_stay and share >= (ALIKE if lenient else UNCHANGED):
            track.missing_since, track.velocity = None, (0.0, 0.0)
        elif track.missing_since is None:
            # Between frames that are far apart, halfway is the best guess.
            track.missing_since = frame.clock - (self.period / 2 if self.period > 0.25 else 0)

    def _judge_candidates(self, frame: Frame, faces: Sequence[Face]) -> Changes:
        changes, needed = Changes([], []), self._config.confirm_frames
        for track in [track for track in self.tracks if not track.number]:
            if track.evidence >= needed and not track.misses:
                self._settle(track, Portrait(frame, track.face, _others(faces, track.face)), changes)
            elif track.evidence < 0.1 or track.misses >= 4 or track.looks >= MOST_LOOKS * needed:
                self.tracks.remove(track)
        return changes

    def _settle(self, candidate: Track, portrait: Portrait, changes: Changes) -> None:
        """It is a face: that of a lost visit, or a new one."""
        now = portrait.frame.clock
        if self.period < APART and now - candidate.checked < APART:
            return
        if candidate.seen == now and (view := self._examiner.view(portrait.frame, candidate.face)):
            self._learn(candidate, portrait, view)
        lost = [t for t in self.tracks if t.number and t.misses and t not in changes.replaced]
        if len(candidate.known.views) == 1 and candidate.checked == now and any(t.disputed for t in lost):
            return
        if earlier := self._owner(candidate, lost, now):
            self._merge(candidate, earlier, portrait)
            return
        ousted = [t for t in lost if t.distance(candidate.face, now) < 1 and t.growth(candidate.face) < 2.2]
        if ousted and now - candidate.began + self.period < SECOND_OPINION:
            return
        self._numbered += 1
        candidate.number = self._numbered
        changes.replaced.extend(ousted)
        changes.entered.append(candidate)

    def _owner(self, candidate: Track, lost: Sequence[Track], now: float) -> Track | None:
        """The lost visit whose face fits best, or where faces do not tell, the nearest within a walk."""
        options, views = [], candidate.known.views[-2:]
        for track in lost:
            distance = track.distance(candidate.face, now)
            reach = 1.5 if track.missing_since is None else min(1.5 + 2.5 * (now - track.seen), 5.0)
            near = distance < reach and track.growth(candidate.face) < 2.2
            margins = [m for view in views if (m := self._examiner.margin(track.known, view)) is not None]
            margin = sum(margins) / len(margins) if margins else None
            if margin is None and near:
                options.append((0.0, -distance, track))
            elif (
                margin is not None
                and margin >= 0
                and (near or self._examiner.sure(track.known, candidate.known))
            ):
                options.append((margin, -distance, track))
        return max(options, key=lambda option: option[:2])[2] if options else None

    def _merge(self, candidate: Track, visit: Track, portrait: Portrait) -> None:
        """Only the candidate's latest view is known to be the visitor's."""
        self.tracks.remove(candidate)
        visit.face, visit.seen, visit.velocity = candidate.face, candidate.seen, candidate.velocity
        visit.last_clear, visit.misses, visit.missing_since = candidate.last_clear, 0, None
        visit.in_doubt, visit.disputed = True, False
        view = self._examiner.view(portrait.frame, visit.face) if visit.seen == portrait.frame.clock else None
        if view and (self._accepts(visit, view) or not visit.known.views):
            self._learn(visit, portrait, view)


def _others(faces: Sequence[Face], face: Face) -> tuple[Face, ...]:
    rect = Rect.of(face.box)
    return tuple(other for other in faces if Rect.of(other.box).overlap(rect) < 0.5)
