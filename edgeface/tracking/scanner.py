"""When and where to run the detector: where something moved, and where a face was, at about its size."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from edgeface.detector import Detector
from edgeface.face import Face
from edgeface.images.frame import Frame
from edgeface.tracking.evidence import ScoreLevels
from edgeface.tracking.geometry import Rect, transformed
from edgeface.tracking.motion import MotionGate
from edgeface.tracking.settings import DetectionConfig, TriggerConfig
from edgeface.tracking.tracks import State, Track

# Seconds between searches while things move. With the frames that confirm a face, `enter` takes under 0.5 s.
SEARCH_EVERY = 0.295
# Seconds between searches while nothing moves but the heads and bodies of people who are already known.
FOLLOW_EVERY = 0.85
ALIGNED_EVERY = 1.45  # the same, while each of their faces is followed from frame to frame
# Seconds between comparisons of an empty, still scene.
IDLE_EVERY = 0.195
# Seconds between scans of the whole frame, which find whatever came too softly for the motion gate.
SWEEP_EVERY = 3.0
# They are this rare in an empty scene, unless it has changed by so many grey levels since the last.
IDLE_SWEEP_EVERY, SOFT_THRESHOLD = 30.0, 4.0
# A face this many times the smallest can appear with only part of it changing, so it is sought everywhere,
# unless all that moves is around known faces.
LARGE = 4.0
# What a call of the detector costs before any window, in squares of the smallest face that it looks for.
CALL_COST = 200.0
# Places that one search verifies, besides those of known faces. A crowd is taken in over several searches.
PROPOSALS = 48


class Region(NamedTuple):
    rect: Rect
    min_size: float
    max_size: float

    @property
    def cost(self) -> float:
        (left, top, right, bottom), min_size, _ = self
        return CALL_COST + (right - left) * (bottom - top) / (min_size * min_size)

    def __or__(self, other: "Region") -> "Region":
        return Region(
            self.rect | other.rect, min(self.min_size, other.min_size), max(self.max_size, other.max_size)
        )


@dataclass(frozen=True, slots=True)
class Scan:
    faces: list[Face]
    looked_for: set[Track]


class Scanner:
    """Scans frames of one size."""

    def __init__(
        self, detector: Detector, detection: DetectionConfig, trigger: TriggerConfig, first: Frame
    ) -> None:
        height, width = first.grey.shape
        self.moving = False  # whether the motion gate's last comparison found anything
        self._detector = detector
        self._faint = ScoreLevels(detector.threshold).faint
        self._gated = trigger.motion_gate
        self._frame = Rect(0, 0, width, height)
        # A crop must be scanned for the sizes that the whole frame would be.
        largest = detection.max_size or math.inf
        smallest = detection.min_size or min(default_min_size(width, height), largest)
        self._whole = Region(self._frame, smallest, largest)
        self.ignored = [Rect.of(zone).scaled(width, height) for zone in detection.ignore]
        self._gate, self._soft_gate = (
            MotionGate(first.grey, smallest, threshold, self.ignored, first.black)
            for threshold in (trigger.motion_threshold, min(trigger.motion_threshold, SOFT_THRESHOLD))
        )
        self._next_comparison = self._searched = self._swept = self._next_sweep = -math.inf
        self._occupied = False  # since the last sweep

    def scan(
        self,
        frame: Frame,
        tracks: Sequence[Track],
        pending: Callable[[Track], bool],
        urgent: Collection[Track] = (),
    ) -> Scan | None:
        """None when this frame needs no look.

        A visit with an event `pending` is looked at with every search, even if still, and `urgent` ones now.
        """
        now = frame.clock
        if self._gated and not tracks and now < self._next_comparison:
            return None
        self._occupied |= bool(tracks)
        candidates = [track for track in tracks if track.state is State.CANDIDATE]
        followed = [track for track in tracks if track.state is not State.CANDIDATE]
        due = [track for track in followed if track in urgent or _outruns_search(track, now)]
        regions: list[Region] = []
        if now >= self._next_comparison:
            wait = ALIGNED_EVERY if all(track.aligned_to for track in followed) else FOLLOW_EVERY
            settled = now - self._searched < wait and not any(track.misses for track in followed)
            known = [part for track in followed if settled and not pending(track) for part in _owned(track)]
            moved = self._gate.moved(frame.grey, known)
            self.moving = bool(moved or (known and self.moving))
            regions = [self._whole] if self._sweep_is_due(frame) else self._search(moved, followed)
            due += [
                track
                for track in followed
                if pending(track)
                or 0 < track.misses < 3
                or any(rect.overlap(track.position.rect) for rect in moved)
            ]
            self._searched = now if moved else self._searched
            self._next_comparison = now + (SEARCH_EVERY if moved or followed else IDLE_EVERY)
        if not self._gated or self._whole in regions:
            regions, due = [self._whole], followed
            self._swept, self._next_sweep, self._occupied = now, now + SWEEP_EVERY, bool(tracks)
            self._searched = now
        elif due:
            agreed = [track for track in dict.fromkeys(due) if not track.identity.disputed]
            regions = _merged([*regions, *(self._around(track, now) for track in agreed)])
        if not regions and not candidates:
            return None
        # The search that raised a candidate would only repeat itself, so a candidate has looks of its own.
        faces = [
            face
            for region in regions
            for face in self._detect(frame, region, PROPOSALS + 2 * len(tracks))
            if all(Rect.of(face.box).overlap(track.position.expected(now)) < 0.5 for track in candidates)
        ]
        return Scan(_distinct(faces + self.look_again(frame, candidates).faces), {*due, *candidates})

    def look_again(self, frame: Frame, candidates: Sequence[Track]) -> Scan:
        regions = [(self._around(track, frame.clock), track.looks % 2 == 1) for track in candidates]
        faces = [
            face for region, mirrored in regions for face in self._detect(frame, region, PROPOSALS, mirrored)
        ]
        return Scan(_distinct(faces), set(candidates))

    def look_at(self, frame: Frame, face: Face) -> list[Face]:
        """The cheapest look, for a face whose place and size in this frame are nearly known."""
        size = face.box[3]  # box and pose are poor for a face that is near the smallest size sought
        rect = Rect.of(face.box).grown(0.45 * size) & self._frame
        return list(self._detect(frame, Region(rect, size / 2.4, size * 1.4), 1))

    def ignores(self, face: Face) -> bool:
        return any(zone.holds(*Rect.of(face.box).centre) for zone in self.ignored)

    def _sweep_is_due(self, frame: Frame) -> bool:
        """An empty scene that has not changed at all would only give the same answer again."""
        if frame.clock < self._next_sweep:
            return False
        self._next_sweep = frame.clock + SWEEP_EVERY
        changed = bool(self._soft_gate.moved(frame.grey, or_relit=True))
        return changed or self._occupied or frame.clock - self._swept >= IDLE_SWEEP_EVERY

    def _search(self, moved: Sequence[Rect], followed: Sequence[Track]) -> list[Region]:
        if not moved:
            return []
        _, smallest, largest = self._whole
        known = all(any(rect.overlap(t.position.rect) and not t.misses for t in followed) for rect in moved)
        split = largest if known else min(LARGE * smallest, largest)
        regions = [Region(rect.grown(1.5 * smallest) & self._frame, smallest, split) for rect in moved]
        if split < min(largest, self._frame.height):
            regions.append(Region(self._frame, split, largest))
        regions = _merged(regions)
        return regions if sum(region.cost for region in regions) < self._whole.cost else [self._whole]

    def _around(self, track: Track, now: float) -> Region:
        """Each look moves the detector's grid and pyramid, so even a still frame gives a new opinion."""
        ratio = 1.45 * 1.8 ** (0.618 * track.looks % 1)  # of the face to the smallest size sought
        margin = 0.85 + 0.3 * (0.755 * track.looks % 1)
        position, size = track.position, track.position.size
        rect = (position.rect | position.expected(now)).grown(margin * size) & self._frame
        smallest = min(max(size / ratio, self._whole.min_size), self._whole.max_size)
        return Region(rect, smallest, max(smallest, min(size * 1.5, self._whole.max_size)))

    def _detect(self, frame: Frame, region: Region, proposals: int, mirrored: bool = False) -> Iterable[Face]:
        left, top, right, bottom = region.rect.even_pixels()
        if right <= left or bottom <= top:
            return
        step, chroma = -1 if mirrored else 1, frame.cut_chroma(left, top, right, bottom)
        if frame.channels:
            cut = frame.channels.cut(left, top, right, bottom)
            pixels, layout = cut.mirrored() if mirrored else cut
        else:
            pixels, layout = frame.cut_grey(left, top, right, bottom)[:, ::step], "GREY"
        found = self._detector.detect(
            pixels,
            layout=layout,
            max_proposals=proposals,
            chroma=None if chroma is None else chroma[..., ::step],
            min_size=region.min_size,
            max_size=None if region.max_size == math.inf else region.max_size,
            threshold=self._faint,
        )
        # A face that the crop cuts, unlike one that the frame cuts, has a false box.
        uncut = Rect(
            left + 1 if left else -1,
            top + 1 if top else -1,
            right - 1 if right < self._frame.right else right + 1,
            bottom - 1 if bottom < self._frame.bottom else bottom + 1,
        )
        for face in found:
            placed = transformed(face, right if mirrored else left, top, step)
            rect = Rect.of(placed.box)
            if rect.area and rect & uncut == rect and not self.ignores(placed):
                yield placed


def default_min_size(width: int, height: int) -> float:
    """Whatever the model could find: smaller faces are passers-by, and cost the most to look for."""
    return max(24.0, min(width, height) / 40)


def _owned(track: Track) -> list[Rect]:
    """Where movement is that of a known head and body."""
    position, face = track.position, track.aligned_to
    if face is None:
        return [position.surroundings, position.body]
    return [(position.rect | Rect.of(face.box)).grown(0.75 * position.size), position.body]


def _outruns_search(track: Track, now: float) -> bool:
    position = track.position
    far = math.hypot(*position.velocity) * (now - position.seen) > 0.4 * position.size
    return far and not (track.misses or track.aligned_to)


def _merged(regions: Iterable[Region]) -> list[Region]:
    """Join regions wherever one scan is cheaper than two."""
    merged: list[Region] = []
    for region in regions:
        while partner := next((m for m in merged if (m | region).cost <= m.cost + region.cost), None):
            merged.remove(partner)
            region |= partner
        merged.append(region)
    return merged


def _distinct(faces: Iterable[Face]) -> list[Face]:
    """Regions overlap, so keep the best of the boxes that one face got."""
    kept: list[Face] = []
    for face in sorted(faces, key=lambda face: -face.score):
        if all(Rect.of(face.box).overlap(Rect.of(other.box)) < 0.5 for other in kept):
            kept.append(face)
    return kept
