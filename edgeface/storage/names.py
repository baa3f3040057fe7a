"""People's names, and the names of snapshots, clips and samples.

A file is called `<time>_<label>_<checksum>.jpg`. The checksum marks it as edgeface's own. The label lists the
camera and the visits, so that a lost history can be rebuilt from the folder.
"""

import os
import re
import unicodedata
import zlib
from collections.abc import Collection, Iterable
from datetime import datetime
from pathlib import PurePath
from typing import NamedTuple

from edgeface.errors import DataError
from edgeface.images.albums import NOT_PEOPLE
from edgeface.tracking.settings import ONLY_CAMERA

LONGEST_NAME = 60  # characters
LONGEST_SLUG = 96  # bytes
# Earlier releases cut labels at 160 bytes, or a few less. Ours stay shorter, so that theirs can be told.
LONGEST_LABEL = 155
STAMP_LENGTH = len("20260601-120007-412")
_VISIT = re.compile(r"(?:^|-)(?:visit(\d{1,9})(?:-([0-9a-f]{16}))?|motion-([0-9a-f]{16}))(?=-|$)")
_BLANK_LETTERS = "\u115f\u1160\u2800\u3164\uffa0"  # Hangul fillers and the empty Braille cell


class Mention(NamedTuple):
    """A visit in a label. Movement has no track, and version 0.1.0 wrote no id."""

    track: int | None
    id: str | None
    slug: str  # of the name; empty for a stranger


def clean_name(typed: str) -> str:
    """The name as it is kept. It is also a folder's name, so what a folder cannot have is refused."""
    name = " ".join(unicodedata.normalize("NFC", re.sub("[\u200b\u2060\ufeff]", "", typed)).split())
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise DataError("A name cannot hold control characters.")
    if all(unicodedata.category(c)[0] in "CMZ" or c in _BLANK_LETTERS for c in name):
        raise DataError("Type a name.")
    if len(name) > LONGEST_NAME:
        raise DataError(f"A name can have at most {LONGEST_NAME} characters.")
    if "/" in name or "\\" in name or name.startswith("."):
        raise DataError("A name cannot hold a slash or start with a dot.")
    if name in NOT_PEOPLE or name.casefold() == "stranger":
        raise DataError(f"{name} is a reserved word, not a name.")
    return name


def known_spelling(typed: str, names: Collection[str]) -> str:
    """A known name as it is known, in whatever case it was typed. Any other, cleaned."""
    if typed in names:
        return typed
    name = clean_name(typed)
    return name if name in names else next((n for n in names if n.casefold() == name.casefold()), name)


def slugify(text: str) -> str:
    """Text for a file's name: letters, digits and their accents, and a hyphen for anything else."""
    return "".join(c if unicodedata.category(c)[0] in "LMN" else "-" for c in text).strip("-")


def unique_slug(name: str, taken: Iterable[str]) -> str:
    """A slug for a person that is nobody else's, and that cannot be read as a visit."""
    slug = _VISIT.sub(lambda found: found[0].upper(), slugify(name))
    slug = slug.encode()[:LONGEST_SLUG].decode(errors="ignore").strip("-") or "person"
    used = set(taken)
    return next(s for s in (slug, *(f"{slug}-{n}" for n in range(2, len(used) + 2))) if s not in used)


def make_label(camera: str, mentions: Iterable[Mention]) -> str:
    """Visits that do not fit are left out whole. The first always fits, if need be without the camera."""
    parts = [
        "-".join(filter(None, ("motion" if track is None else f"visit{track}", visit, slug)))
        for track, visit, slug in mentions
    ]
    if camera != ONLY_CAMERA:
        room = LONGEST_LABEL - 1 - (len(parts[0].encode()) if parts else 0)
        parts.insert(0, slugify(camera)[:room])
    label = ""
    for part in parts:
        if len(f"{label}-{part}".strip("-").encode()) <= LONGEST_LABEL:
            label = f"{label}-{part}".strip("-")
    return label


def read_label(label: str) -> tuple[str, list[Mention]]:
    """The camera's slug and the visits. Where the label was cut, its torn end is ignored."""
    camera, *parts = _VISIT.split(label)
    fields = zip(*(parts[index::4] for index in range(4)), strict=True)
    mentions = [
        Mention(int(track) if track else None, visit or motion, slug.strip("-"))
        for track, visit, motion, slug in fields
    ]
    if len(label.encode()) > LONGEST_LABEL and len(mentions) > 1:
        last = mentions.pop()
        mentions += [last._replace(slug="")] if last.id else []
    return camera or ONLY_CAMERA, mentions


def make_stem(time: datetime, label: str) -> str:
    stem = f"{time:%Y%m%d-%H%M%S}-{time.microsecond // 1000:03d}_{label}"
    return f"{stem}_{_checksum(stem)}"


def parse_name(file: str) -> tuple[datetime, str]:
    """The local time and the label."""
    time, _, label = PurePath(file).stem.rpartition("_")[0].partition("_")
    return datetime.strptime(time, "%Y%m%d-%H%M%S-%f"), label


def has_checksum(stem: str) -> bool:
    start, _, checksum = stem.rpartition("_")
    return checksum == _checksum(start)


def _checksum(text: str) -> str:
    return f"{zlib.crc32(b'edgeface ' + os.fsencode(text)):08x}"
