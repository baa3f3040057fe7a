"""Assigning the detector's faces to tracks: one track a person, however often the detector loses them.

Place and size propose a face for a track, and its identity may refuse. A refused face starts a candidate like
any new one. That rejoins whichever lost visit it turns out to be, so one bad view splits nothing.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from edgeface.face import Face
from edgeface.images.frame import Frame
from edgeface.tracking import reflections
from edgeface.tracking.appearance import Thumbnail, resemblance, thumbnail
from edgeface.tracking.evidence import MISS, ScoreLevels
from edgeface.tracking.geometry import Rect
from edgeface.tracking.identity import Observation, Reidentifier
from edgeface.tracking.naming import APART
from edgeface.tracking.portrait import Portrait
from edgeface.tracking.settings import EventsConfig
from edgeface.tracking.tracks import Position, State, Track

# A head that the detector has lost stays present while it resembles itself: for a time if it is
# merely alike (bowed, tilted, behind a hand), and for good if nothing but the light has changed.
ALIKE, ALIKE_SECONDS = 0.45, 10.0
UNCHANGED = 0.9
OTHER_LIGHT = 1.5  # the gain from which noise and shadows are no sign that anything else has changed
MOST_LOOKS = 5  # times confirm_frames: a candidate that is still undecided then is dropped
CHECK_EVERY = 2.0  # seconds between checks of a head that changes
SMOOTH = 0.7  # a head that resembles its last sighting less than this is checked at once,
FOLLOWED = 0.7  # unless it overlaps this much with where alignment from frame to frame has led
BETTER_PORTRAIT = 1.25  # by which a picture must improve to be worth its check
RIVALRY = 0.1  # by which a face must fit a neighbour better to be theirs
SECOND_OPINION = 0.5  # seconds for which a face in another's place must stay different
REFLECTION_CHECK_EVERY = 0.55  # seconds
REFLECTION_DOUBTS = 2  # checks in a row that a reflection must fail to be a person
STRONGER = 1.2  # by which a supposed reflection must outshine its visitor for the two to change roles
TOGETHER = 0.1  # seconds: of two faces that appear within this, neither has a claim to be the visitor
MOST_COMPARED = 3  # visitors, nearest first, of whom a face may be the reflection


class Changes(NamedTuple):
    replaced: list[Track]  # visits whose place someone else has taken; the caller ends them
    entered: list[Track]


class _Match(NamedTuple):
    face: Face
    head: Thumbnail
    view: Observation | None = None  # if it has passed a check


class Associator:
    def __init__(
        self,
        config: EventsConfig,
        levels: ScoreLevels,
        reidentifier: Reidentifier,
        unwanted: Callable[[Frame, Face], bool],
    ) -> None:
        self.tracks: list[Track] = []
        self.period = 0.0  # seconds between frames
        self.levels = levels
        self.wanted: set[Track] = set()  # it can decide something once it has seen these in one frame
        self._config, self._reidentifier, self._unwanted = config, reidentifier, unwanted

    @property
    def visits(self) -> list[Track]:
        return [track for track in self.tracks if track.is_visit]

    def update(self, frame: Frame, faces: Sequence[Face], looked_for: Collection[Track]) -> Changes:
        """Take in a scan's faces, best first."""
        asked, self.wanted = self.wanted, set()
        pairs, refusing = self._pair(frame, faces, looked_for)
        for track in self.tracks:
            track.identity.disputed |= track in refusing and track not in pairs
            if track in pairs:
                self._hit(track, _portrait(frame, pairs[track].face, faces), pairs[track])
            elif track in looked_for or track in refusing:
                self._miss(track, frame)
        taken = [
            track.position.rect
            for track in self.tracks
            if not track.misses and (track.state is not State.CANDIDATE or track in pairs)
        ]
        for face in faces:
            rect = Rect.of(face.box)
            free = face.score >= self.levels.doubtful and all(rect.overlap(other) < 0.5 for other in taken)
            if free and not self._unwanted(frame, face):
                position = Position(face, frame.clock, thumbnail(frame, rect), rect)
                self.tracks.append(
                    Track(position, frame.clock, _portrait(frame, face, faces), self._weigh(face))
                )
        changes = self._judge(frame, faces, asked)
        # A visit that has refused a face waits for the candidates, or one lucky view would let a stranger in.
        if all(track.state is not State.CANDIDATE for track in self.tracks):
            for track in self.tracks:
                track.identity.disputed = False
        return changes

    def remove(self, track: Track) -> None:
        self.tracks.remove(track)

    def lose_all(self, now: float) -> None:
        """Start every visit's countdown, for when there is no picture to see anyone in."""
        self.tracks = self.visits
        for track in self.tracks:
            track.misses += 1
            track.lose(now)

    def _weigh(self, face: Face) -> float:
        """On someone's body, a middling score is more likely a sleeve or a hand than a child in front."""
        centre = Rect.of(face.box).centre
        on_a_body = any(t.state is State.VISIBLE and t.position.body.holds(*centre) for t in self.tracks)
        return MISS if on_a_body and face.score < self.levels.threshold else self.levels.weigh(face.score)

    def _pair(
        self, frame: Frame, faces: Sequence[Face], looked_for: Collection[Track]
    ) -> tuple[dict[Track, _Match], set[Track]]:
        """Each track's face, and the tracks that have refused one.

        Nearest first. A faint face must be right where it is expected.
        """
        options = []
        for track in self.tracks:
            for index, face in enumerate(faces):
                distance, ratio = track.position.distance(face, frame.clock), track.position.size_ratio(face)
                roaming = face.score >= self.levels.doubtful and track in looked_for
                if distance < (1.0 if roaming else 0.5) and ratio < 1.7:
                    options.append((distance + math.log(ratio) - 0.5 * face.score, index, track))
        pairs: dict[Track, _Match] = {}
        used, refusing = set(), set()
        for _, index, track in sorted(options, key=lambda option: option[0]):
            face, identity = faces[index], track.identity
            if track in pairs or index in used or identity.disputed:
                continue
            head = thumbnail(frame, Rect.of(face.box))
            view = (
                self._reidentifier.view(frame, face) if self._needs_check(track, frame, face, head) else None
            )
            verdict = view and self._accepts(track, view)
            if verdict is False:
                refusing.add(track)
            else:
                pairs[track] = _Match(face, head, view if verdict or not identity.bank.views else None)
                if view:
                    identity.checked, identity.checked_head = frame.clock, head
                used.add(index)
        return pairs, refusing

    def _neighbours(self, track: Track, rect: Rect, overlap: float = 0.0) -> list[Track]:
        return [o for o in self.visits if o is not track and o.position.surroundings.overlap(rect) > overlap]

    def _needs_check(self, track: Track, frame: Frame, face: Face, head: Thumbnail) -> bool:
        if not track.is_visit:
            return False
        identity = track.identity
        usable = face.score >= self.levels.doubtful and face.box[3] >= self._reidentifier.min_size
        followed = track.aligned_to and Rect.of(track.aligned_to.box).overlap(Rect.of(face.box)) > FOLLOWED
        if (
            track.misses
            or self._neighbours(track, Rect.of(face.box), 0.3)
            or (usable and not followed and resemblance(track.position.head, head)[0] < SMOOTH)
        ):
            identity.in_doubt, identity.checked_head = True, None
        if not usable:
            return False
        if identity.checked_head is None or (
            self._reidentifier.gallery and track.naming.wants_views(frame.clock)
        ):
            return True
        if not identity.in_doubt and Portrait(frame, face).quality > BETTER_PORTRAIT * identity.best_tried:
            return True
        due = frame.clock - identity.checked >= CHECK_EVERY
        return due and resemblance(identity.checked_head, head)[0] < UNCHANGED

    def _accepts(self, track: Track, view: Observation) -> bool | None:
        """None if the view does not tell."""
        margin = self._reidentifier.margin(track.identity.bank, view, unbroken=not track.identity.in_doubt)
        if margin is None:
            return None
        return margin >= 0 and all(
            (self._reidentifier.margin(rival.identity.bank, view) or 0) <= margin + RIVALRY
            for rival in self._neighbours(track, track.position.surroundings)
        )

    def _hit(self, track: Track, portrait: Portrait, match: _Match) -> None:
        face, head, view = match
        track.position.move_to(face, portrait.frame.clock)
        track.looks, track.misses = track.looks + 1, 0
        if track.is_visit:
            track.show()
        elif track.state is State.CANDIDATE:
            track.evidence += self._weigh(face)
        if face.score >= self.levels.doubtful:
            track.position.head, track.position.head_rect = head, Rect.of(face.box)
            if view:
                self._learn(track, portrait, view)
            elif not track.identity.bank.views and portrait.quality > track.best.quality:
                track.best = portrait

    def _learn(self, track: Track, portrait: Portrait, view: Observation) -> None:
        """Once anything is known of a person's face, only checked frames may stand for them."""
        identity, now = track.identity, portrait.frame.clock
        identity.best_tried = max(identity.best_tried, portrait.quality)
        identity.bank.add(view)
        portrait = replace(portrait, clarity=view.quality, roll=view.roll)
        if (identity.bank.views == [view] and view.upright) or portrait.quality > track.best.quality:
            track.best = portrait
        identity.checked, identity.checked_head, identity.in_doubt = now, track.position.head, False
        if gallery := self._reidentifier.gallery:
            track.naming.add(view, now, gallery)

    def _miss(self, track: Track, frame: Frame) -> None:
        track.looks += 1
        track.misses += 1
        if track.state is State.CANDIDATE:
            track.evidence += MISS
        if not track.is_visit:
            return
        position = track.position
        share, gain = resemblance(position.head, thumbnail(frame, position.head_rect, margin=4))
        lenient = frame.clock - position.seen < ALIKE_SECONDS or max(gain, 1 / gain) > OTHER_LIGHT
        if not track.identity.disputed and share >= (ALIKE if lenient else UNCHANGED):
            track.hold()
        else:
            # Between frames that are far apart, halfway is the best guess.
            track.lose(frame.clock - (self.period / 2 if self.period > 0.25 else 0))

    def _judge(self, frame: Frame, faces: Sequence[Face], asked: Collection[Track]) -> Changes:
        """Settle or drop the tracks that are not visits."""
        now, needed, ready = frame.clock, self._config.confirm_frames, []
        for track in [track for track in self.tracks if not track.is_visit]:
            if track.state is State.REFLECTION:
                if track.misses and now - track.position.seen > self._config.leave_after:
                    self.remove(track)
                elif track.position.seen == now and now - track.identity.checked >= REFLECTION_CHECK_EVERY:
                    ready.append(track)
            elif track.evidence >= needed and not track.misses:
                ready.append(track)
            elif track.evidence < 0.1 or track.misses >= 4 or track.looks >= MOST_LOOKS * needed:
                self.remove(track)
        changes = Changes([], [])
        for track in ready:
            self._settle(track, _portrait(frame, track.position.face, faces), changes, track in asked)
        return changes

    def _settle(self, track: Track, portrait: Portrait, changes: Changes, has_waited: bool) -> None:
        """It is a face: that of a lost visit, a reflection, or a new one."""
        frame, face, identity = portrait.frame, track.position.face, track.identity
        now = frame.clock
        too_soon = self.period < APART and now - identity.checked < APART
        undecided = now - track.began + self.period < SECOND_OPINION
        if (too_soon or (undecided and len(identity.bank.views) >= 2)) and not has_waited:
            return
        view = self._reidentifier.view(frame, face) if track.position.seen == now else None
        if view:
            self._learn(track, portrait, view)
        lost = [t for t in self.visits if t.misses and t not in changes.replaced]
        if (
            len(identity.bank.views) == 1
            and identity.checked == now
            and any(t.identity.disputed for t in lost)
        ):
            return
        if earlier := self._owner(track, lost, now):
            self._merge(track, earlier, portrait)
            return
        if self._may_be_a_reflection(track, portrait, view, has_waited):
            return
        ousted = [t for t in lost if t.position.distance(face, now) < 1 and t.position.size_ratio(face) < 2.2]
        if ousted and undecided:
            return
        track.show()
        changes.replaced.extend(visit for visit in ousted if not self._move_to_reflection(visit))
        changes.entered.append(track)

    def _move_to_reflection(self, visit: Track) -> bool:
        """If someone takes a visitor's place and the reflection stays, that was the visitor all along."""
        for track in self.tracks:
            if track.state is State.REFLECTION and track.reflects is visit and not track.misses:
                self._merge(track, visit, track.best)
                return True
        return False

    def _may_be_a_reflection(
        self, track: Track, portrait: Portrait, view: Observation | None, has_waited: bool
    ) -> bool:
        frame, face, now = portrait.frame, track.position.face, portrait.frame.clock
        alike = [
            other
            for other in self.visits
            if other.position.size_ratio(face) < 2.5
            and (view is None or self._reidentifier.resembles(other.identity.bank, view))
        ]
        alike = sorted(alike, key=lambda other: other.position.distance(face, now))[:MOST_COMPARED]
        for other in alike:
            if other.position.seen == now and self._mirrors(frame, other, face, view):
                self._reflect(track, other, portrait, view)
                return True
        unseen = [other for other in alike if other.position.seen != now]
        if not has_waited and any(other.state is State.VISIBLE for other in unseen):
            self.wanted |= {track, *unseen}
            return True
        if track.state is not State.REFLECTION:
            return False
        track.identity.checked = now
        track.doubts += not unseen  # while its visitor is out of sight, there is nothing to compare it with
        if track.doubts >= REFLECTION_DOUBTS:
            # A new candidate, so that whoever this is gets neither the visitor's name nor their picture.
            self.tracks[self.tracks.index(track)] = Track(track.position, now, portrait, self._weigh(face))
        return True

    def _mirrors(self, frame: Frame, visit: Track, face: Face, view: Observation | None) -> bool:
        own = view and self._reidentifier.view(frame, visit.position.face)
        same_person = bool(
            view and own and self._reidentifier.matches([own, *visit.identity.bank.views], view)
        )
        same_name = bool(
            view and own and view.face.name and view.face.name in (own.face.name, visit.naming.name)
        )
        return reflections.mirrors(frame, visit.position.face, face, same_person, same_name)

    def _reflect(self, track: Track, visit: Track, portrait: Portrait, view: Observation | None) -> None:
        frame = portrait.frame
        track.state, track.doubts, track.identity.checked = State.REFLECTION, 0, frame.clock
        mine, theirs = (reflections.strength(frame, each.position.face) for each in (track, visit))
        track.reflects, together = visit, abs(track.began - visit.began) < TOGETHER
        if mine > (1 if together else STRONGER) * theirs:
            track.position, visit.position, visit.best = visit.position, track.position, portrait
            if view:
                self._learn(visit, portrait, view)

    def _owner(self, track: Track, lost: Sequence[Track], now: float) -> Track | None:
        """The lost visit whose face fits best, or where faces do not tell, the nearest within a walk."""
        options, face, bank = [], track.position.face, track.identity.bank
        for visit in lost:
            position, known = visit.position, visit.identity.bank
            distance = position.distance(face, now)
            reach = min(1.5 + 2.5 * (now - position.seen), 5.0) if visit.state is State.LOST else 1.5
            near = distance < reach and position.size_ratio(face) < 2.2
            margins = [
                m for view in bank.views[-2:] if (m := self._reidentifier.margin(known, view)) is not None
            ]
            margin = sum(margins) / len(margins) if margins else None
            if margin is None and near:
                options.append((0.0, -distance, visit))
            elif margin is not None and margin >= 0 and (near or self._reidentifier.sure(known, bank)):
                options.append((margin, -distance, visit))
        return max(options, key=lambda option: option[:2])[2] if options else None

    def _merge(self, track: Track, visit: Track, portrait: Portrait) -> None:
        """Only the track's latest view is known to be the visitor's."""
        self.remove(track)
        visit.position, frame = track.position, portrait.frame
        visit.show()
        visit.identity.in_doubt, visit.identity.disputed = True, False
        view = (
            self._reidentifier.view(frame, track.position.face)
            if track.position.seen == frame.clock
            else None
        )
        if view and (self._accepts(visit, view) or not visit.identity.bank.views):
            self._learn(visit, portrait, view)


def _portrait(frame: Frame, face: Face, faces: Sequence[Face]) -> Portrait:
    rect = Rect.of(face.box)
    return Portrait(frame, face, tuple(other for other in faces if Rect.of(other.box).overlap(rect) < 0.5))
