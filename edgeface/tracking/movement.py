"""Visits without a face: someone in a hood, or with their back turned."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from edgeface.images.frame import Frame
from edgeface.tracking.appearance import Thumbnail, resemblance, thumbnail
from edgeface.tracking.blobs import Blob, BlobFinder
from edgeface.tracking.geometry import Rect
from edgeface.tracking.portrait import Portrait
from edgeface.tracking.settings import EventsConfig
from edgeface.tracking.tracks import State, Track, new_id

LOOK_EVERY = 0.19  # seconds
CONFIRM_SECONDS = 0.5  # a lamp that switches, or a moth that crosses, is over sooner
LONGEST_WAIT = 1.5  # seconds, for the caller to be wholly in view or to show a face
PAUSE_SECONDS = 0.5  # without movement, after which one that is not yet announced is dropped
SPEED = 2.0  # heights a second: the fastest that a blob moves
BURST = 3  # movement visits that may follow each other before `motion_cooldown` spaces them out
# A face accounts for the movement around it: at first, for a time after it has itself moved, which a
# poster never does, and while its owner walks away.
NEW_SECONDS, ALIVE_SECONDS, LEAVING_SECONDS = 2.0, 30.0, 6.0
SHIFTED, ALTERED = 0.15, 0.93  # face heights, and resemblance


@dataclass(slots=True)
class Movement:
    began: float
    moved: float  # when it last moved
    seen: float  # when it was last there, moving or not
    rect: Rect
    best: Portrait
    best_worth: float = 0.0  # higher for a large blob, whole and in the middle
    announced: bool = False
    id: str = field(default_factory=new_id)


@dataclass(slots=True)
class _Owner:
    """A face as it was when it last moved."""

    rect: Rect
    head: Thumbnail
    alive_until: float

    def has_moved(self, frame: Frame, rect: Rect, passing: Movement | None) -> bool:
        if math.dist(rect.centre, self.rect.centre) > SHIFTED * rect.height:
            return True
        covered = passing and passing.rect.overlap(rect.grown(rect.height))
        return not covered and resemblance(self.head, thumbnail(frame, self.rect))[0] < ALTERED


class MovementTracker:
    """Follows one movement at a time. The tracker announces it, and ends it or hands it to a face."""

    def __init__(self, config: EventsConfig) -> None:
        self.current: Movement | None = None
        self._config = config
        self._finder: BlobFinder | None = None
        self._owners: dict[Track, _Owner] = {}
        self._looked = self._booked_until = -math.inf
        self._whole = False  # whether the latest blob is clear of the frame's sides

    def restart(self, frame: Frame, threshold: float, ignored: Sequence[Rect]) -> None:
        """Take this frame as the background."""
        self._finder, self._looked = BlobFinder(frame, threshold, ignored), frame.clock

    def update(self, frame: Frame, tracks: Sequence[Track]) -> Movement | None:
        """The current movement, on the frame at which it is to be announced."""
        assert self._finder
        now, seconds = frame.clock, frame.clock - self._looked
        if seconds < LOOK_EVERY:
            return None
        self._looked = now
        blobs, owned = self._finder.find(frame), self._owned(frame, tracks)
        if not (self.current and self.current.announced):
            blobs = [blob for blob in blobs if all(blob.rect.overlap(rect) < 0.3 for rect in owned)]
        self._follow(frame, blobs, seconds)
        if (movement := self.current) is None or movement.announced:
            return None
        paused = now - movement.moved > max(PAUSE_SECONDS, seconds / 2)
        taken = any(movement.rect.overlap(rect) >= 0.3 for rect in owned)
        face_is_near = any(track.state is State.CANDIDATE for track in tracks)
        ripe = paused or now - movement.began >= LONGEST_WAIT or (self._whole and not face_is_near)
        cooldown = self._config.motion_cooldown
        allowed = self._booked_until - now <= (BURST - 1) * cooldown
        if movement.moved - movement.began >= CONFIRM_SECONDS and ripe and allowed and not taken:
            movement.announced, self._booked_until = True, max(self._booked_until, now) + cooldown
            return movement
        if paused or taken or not allowed:
            self.current = None
        return None

    def hand_over(self, face: Rect) -> Movement | None:
        """End the announced movement that a new face belongs to, if there is one."""
        movement = self.current
        if movement and movement.announced and movement.rect.grown(face.height).overlap(face):
            self.current = None
            return movement
        return None

    def end(self, seen_by: float) -> Movement | None:
        """End the announced movement, unless it has been seen since that time."""
        movement = self.current
        if movement and movement.seen <= seen_by:
            self.current = None
            return movement if movement.announced else None
        return None

    def _follow(self, frame: Frame, blobs: list[Blob], seconds: float) -> None:
        now, movement = frame.clock, self.current
        if movement:
            near = [b for b in blobs if b.rect.grown(SPEED * seconds * b.rect.height).overlap(movement.rect)]
            blobs = near + [b for b in blobs if b.moving and movement.announced]
        if (blob := max(blobs, key=lambda blob: (blob.moving, blob.area), default=None)) is None:
            return
        if movement is None:
            if not blob.moving:
                return
            movement = self.current = Movement(now, now, now, blob.rect, Portrait(frame))
        movement.seen, movement.rect = now, blob.rect
        if blob.moving:
            movement.moved = now
            width = frame.grey.shape[1]
            self._whole = blob.rect.left > 0 and blob.rect.right < width
            worth = blob.area * (1 if self._whole else 0.5) * (1 - abs(blob.rect.centre[0] / width - 0.5))
            if worth > 1.05 * movement.best_worth:
                movement.best, movement.best_worth = Portrait(frame), worth

    def _owned(self, frame: Frame, tracks: Sequence[Track]) -> list[Rect]:
        """Where movement is that of someone whose face has a visit."""
        now = frame.clock
        for track in tracks:
            if track.state is State.CANDIDATE:
                continue
            rect, owner = track.position.head_rect, self._owners.get(track)
            just_seen = not track.misses and now - track.position.seen < 1.5 * LOOK_EVERY
            if track.aligned_to and not track.misses:
                rect, just_seen = Rect.of(track.aligned_to.box), True
            if owner is None:
                self._owners[track] = _Owner(rect, thumbnail(frame, rect), now + NEW_SECONDS)
            elif just_seen and owner.has_moved(frame, rect, self.current):
                self._owners[track] = _Owner(rect, thumbnail(frame, rect), now + ALIVE_SECONDS)
        owned = []
        for track, owner in list(self._owners.items()):
            position = track.position
            away = now - position.seen if track.misses or track not in tracks else 0.0
            if away > LEAVING_SECONDS and track not in tracks:
                del self._owners[track]
            elif now < owner.alive_until and away <= LEAVING_SECONDS:
                owned.append((position.surroundings | position.body).grown(4 * away * position.size))
        return owned
