"""Visits on their way from a camera into the archive. On a full or absent disk they wait here."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from edgeface.storage import changes
from edgeface.storage.archive import cut
from edgeface.storage.clock import current_offset
from edgeface.storage.errors import StorageError
from edgeface.storage.folder import Folder
from edgeface.storage.history import FaceData, Visit
from edgeface.storage.names import parse_name
from edgeface.tracking.portrait import encode_jpeg

MOST_WAITING = 2500  # visits
MOST_WAITING_BYTES = 8_000_000  # of their pictures; the oldest go without
MOST_CORRECTED = 10_000  # of a run's visits, and of its samples, when the clock is set right


@dataclass
class Sighting:
    """What a camera knows of a visit so far."""

    visit: Visit
    face: FaceData | None = None
    jpeg: bytes | None = None  # None if there is no better picture than before
    store_picture: bool = True  # otherwise it is only kept in memory for a while
    made: float = field(default_factory=time.monotonic)  # when the camera gave the name


class Pending:
    """The store's lock guards it."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._archive = folder, folder.archive
        self._waiting: dict[str, Sighting] = {}
        self._pairs: list[tuple[str, str]] = []  # visits that were in progress together
        self._name_changes: deque[tuple[float, str, str | None]] = deque(maxlen=100)
        self._failure: Exception | None = None
        # This run's visits and samples, each with the offset of the clock that gave its time.
        self._visit_offsets: dict[str, float] = {}
        self._sample_offsets: dict[str, float] = {}
        self._checked = (math.nan, False)

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def add(self, sighting: Sighting) -> None:
        visit, active = sighting.visit, self._archive.active
        if visit.id not in active:
            for other in (other for other, camera in active.items() if camera == visit.camera):
                self._pairs += [(visit.id, other), (other, visit.id)]
            _note(self._visit_offsets, visit.id)
        active[visit.id] = visit.camera
        if earlier := self._waiting.get(visit.id):
            sighting.jpeg = sighting.jpeg or earlier.jpeg
        self._waiting[visit.id] = sighting
        if visit.end is not None:
            del active[visit.id]
        if len(self._waiting) > MOST_WAITING:
            del self._waiting[next(iter(self._waiting))]
        room = MOST_WAITING_BYTES
        for older in reversed(self._waiting.values()):
            if older.jpeg and older is not sighting and (room := room - len(older.jpeg)) < 0:
                older.jpeg = None

    def note_sample(self, file: str) -> None:
        _note(self._sample_offsets, file)

    def follow(self, change: changes.Change) -> None:
        """Events that were made before this change, and are still in a queue, get the new name."""
        if isinstance(change, changes.Rename):
            self._name_changes.append((time.monotonic(), change.old, change.new))
        elif isinstance(change, changes.Forget):
            self._name_changes.append((time.monotonic(), change.name, None))

    def save(self) -> None:
        if self._pairs:
            self._archive.history.add_companions(self._pairs)
            self._pairs = []
        for key, sighting in list(self._waiting.items()):
            self._save(sighting)
            del self._waiting[key]

    def raise_failure(self) -> None:
        """Why a picture could not be stored, once."""
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def correction(self) -> changes.CorrectTimes | None:
        """New times for what was recorded while the clock was wrong."""
        clock = self._folder.clock
        offset, doubted = self._checked
        if abs(clock.offset - offset) < 1 and doubted == bool(clock.doubt):
            return None
        self._checked = clock.offset, bool(clock.doubt)
        steps, sample_steps = (
            _take_steps(o, clock.correction) for o in (self._visit_offsets, self._sample_offsets)
        )
        history = self._archive.history
        starts = {visit.id: visit.start + steps[visit.id] for visit in history.get_many(steps)}
        # Earlier runs left a bound on their error. One that leads into the future was itself wrong.
        errors = {} if clock.doubt else history.clock_errors()
        for visit in history.get_many(errors.keys() - steps.keys()):
            start = visit.start + errors[visit.id]
            starts[visit.id] = start if start <= clock.now() else visit.start
        samples = {file: parse_name(file)[0].timestamp() + step for file, step in sample_steps.items()}
        for file in samples:
            del self._sample_offsets[file]  # it is about to be renamed
        return changes.CorrectTimes(starts, samples) if starts or samples else None

    def _save(self, sighting: Sighting) -> None:
        archive, name = self._archive, sighting.visit.name
        for when, old, new in self._name_changes:
            name = new if name == old and sighting.made <= when else name
        forgotten, state = sighting.visit.name and not name, archive.state.value
        if name not in state.slugs:  # a gallery that was being built meanwhile may still have given it
            for old, new in state.gallery_edits:
                name = new if name == old else name
        face, jpeg = sighting.face, sighting.jpeg
        if sighting.visit.id in archive.head_only:
            jpeg = (
                encode_jpeg(cut(jpeg, face.crop)) if jpeg and face and face.crop else jpeg if face else None
            )
            face = face and face._replace(crop=None)
        visit = archive.save(sighting.visit._replace(name=name), face, self._folder.clock.lead())
        if visit is None:
            return
        if forgotten and not archive.history.is_corrected(visit.id):
            archive.erase([visit], None)
            return
        try:
            archive.relabel([visit.id])  # first, as this works even on a full disk
            if jpeg and sighting.store_picture and archive.files:
                archive.save_snapshot(archive.history.get_many([visit.id])[0], jpeg)
                jpeg = None
        except (OSError, StorageError) as error:
            if not self._folder.database.is_open:
                raise
            self._failure = error  # it must not hold up the visits after it
        if jpeg:
            archive.keep_in_memory(visit.id, jpeg)


def _note(offsets: dict[str, float], key: str) -> None:
    offsets[key] = current_offset()
    if len(offsets) > MOST_CORRECTED:
        del offsets[next(iter(offsets))]


def _take_steps(offsets: dict[str, float], correction: Callable[[float], float]) -> dict[str, float]:
    steps = {key: step for key, offset in offsets.items() if (step := correction(offset))}
    offsets |= {key: offsets[key] + step for key, step in steps.items()}
    return steps
