"""Visits together with their files, so that neither outlives the other. The store's lock guards it."""

import io
import logging
import os
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal

from PIL import Image

from edgeface.storage.files import Files
from edgeface.storage.history import Box, FaceData, History, Visit
from edgeface.storage.names import Mention, make_label, parse_name, read_label
from edgeface.storage.state import Mark, StateFile
from edgeface.tracking.portrait import encode_jpeg

log = logging.getLogger(__name__)

IN_MEMORY = 24  # visits without a folder, and pictures that are not stored
MARK_SIDE = 192  # pixels
IN_VIEW = 10.0  # seconds for which a person may be in a sample before their visit, and after it


@dataclass(eq=False)
class Recording:
    """A clip while it grows. Its file's name holds nobody's name yet."""

    file: str
    owners: set[str]
    bystanders: set[str] = field(default_factory=set)
    draft: Path | None = None
    cancelled: bool = False


@dataclass
class Archive:
    history: History
    files: Files | None  # None without a folder
    state: StateFile
    active: dict[str, str] = field(default_factory=dict)  # the cameras of the visits in progress
    pictures: dict[str, bytes] = field(default_factory=dict)  # by visit, where no snapshot is stored
    recordings: list[Recording] = field(default_factory=list)
    # Files and ids for visits that the history has not heard of yet: clips are written in another thread.
    early_clips: dict[str, str] = field(default_factory=dict)
    # Visits whose best frame shows someone who was forgotten, so that only their head may be kept.
    head_only: deque[str] = field(default_factory=lambda: deque(maxlen=1000))

    def save(self, visit: Visit, face: FaceData | None, clock_lead: float) -> Visit | None:
        """Add a visit or bring it up to date. None if it was deleted."""
        if self.history.deleted([visit.id]):
            self.early_clips.pop(visit.id, None)
            return None
        self.history.record(visit, face, clock_lead)
        if clip := self.early_clips.get(visit.id):
            self.history.set_file([visit.id], "clip", clip)
            del self.early_clips[visit.id]
        return self.history.get(visit.id)

    def save_snapshot(self, visit: Visit, jpeg: bytes) -> None:
        """A later one replaces the earlier in its place."""
        assert self.files
        file = visit.snapshot if self.files.path(visit.snapshot) else None
        file = file or self.files.name("snapshots", datetime.fromtimestamp(visit.start), self._label([visit]))
        self.files.write("snapshots", file, jpeg)
        self.history.set_file([visit.id], "snapshot", file)
        self.pictures.pop(visit.id, None)

    def keep_in_memory(self, visit: str, jpeg: bytes) -> None:
        self.pictures[visit] = jpeg
        if len(self.pictures) > IN_MEMORY:
            del self.pictures[next(iter(self.pictures))]

    def give_clip(self, visit: str, file: str) -> None:
        """A clip that it had before, of the movement that led to it, becomes a visit of its own."""
        if (found := self.history.get(visit)) is None:
            if not self.history.deleted([visit]):
                self.early_clips[visit] = file
            return
        self.history.set_file([visit], "clip", file)
        if found.clip and not self.has_owner(found.clip):
            movement = Visit(os.urandom(8).hex(), "motion", found.camera, found.start, clip=found.clip)
            self.history.recover([movement])
            self.history.add_companions([(visit, movement.id)])
            self.relabel([movement.id])

    def has_owner(self, clip: str) -> bool:
        return clip in self.early_clips.values() or bool(self.history.with_clips([clip]))

    def relabel(self, ids: Collection[str], retime: bool = False) -> None:
        """Make the names of these visits' files agree with the history."""
        visits = self.history.get_many(ids)
        for visit in visits:
            if visit.snapshot:
                self._rename(visit.snapshot, "snapshot", [visit], retime)
        self.relabel_clips({visit.clip for visit in visits if visit.clip}, retime)

    def relabel_clips(self, clips: Collection[str], retime: bool = False) -> None:
        owners: dict[str, list[Visit]] = {}
        for visit in reversed(self.history.with_clips(clips)):
            owners.setdefault(visit.clip or "", []).append(visit)
        for clip, group in owners.items():
            self._rename(clip, "clip", group, retime)

    def delete(self, visits: Sequence[Visit], reason: str) -> None:
        """With their snapshots, and the clips that no other visit has."""
        if not visits:
            return
        ids, clips = [visit.id for visit in visits], {visit.clip for visit in visits if visit.clip}
        going = set(ids)
        heirs = [other for other in self.history.with_clips(clips) if other.id not in going]
        shared = {heir.clip for heir in heirs} | {
            f for key, f in self.early_clips.items() if key not in going
        }
        # Files go first: that makes room on a full disk, and a crash leaves nothing to be taken in again.
        self.remove_files([*(clips - shared), *(visit.snapshot for visit in visits if visit.snapshot)])
        for clip in clips & shared:
            if group := [heir for heir in reversed(heirs) if heir.clip == clip]:
                self._rename(clip, "clip", group, retime=False)
        self.history.delete(ids)
        for visit in ids:
            self.pictures.pop(visit, None)
        if self.files:
            self.history.flush()
            log.info("deleted %s: %s", f"visit {ids[0]}" if len(ids) == 1 else f"{len(ids)} visits", reason)

    def erase(self, visits: Sequence[Visit], slug: str | None) -> None:
        """Delete the visits, and every other picture that shows them or has this slug in its name."""
        ids = {visit.id for visit in visits}
        companions = self.history.companions(ids)
        clips = {visit.clip for visit in (*visits, *companions) if visit.clip}
        clips |= {r.file for r in self.recordings if ids & {*r.owners, *r.bystanders}}
        others = self._other_files_of(visits, slug)
        self.remove_files([*clips, *others])
        for companion in companions:
            self._keep_only_the_head(companion)
        self.history.drop_files(clips)
        if clips or others:
            log.info(
                "deleted clips and other files (%d): they show someone who is forgotten", len(clips | others)
            )
        self.delete(visits, "their person is forgotten")

    def remove_files(self, unwanted: Collection[str]) -> None:
        files = set(unwanted)
        for recording in self.recordings:
            if recording.file in files:
                recording.cancelled = True
                if recording.draft:
                    recording.draft.unlink(missing_ok=True)
        self.early_clips = {visit: clip for visit, clip in self.early_clips.items() if clip not in files}
        for file in files if self.files else ():
            assert self.files
            self.files.remove(file)

    def drop_pruned(self) -> None:
        """A visit goes with its last file, unless it is in progress."""
        if self.files and self.files.pruned:
            touched = self.history.drop_files(self.files.pruned)
            self.files.pruned.clear()
            bare = [v for v in touched if not (v.snapshot or v.clip or v.id in self.active)]
            self.delete(bare, "the last file went to make room")

    def mark(self, visit: Visit, also: Sequence[str]) -> Mark:
        """A mark for the thing that this visit shows. It has the visit's id."""
        if head := self._head(visit):
            head.thumbnail((MARK_SIDE, MARK_SIDE))
        picture, decoy = encode_jpeg(head, quality=80) if head else b"", self.history.decoy(visit.id)
        return Mark(visit.id, visit.camera, visit.start, decoy or b"", picture, (visit.id, *also))

    def _head(self, visit: Visit) -> Image.Image | None:
        """The snapshot, without the rest of a whole frame."""
        path = self.files.path(visit.snapshot) if self.files else None
        try:
            jpeg = path.read_bytes() if path else self.pictures[visit.id]
            return cut(jpeg, self.history.crop(visit.id))
        except (KeyError, OSError):
            return None

    def _keep_only_the_head(self, visit: Visit) -> None:
        self.head_only.append(visit.id)
        if visit.kind != "motion" and not self.history.crop(visit.id):
            return
        head = None if visit.kind == "motion" else self._head(visit)
        self.pictures.pop(visit.id, None)
        if head and visit.snapshot:
            self.save_snapshot(visit, encode_jpeg(head))
        elif visit.snapshot:
            self.remove_files([visit.snapshot])
            self.history.set_file([visit.id], "snapshot", None)
        self.history.clear_crop(visit.id)

    def _other_files_of(self, visits: Sequence[Visit], slug: str | None) -> set[str]:
        """Samples from their visits, and files of theirs that the history does not list."""
        ids, listed, found = {visit.id for visit in visits}, self.history.files(), set()
        times: dict[str, list[tuple[float, float]]] = {}
        for visit in visits:
            end = float("inf") if visit.id in self.active else (visit.end or visit.start) + IN_VIEW
            times.setdefault(make_label(visit.camera, ()), []).append((visit.start - IN_VIEW, end))
        for entry in self.files.listing() if self.files else ():
            time, label = parse_name(entry.file)
            mentions = read_label(label)[1]
            named = any(mention.slug == slug for mention in mentions)
            if entry.file.startswith("samples/"):
                moment, during = time.timestamp(), times.get(label.rpartition("-")[0], ())
                found |= {entry.file} if any(start <= moment <= end for start, end in during) else set()
            elif entry.file not in listed and (named or any(mention.id in ids for mention in mentions)):
                found.add(entry.file)
            elif named:  # a name that has been corrected since
                self.relabel([mention.id for mention in mentions if mention.id and mention.id not in ids])
        return found

    def _label(self, visits: Sequence[Visit]) -> str:
        return make_label(visits[0].camera, [Mention(v.track, v.id, self.state.slug(v.name)) for v in visits])

    def _rename(
        self, file: str, column: Literal["snapshot", "clip"], visits: list[Visit], retime: bool
    ) -> None:
        if not self.files or file in self.files.growing:
            return
        time = datetime.fromtimestamp(visits[0].start) if retime else parse_name(file)[0]
        target = self.files.name(f"{column}s", time, self._label(visits))
        if target != file and self.files.move(file, target):
            owners = self.history.with_clips([file]) if column == "clip" else visits
            self.history.set_file([visit.id for visit in owners], column, target)
            self.early_clips = {
                key: target if clip == file else clip for key, clip in self.early_clips.items()
            }


def cut(jpeg: bytes, box: Box | None) -> Image.Image:
    """A picture that is smaller than the box says has been cut already."""
    picture = Image.open(io.BytesIO(jpeg), formats=["JPEG"])
    is_whole = box and box[2] <= picture.width and box[3] <= picture.height
    return (picture.crop(box) if is_whole else picture).convert("RGB")
