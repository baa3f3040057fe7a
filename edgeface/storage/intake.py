"""Taking snapshots and clips into the history by their file names.

That is how the files of version 0.1.0 come in, and those whose visit a crash or damage kept out.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import PurePath

from edgeface.storage.files import Files
from edgeface.storage.history import History, Visit
from edgeface.storage.names import STAMP_LENGTH, parse_name, read_label, slugify

LONGEST_CLIP = 3600.0  # seconds


def take_in(history: History, files: Files, slugs: Mapping[str, str], spellings: Iterable[str]) -> list[str]:
    """Give a visit to each file that has none. Returns the files whose visits were all deleted.

    `slugs` are the folder's own, by name. Earlier releases kept none, so for their files, known names and
    cameras in `spellings` give back the spaces and punctuation, where only one of them fits.
    """
    known, present = history.files(), {entry.file for entry in files.listing()} | files.growing
    loose = [file for file in present - known - files.growing if not file.startswith("samples/")]
    if not loose:
        return []
    fitting: dict[str, set[str]] = {}
    for text in (*history.names(), *history.cameras(), *spellings):
        fitting.setdefault(slugify(text), set()).add(text)
    spelt = {slug: texts.pop() for slug, texts in fitting.items() if len(texts) == 1}
    names = spelt | {slug: name for name, slug in slugs.items()}
    missing_clips = {_stamp(file): file for file in known - present if file.startswith("clips/")}

    unwanted = []
    visits: dict[str, Visit] = {}
    waiting: dict[int | None, Visit] = {}  # by track: 0.1.0's visits that have a clip and no snapshot yet
    for file in sorted(loose, key=lambda file: (_stamp(file), file)):
        found = _visits_of(file, spelt, names)
        deleted = history.deleted([visit.id for visit, _ in found])
        found = [(visit, has_id) for visit, has_id in found if visit.id not in deleted]
        if file.startswith("clips/") and (former := missing_clips.get(_stamp(file))):
            # It was renamed just before a crash. Its label may have no room for all of its visits.
            owners = history.with_clips([former])
            if {owner.id for owner in owners} & {visit.id for visit, _ in found}:
                visits |= {owner.id: visits.get(owner.id, owner)._replace(clip=file) for owner in owners}
        if deleted and not found:
            unwanted.append(file)
        for visit, has_id in found:
            if earlier := visits.get(visit.id) or history.get(visit.id):
                visit = _joined(earlier, visit, present)
            elif not has_id and visit.clip:
                waiting[visit.track] = visit
            if not has_id and not visit.clip:
                begun = waiting.pop(visit.track, None)
                if begun and visit.start - begun.start < LONGEST_CLIP:
                    visit = begun._replace(end=visit.end, name=visit.name, snapshot=visit.snapshot)
            visits[visit.id] = visit
    history.recover(visits.values())
    return unwanted


def _stamp(file: str) -> str:
    return PurePath(file).name[:STAMP_LENGTH]


def _visits_of(file: str, cameras: Mapping[str, str], names: Mapping[str, str]) -> list[tuple[Visit, bool]]:
    """Each visit that the file's name tells of, and whether it had an id."""
    time, label = parse_name(file)
    camera, mentions = read_label(label)
    snapshot, clip = (None, file) if file.startswith("clips/") else (file, None)
    visits = []
    for track, given, slug in mentions:
        # An id is made from what renaming the file leaves as it is.
        made = hashlib.sha256(os.fsencode(f"{_stamp(file)} {track}")).hexdigest()[:16]
        visit = Visit(
            given or made,
            "motion" if track is None else "face",
            cameras.get(camera, camera),
            start=time.timestamp(),
            end=time.timestamp() if track is None or (snapshot and not given) else None,
            name=names.get(slug, re.sub("-+", " ", slug)) if slug else None,
            snapshot=snapshot,
            clip=clip,
            track=track,
        )
        visits.append((visit, given is not None))
    return visits


def _joined(earlier: Visit, later: Visit, present: set[str]) -> Visit:
    snapshot = earlier.snapshot if earlier.snapshot in present else later.snapshot or earlier.snapshot
    clip = earlier.clip if earlier.clip in present else later.clip or earlier.clip
    face = later if earlier.kind == "motion" else earlier
    return face._replace(start=earlier.start, snapshot=snapshot, clip=clip, name=earlier.name or later.name)
