"""Forgetting someone from the command line, and checking that nothing is left of them."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from edgeface.app.builder import Builder
from edgeface.common.extras import needs
from edgeface.errors import DataError, EdgefaceError
from edgeface.storage import StorageError, Store, read_history
from edgeface.storage.changes import Forget, Journal
from edgeface.storage.errors import FolderInUseError
from edgeface.storage.people import People
from edgeface.storage.state import State, read_state
from edgeface.watch.config import Config
from edgeface.watch.outputs.base import OutputError
from edgeface.watch.reloading import GalleryFile

PATIENCE = 180.0  # seconds for the folder's owner, which may first have to finish another enrolment


class Forgotten(NamedTuple):
    visits: int
    pictures: int
    undone: list[str]  # what could not be removed, and why
    kept: list[str]  # on the user's own files, which stay


class Forgetter:
    """It owns the folder for a moment if nobody does. Otherwise it asks the owner, and waits."""

    def __init__(self, config: Config) -> None:
        assert config.storage
        self._config, self._folder = config, config.storage.folder
        self._store = Store(self._folder, people=config.storage.people, command="forget")
        self._gallery = GalleryFile(config.gallery_path, optional=True)

    def names(self) -> list[str]:
        with self._owning(), closing(read_history(self._folder)) as history:
            known = {
                *history.names(),
                *history.held_names(),
                *self._store.people.names(),
                *self._gallery.names,
            }
        return sorted(known, key=str.casefold)

    def forget(self, name: str) -> Forgotten:
        visits, pictures = self._count(name), len(self._store.people.pictures(name))
        entry, deadline = None, time.monotonic() + PATIENCE
        while True:
            with self._owning() as owner:
                if owner:
                    self._store.forget(name)
                    self._build()
                    break
            entry = entry or Journal(self._folder).add(Forget(name))
            if not entry.exists() and self._gallery_is_done(name):
                break
            if time.monotonic() > deadline:
                raise DataError("the running edgeface has not finished. The request is recorded, and it will")
            time.sleep(0.2)
        self._gallery.refresh()
        state = self._state()
        undone = ["Their visits could not be deleted."] if self._count(name) else []
        undone += traces(name, self._store.people, self._gallery, state.gallery_problem, state.needs_scrub)
        undone += clear_broker(self._config, name)
        return Forgotten(visits, pictures, undone, kept_files(name, self._store.people))

    @contextmanager
    def _owning(self) -> Iterator[bool]:
        with closing(self._store):
            try:
                self._store.open([*self._gallery.names, *(one.camera for one in self._config.each_camera())])
            except FolderInUseError:
                owner = False
            else:
                self._store.check()
                owner = True
            yield owner

    def _build(self) -> None:
        with closing(Builder(self._config, self._store, self._gallery)) as builder, suppress(DataError):
            builder.build()

    def _count(self, name: str) -> int:
        with closing(read_history(self._folder)) as history:
            return history.count(name)

    def _state(self) -> State:
        return read_state(self._folder) or State()

    def _gallery_is_done(self, name: str) -> bool:
        state = self._state()
        return bool(state.gallery_problem) or (name, None) not in state.gallery_edits


def traces(
    name: str, people: People, gallery: GalleryFile, problem: str | None, unscrubbed: bool
) -> list[str]:
    """What the folder still has of them. `problem` is why the gallery could not be built."""
    cause = problem or gallery.problem or "the running edgeface uses another gallery"
    found = {
        "Their pictures could not be deleted.": bool(people.pictures(name)),
        f"The gallery still knows them: {cause}": name in gallery.names,
        f"The gallery may still know them: {cause}": name not in gallery.names and bool(gallery.problem),
        "The history may still hold their name; it is cleared as soon as possible.": unscrubbed,
    }
    try:
        people.check_present()
    except StorageError as error:
        found[f"Their pictures could not be reached: {error}"] = True
    return [sentence for sentence, applies in found.items() if applies]


def kept_files(name: str, people: People) -> list[str]:
    return [f"{album} stays, since it holds files that are not pictures." for album in people.leftovers(name)]


def clear_broker(config: Config, name: str) -> list[str]:
    """Returns what could not be done."""
    try:
        for camera in config.each_camera():
            if camera.mqtt:
                with needs("camera"):
                    from edgeface.watch.outputs.mqtt import forget
                forget(camera.mqtt, name)
    except (OutputError, EdgefaceError) as error:
        return [f"The MQTT broker may still hold their name: {error}"]
    return []
