"""Taking snapshots and clips into the history by their file names.

That is how the files of version 0.1.0 come in, and those whose visit a crash or a full disk kept out.
"""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from edgeface.app.history import History, Visit, among
from edgeface.tracking.settings import ONLY_CAMERA
from edgeface.watch.outputs.store import parse_name

LONGEST_CLIP = 3600.0  # seconds
_VISIT = re.compile(r"(?:^|-)(?:visit(\d{1,9})(?:-([0-9a-f]{16}))?|motion-([0-9a-f]{16}))(?=-|$)")


class Mention(NamedTuple):
    """A visit in a file's name. Version 0.1.0 wrote no id."""

    track: int | None
    id: str | None
    name: str


def plain(text: str) -> str:
    """The text as a file's name has it."""
    return "".join(c if unicodedata.category(c)[0] in "LMN" else "-" for c in text).strip("-")


def read_label(label: str) -> tuple[str, list[Mention]]:
    """The camera and the visits, with names as `plain` leaves them."""
    camera, *parts = _VISIT.split(label)
    fields = zip(*(parts[index::4] for index in range(4)), strict=True)
    return camera or ONLY_CAMERA, [
        Mention(int(track) if track else None, visit or motion, name.strip("-"))
        for track, visit, motion, name in fields
    ]


def relative(path: Path) -> str:
    return f"{path.parent.name}/{path.name}"


def loose_files(history: History, files: Iterable[Path]) -> list[Path]:
    """Those that belong to no visit."""
    known = {file for row in history.run("SELECT snapshot, clip FROM visits") for file in row}
    return [path for path in files if relative(path) not in known]


def take_in(history: History, folder: Path, own: Iterable[Path], spellings: Iterable[str] = ()) -> list[Path]:
    """Returns the files of visits that were deleted.

    `spellings` are known names and cameras, whose spaces and punctuation a file's name has lost.
    """
    files = [path for path in loose_files(history, own) if path.parent.name != "samples"]
    unwanted = []
    spelt = {plain(text): text for text in (*history.distinct("name"), *spellings)}
    deleted = {visit for (visit,) in history.run("SELECT id FROM deleted")}
    visits: dict[str, Visit] = {}
    waiting: dict[int | None, Visit] = {}  # by number: 0.1.0's visits that have a clip and no snapshot yet
    for path in sorted(files, key=lambda path: (path.name[:19], path.suffix != ".mp4", path.name)):
        found = _visits_of(path, spelt)
        if any(visit.id in deleted for visit, _ in found):
            unwanted.append(path)
            continue
        for visit, has_id in found:
            if has_id:
                visit = _joined(visits.get(visit.id) or history.get(visit.id), visit, folder)
            elif visit.clip:
                waiting[visit.track] = visit
            elif (begun := waiting.pop(visit.track, None)) and visit.start - begun.start < LONGEST_CLIP:
                visit = begun._replace(end=visit.end, name=visit.name, snapshot=visit.snapshot)
            visits[visit.id] = visit
    with history.transaction():
        history.add(visits.values())
        for visit in visits.values():
            history.run(
                "UPDATE visits SET snapshot = ?, clip = ? WHERE id = ?", visit.snapshot, visit.clip, visit.id
            )
        _share_clips(history, folder, [visit for visit in visits.values() if visit.end is None])
    return unwanted


def _visits_of(path: Path, spelt: Mapping[str, str]) -> list[tuple[Visit, bool]]:
    """Each visit that the file's name tells of, and whether it had an id."""
    time, label = parse_name(path)
    camera, mentions = read_label(label)
    snapshot, clip = (None, relative(path)) if path.suffix == ".mp4" else (relative(path), None)
    visits = []
    for track, given, name in mentions:
        # An id is made from what renaming the file leaves as it is.
        made = hashlib.sha256(os.fsencode(f"{path.name[:19]} {track}")).hexdigest()[:16]
        visit = Visit(
            given or made,
            "motion" if track is None else "face",
            spelt.get(camera, camera),
            start=time.timestamp(),
            end=time.timestamp() if track is None or (snapshot and not given) else None,
            name=spelt.get(name, re.sub("-+", " ", name)) if name else None,
            snapshot=snapshot,
            clip=clip,
            track=track,
        )
        visits.append((visit, given is not None))
    return visits


def _joined(earlier: Visit | None, later: Visit, folder: Path) -> Visit:
    if earlier is None:
        return later
    has_picture = earlier.snapshot and (folder / earlier.snapshot).exists()
    snapshot = earlier.snapshot if has_picture else later.snapshot or earlier.snapshot
    has_clip = earlier.clip and (folder / earlier.clip).exists()
    clip = earlier.clip if has_clip else later.clip or earlier.clip
    return earlier._replace(snapshot=snapshot, clip=clip, name=earlier.name or later.name)


def _share_clips(history: History, folder: Path, cut_short: list[Visit]) -> None:
    """A clip that a crash ended is named after its first visit only. Those that began in it get it too."""
    for visit in cut_short:
        if visit.clip and (path := folder / visit.clip).exists():
            end = min(path.stat().st_mtime, visit.start + LONGEST_CLIP)
            during = history.find(camera=visit.camera, since=visit.start, until=end)
            others = [other.id for other in during if other.kind == "face" and not other.clip]
            history.run(f"UPDATE visits SET clip = ? WHERE {among('id')}", visit.clip, others)
