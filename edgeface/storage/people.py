"""The folder of people's pictures, as `edgeface enroll` reads it: an album, or subfolder, for each person.

An album may be a link to one of the user's, and may hold files that are not pictures. Neither is ours to
delete. Before a linked album is changed, it is replaced by a folder of links to its pictures.
"""

import hashlib
import os
import re
import shutil
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from edgeface.common.files import make_folder, write_atomically
from edgeface.images.albums import CACHE, media, person_name, subfolders
from edgeface.storage.errors import StorageError
from edgeface.storage.files import sync
from edgeface.storage.ownership import check_mounted

_OURS = re.compile(r"(visit|photo)-([0-9a-f]{16})\+*\.jpg")  # pictures that the app made
_DETACHING = ".edgeface-links"


class Picture(NamedTuple):
    key: str  # stands for it in an address, so that no path is ever taken from a request
    path: Path

    @classmethod
    def at(cls, path: Path) -> "Picture":
        return cls(hashlib.sha256(os.fsencode(path)).hexdigest()[:16], path)

    @property
    def is_ours(self) -> bool:
        """Made by the app, and so small."""
        return bool(_OURS.fullmatch(self.path.name))

    @property
    def visit(self) -> str | None:
        """The visit from which it was learned."""
        found = _OURS.fullmatch(self.path.name)
        return found[2] if found and found[1] == "visit" else None


def visit_file(visit: str) -> str:
    return f"visit-{visit}.jpg"


def photo_file(jpeg: bytes) -> str:
    return f"photo-{hashlib.sha256(jpeg).hexdigest()[:16]}.jpg"


class People:
    """Anyone may read it; only the store calls the methods that write. Each of those can be repeated."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder

    def names(self) -> set[str]:
        return set(self.albums())

    def pictures(self, name: str) -> list[Picture]:
        """Videos count too."""
        return [picture for album in self._albums_of(name) for picture in _pictures(album)]

    def albums(self) -> dict[str, list[Picture]]:
        """Of everyone who has a picture."""
        albums: dict[str, list[Picture]] = {}
        for album in self._subfolders():
            albums.setdefault(person_name(album), []).extend(_pictures(album))
        return {name: pictures for name, pictures in albums.items() if pictures}

    def learned(self, name: str) -> set[str]:
        """The visits from which pictures were learned."""
        return {picture.visit for picture in self.pictures(name) if picture.visit}

    def leftovers(self, name: str) -> list[Path]:
        """After `remove`: the albums that stay, since they hold other files."""
        return self._albums_of(name)

    def check_present(self, name: str | None = None) -> None:
        """Raise StorageError if the folder, or this person's album, is on a disk that is away."""
        if self.folder and not self.folder.is_dir():
            check_mounted(self.folder)
        if name and self._absent_albums(name):
            raise StorageError(f"The album of {name} links to a missing folder. Is its disk mounted?")

    def add(self, name: str, file: str, jpeg: bytes) -> None:
        album = self._writable_album(name)
        write_atomically(album / file, jpeg)
        sync(album)

    def move(self, picture: Picture, name: str) -> None:
        self._detach_above(picture.path)
        _move_into(picture.path, self._writable_album(name))

    def remove_picture(self, picture: Picture) -> None:
        self._detach_above(picture.path)
        picture.path.unlink(missing_ok=True)
        sync(picture.path.parent)

    def rename(self, old: str, new: str) -> None:
        """If the new name has an album already, the two are joined."""
        for link in self._absent_albums(old):
            if not os.path.lexists(link.with_name(new)):
                link.rename(link.with_name(new))
                sync(link.parent)
        for album in self._albums_of(old):
            target = next(iter(self._albums_of(new)), album.with_name(new))
            # Where capitals make no difference, both names are one entry.
            if not os.path.lexists(target) or os.path.samestat(target.lstat(), album.lstat()):
                album.rename(album.with_name(new))
            else:
                _detach(album)
                target = self._writable_album(new)
                (album / CACHE).unlink(missing_ok=True)
                for entry in list(album.iterdir()):
                    _move_into(entry, target)
                album.rmdir()
            sync(album.parent)

    def remove(self, name: str) -> None:
        """Their pictures, and of a link only the link."""
        for album in self._albums_of(name):
            for picture in _pictures(album):
                self.remove_picture(picture)
        for link in self._absent_albums(name) + self._absent_within(name):
            link.unlink()  # or they would be enrolled again when its disk is back
            sync(link.parent)
        self.tidy(name)

    def tidy(self, name: str) -> None:
        """Remove the person's album, if it holds no picture and nothing of the user's."""
        for album in self._albums_of(name):
            if not _pictures(album):
                _detach(album)
                for path in (album / CACHE, album / ".DS_Store", *album.glob(".edgeface-*.part")):
                    path.unlink(missing_ok=True)
                for parent, _, _ in os.walk(album, topdown=False):
                    with suppress(OSError):
                        Path(parent).rmdir()
                sync(album.parent)

    def recover(self) -> None:
        """Clear up after a crash."""
        for parent, folders, files in os.walk(self.folder) if self.folder else ():
            for file in files:
                if re.fullmatch(r"\.edgeface-\w+\.part", file):
                    Path(parent, file).unlink()
            if _DETACHING in folders:
                folders.remove(_DETACHING)
                _finish_detaching(Path(parent))

    def _writable_album(self, name: str) -> Path:
        assert self.folder
        album = next(iter(self._albums_of(name)), self.folder / name)
        for level in (self.folder, album):
            make_folder(level, 0o750)
        _detach(album)
        return album

    def _detach_above(self, path: Path) -> None:
        for parent in reversed(path.parents):
            if self.folder in parent.parents:
                _detach(parent)

    def _albums_of(self, name: str) -> list[Path]:
        """Found by listing, so that no name is ever taken for a path."""
        return [album for album in self._subfolders() if person_name(album) == name]

    def _absent_albums(self, name: str) -> list[Path]:
        entries = self.folder.iterdir() if self.folder and self.folder.is_dir() else ()
        return [
            path for path in entries if _dangles(path) and unicodedata.normalize("NFC", path.name) == name
        ]

    def _absent_within(self, name: str) -> list[Path]:
        own = (album for album in self._albums_of(name) if not album.is_symlink())
        paths = (Path(parent, file) for album in own for parent, _, files in os.walk(album) for file in files)
        return [path for path in paths if _dangles(path)]

    def _subfolders(self) -> list[Path]:
        return subfolders(self.folder) if self.folder and self.folder.is_dir() else []


def _pictures(album: Path) -> list[Picture]:
    return [Picture.at(path) for path in media(album) if not path.is_dir()]


def _dangles(path: Path) -> bool:
    return path.is_symlink() and not path.exists()


def _move_into(entry: Path, album: Path) -> None:
    target = album / entry.name
    if _OURS.fullmatch(entry.name) and target.exists():  # the same picture
        entry.unlink()
        return
    while os.path.lexists(target):
        target = target.with_stem(f"{target.stem}+")
    shutil.move(entry, target)


def _detach(link: Path) -> None:
    """Replace a link to a folder by a folder of links to its pictures."""
    if not link.is_symlink():
        return
    original, staged = link.resolve(), link.parent / _DETACHING / link.name
    shutil.rmtree(staged.parent, ignore_errors=True)
    staged.mkdir(0o750, parents=True)
    for path in media(original):
        inner = staged / path.relative_to(original)
        inner.parent.mkdir(0o750, parents=True, exist_ok=True)
        inner.symlink_to(path)
    with suppress(OSError):
        (original / CACHE).unlink()
    link.unlink()
    _finish_detaching(link.parent)


def _finish_detaching(parent: Path) -> None:
    for staged in list((parent / _DETACHING).iterdir()):
        if not os.path.lexists(parent / staged.name):
            staged.rename(parent / staged.name)
    shutil.rmtree(parent / _DETACHING)
