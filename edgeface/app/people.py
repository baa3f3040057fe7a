"""The folder of people's pictures, as `edgeface enroll` reads it: a subfolder for each person."""

import shutil
import unicodedata
from pathlib import Path

from edgeface.common.files import make_folder, write_atomically
from edgeface.errors import DataError
from edgeface.images.albums import NOT_PEOPLE, media, person_name, subfolders

LONGEST_NAME = 60


def clean_name(typed: str) -> str:
    """The name as it is kept. It is also a folder's name, so what a folder cannot have is refused."""
    name = " ".join(unicodedata.normalize("NFC", typed).split())
    if not name:
        raise DataError("Type a name.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise DataError("A name cannot hold control characters.")
    if len(name) > LONGEST_NAME:
        raise DataError(f"A name can have at most {LONGEST_NAME} characters.")
    if "/" in name or "\\" in name or name.startswith("."):
        raise DataError("A name cannot hold a slash or start with a dot.")
    if name in NOT_PEOPLE or name.casefold() == "stranger":
        raise DataError(f"{name} is a reserved word, not a name.")
    return name


class People:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()

    def names(self) -> set[str]:
        return set(map(person_name, self._subfolders()))

    def pictures(self, name: str) -> list[Path]:
        """Videos count too."""
        return [file for folder in self._folders(name) for file in media(folder)]

    def albums(self) -> dict[str, list[Path]]:
        return {person_name(folder): media(folder) for folder in self._subfolders()}

    def add(self, name: str, file: str, jpeg: bytes) -> None:
        folder = next(iter(self._folders(name)), self.folder / name)
        for level in (self.folder, folder):
            make_folder(level, 0o750)
        write_atomically(folder / file, jpeg)

    def rename(self, old: str, new: str) -> None:
        """If the new name has a folder already, the two are joined."""
        for folder in self._folders(old):
            target = next(iter(self._folders(new)), self.folder / new)
            if not target.exists() or target.samefile(folder):
                folder.rename(self.folder / new)
                continue
            for entry in [entry for entry in folder.iterdir() if not entry.name.startswith(".")]:
                moved = target / entry.name
                while moved.exists():
                    moved = moved.with_stem(f"{moved.stem}+")
                shutil.move(entry, moved)
            _delete(folder)

    def remove(self, name: str) -> None:
        for folder in self._folders(name):
            _delete(folder)

    def tidy(self, name: str) -> None:
        """Remove the person's folder if it holds nothing of the user's."""
        for folder in self._folders(name):
            if all(entry.name.startswith(".") for entry in folder.iterdir()):
                _delete(folder)

    def _folders(self, name: str) -> list[Path]:
        """Found by listing, so that no name is ever taken for a path."""
        return [folder for folder in self._subfolders() if person_name(folder) == name]

    def _subfolders(self) -> list[Path]:
        return subfolders(self.folder) if self.folder.is_dir() else []


def _delete(folder: Path) -> None:
    if folder.is_symlink():  # to an album of the user's, which is not ours to delete
        folder.unlink()
    else:
        shutil.rmtree(folder)
