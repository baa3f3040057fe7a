"""Changes of several steps, and the journal in which each stays until it is done.

The journal is a folder of files beside the history, so it outlives damage to that. A process that does not
own the storage folder may add to it too, which is how `edgeface forget` reaches a running service.
"""

import os
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from edgeface.common.files import make_folder, write_atomically
from edgeface.storage.files import sync
from edgeface.storage.state import Mark


class _Change(Struct, tag=True, frozen=True):
    """Users' folders hold these, so a class's name and fields are a file format."""


class NameVisits(_Change, frozen=True):
    visits: list[str]
    name: str | None
    batch: str | None
    learned: dict[str, bytes]  # new pictures, by visit
    pictures: list[str]  # the keys of other pictures that came with the old name
    move_pictures: bool  # to the new name; otherwise they are deleted


class AddPicture(_Change, frozen=True):
    name: str
    jpeg: bytes


class RemovePicture(_Change, frozen=True):
    name: str
    key: str


class Rename(_Change, frozen=True):
    old: str
    new: str
    enrolled_elsewhere: bool = False  # so the gallery cannot learn the new name from pictures


class Forget(_Change, frozen=True):
    name: str
    also: list[str] = []  # their visits as a stranger


class DeleteVisits(_Change, frozen=True):
    visits: list[str]


class AddMark(_Change, frozen=True):
    mark: Mark


class RemoveMarks(_Change, frozen=True):
    marks: list[str]


class CorrectTimes(_Change, frozen=True):
    starts: dict[str, float]  # by visit
    samples: dict[str, float]  # by file


Change = (
    NameVisits
    | AddPicture
    | RemovePicture
    | Rename
    | Forget
    | DeleteVisits
    | AddMark
    | RemoveMarks
    | CorrectTimes
)


class Journal:
    def __init__(self, folder: Path) -> None:
        self._folder = folder / "changes"

    def add(self, change: Change) -> Path:
        make_folder(self._folder, 0o750)
        number = max((int(entry.name[:6]) for entry in self.entries()), default=0) + 1
        entry = self._folder / f"{number:06}-{os.urandom(4).hex()}.json"
        write_atomically(entry, msgspec.json.encode(change), 0o640)
        sync(self._folder)
        return entry

    def entries(self) -> list[Path]:
        """Oldest first."""
        return sorted(self._folder.glob(f"{'[0-9]' * 6}-*.json"))

    def read(self, entry: Path) -> Change:
        change: Change = msgspec.json.decode(entry.read_bytes(), type=Change)
        return change

    def remove(self, entry: Path) -> None:
        with suppress(FileNotFoundError):
            entry.unlink()
            sync(self._folder)
