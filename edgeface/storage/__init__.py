"""The one owner of a storage folder. No other code runs SQL, or renames or deletes there.

store       what the rest of edgeface calls
folder      takes the lock, and finishes what a crash or damage interrupted
changes     what a user asked for, written down before it is done; `editing` does it
archive     visits together with their files, on top of `history` (SQL) and `files`
people      a folder of pictures for each person
state       zones, marks and limits, which outlive a damaged history
"""

from edgeface.storage.clips import Clip
from edgeface.storage.errors import StaleError, StorageError
from edgeface.storage.folder import read_history
from edgeface.storage.history import FaceData, History, Visit
from edgeface.storage.names import clean_name
from edgeface.storage.pending import Sighting
from edgeface.storage.people import Picture
from edgeface.storage.retention import Limits
from edgeface.storage.state import Mark, View
from edgeface.storage.store import Store

__all__ = [
    "Clip",
    "FaceData",
    "History",
    "Limits",
    "Mark",
    "Picture",
    "Sighting",
    "StaleError",
    "StorageError",
    "Store",
    "View",
    "Visit",
    "clean_name",
    "read_history",
]
