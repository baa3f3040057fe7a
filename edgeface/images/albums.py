"""A folder with a subfolder of pictures and videos for each person."""

import os
import unicodedata
from pathlib import Path

from edgeface.errors import DataError
from edgeface.images import find_images
from edgeface.images.video import is_video

# Folders that `edgeface label`, archivers and file servers leave behind.
NOT_PEOPLE = frozenset({"contact-sheets", "__MACOSX", "@eaDir", "lost+found"})
# In a person's subfolder, the vectors of their pictures.
CACHE = ".edgeface-vectors.npz"


def subfolders(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if _shown(entry.name) and entry.is_dir())


def person_name(subfolder: Path) -> str:
    # macOS spells accents in two code points where others use one.
    name = unicodedata.normalize("NFC", subfolder.name)
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise DataError(f"{str(subfolder)!r}: a name must be valid UTF-8 without control characters")
    return name


def loose_files(folder: Path) -> list[Path]:
    """The pictures and videos that lie in nobody's folder."""
    return [file for file in media(folder) if file.parent == folder and file.is_file()]


def media(folder: Path) -> list[Path]:
    videos: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = filter(_shown, folders)
        videos += (Path(parent, name) for name in names if _shown(name) and is_video(name))
    files = {*find_images([folder]), *videos}
    return sorted(file for file in files if all(map(_shown, file.relative_to(folder).parts)))


def _shown(name: str) -> bool:
    return not name.startswith(".") and name not in NOT_PEOPLE
