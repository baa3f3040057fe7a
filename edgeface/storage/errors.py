"""How the store fails."""

import errno

from edgeface.errors import DataError, EdgefaceError

NO_SPACE = (errno.ENOSPC, errno.EDQUOT)


class StorageError(EdgefaceError):
    """The folder cannot be read or written at present."""


class FolderInUseError(StorageError):
    """Another process owns the folder."""


class StaleError(DataError):
    """A request rests on something that has changed since."""
