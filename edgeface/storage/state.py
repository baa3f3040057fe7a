"""What a folder holds besides visits and pictures, in `state.json`.

The history has a copy, so that damage to either loses no zone, mark or limit.
"""

import logging
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from edgeface.common.files import write_atomically
from edgeface.errors import SettingError
from edgeface.storage.files import damaged_name, sync
from edgeface.storage.names import unique_slug

log = logging.getLogger(__name__)

FILE = "state.json"
VERSION = 1


class View(Struct, frozen=True):
    """What was drawn on a camera's picture, in place of its configuration's."""

    ignore: tuple[tuple[float, float, float, float], ...]
    min_size: float | None


class Mark(Struct, frozen=True):
    """A thing that is not a face. It outlives the visits that it covers."""

    id: str
    camera: str
    time: float
    decoy: bytes
    picture: bytes  # a JPEG; empty if its visit had none
    visits: tuple[str, ...]


class ClockState(Struct):
    trusted: float | None = None  # the latest time that is believed
    lead: float = 0.0  # by which a doubted clock is ahead of that; 0 without doubt
    doubted_for: float = 0.0  # seconds of running


class State(Struct):
    version: int = VERSION
    max_mb: float | None = None
    clock: ClockState = msgspec.field(default_factory=ClockState)
    views: dict[str, View] = {}
    marks: list[Mark] = []
    settings: dict[str, Any] = {}
    slugs: dict[str, str] = {}  # by name: how it is written in files' names
    remarks: dict[str, str] = {}  # by the key of a person's picture
    gallery_is_behind: bool = False  # pictures have changed since it was built
    gallery_edits: list[tuple[str, str | None]] = []  # names still to be changed in it, or removed
    gallery_carries: list[str] = []  # those of the old names whose person has no pictures here
    gallery_problem: str | None = None
    needs_scrub: bool = False  # the history may hold a forgotten name in its free pages or its log


class StateFile:
    """`value` is changed in place, and then saved. Without a folder it is kept in memory."""

    def __init__(self, folder: Path | None) -> None:
        self.path = folder / FILE if folder else None
        self.value = State()
        self._saved: bytes | None = None

    def load(self) -> bool:
        """False if there is no usable file. A damaged one is set aside."""
        try:
            state = read_state(self.path.parent) if self.path else None
        except msgspec.DecodeError:
            assert self.path
            kept = self.path.replace(damaged_name(self.path.parent, "state"))
            log.warning(
                "%s is damaged. It is kept as %s, and the history's copy is used", self.path, kept.name
            )
            state = None
        self.value, self._saved = state or State(), None
        return state is not None

    def save(self) -> None:
        if (encoded := msgspec.json.encode(self.value)) == self._saved:
            return
        if self.path:
            write_atomically(self.path, encoded, 0o640)
            sync(self.path.parent)
        self._saved = encoded

    def copy(self) -> bytes:
        """For the history. It leaves out the sentences that the next build writes again."""
        return msgspec.json.encode(replace(self.value, gallery_problem=None, remarks={}))

    def slug(self, name: str | None) -> str:
        """Saved before it is used, so that no file has a slug that cannot be traced to its name."""
        slugs = self.value.slugs
        if name and name not in slugs:
            slugs[name] = unique_slug(name, slugs.values())
            try:
                self.save()
            except OSError:
                del slugs[name]
                raise
        return slugs[name] if name else ""


def read_state(folder: Path) -> State | None:
    path = folder / FILE
    try:
        state = msgspec.json.decode(path.read_bytes(), type=State)
    except FileNotFoundError:
        return None
    if state.version > VERSION:
        raise SettingError(f"{path}: version {state.version} needs a newer edgeface")
    return state


def state_from(settings: dict[str, Any]) -> State:
    """From the history's settings: its copy of the state, or what a history of version 1 has of one."""
    if "state" in settings:
        return msgspec.convert(settings["state"], State)
    views = {
        key.removeprefix("view "): msgspec.convert(view, View)
        for key, view in settings.items()
        if key.startswith("view ") and view
    }
    return State(views=views, clock=ClockState(settings.get("clock")))
