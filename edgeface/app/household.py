"""What a household does with its visitors: name, correct, rename and forget them."""

import hashlib
import json
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from edgeface.app import strangers
from edgeface.app.archive import Archive
from edgeface.app.builder import Builder
from edgeface.app.faces import Faces, Likeness
from edgeface.app.history import HistoryError, Visit, among
from edgeface.app.intake import plain
from edgeface.app.people import People, clean_name
from edgeface.common.extras import needs
from edgeface.errors import DataError, EdgefaceError, ImageError
from edgeface.watch.config import Config
from edgeface.watch.outputs.base import OutputError
from edgeface.watch.reloading import GalleryFile

LEARNED_AT_ONCE = 5  # pictures, of the visits that are named together
MOST_PICTURES = 200  # of one person


class Doubt(DataError):
    """A face does not look like the person whom it is said to be."""


class Forgotten(NamedTuple):
    visits: int
    pictures: int
    undone: list[str]  # what could not be removed, and why


class Household:
    """Threads may share it. A change is in the history at once, and in the gallery a moment later."""

    def __init__(self, config: Config, archive: Archive, gallery: GalleryFile, faces: Faces) -> None:
        assert config.storage
        self.people = People(config.storage.people or config.storage.folder / "people")
        self.builder = Builder(self.people.folder, config.gallery_path, config.detection.model)
        self.faces = faces
        self._config, self._archive, self._gallery = config, archive, gallery
        self._history = archive.history
        self._signing = threading.Lock()

    def names(self) -> list[str]:
        known = {*self.people.names(), *self._gallery.names, *self._history.distinct("name")}
        return sorted(known, key=str.casefold)

    def spelling(self, typed: str) -> str:
        """A known name as it is known, in whatever case it was typed. Any other, cleaned."""
        names = self.names()
        if typed in names:
            return typed
        name = clean_name(typed)
        return name if name in names else next((n for n in names if n.casefold() == name.casefold()), name)

    def name_visits(self, visits: Sequence[Visit], name: str, sure: bool = False) -> str | None:
        """Name them and learn from their pictures. Returns why none could be learned from, if so."""
        # One snapshot must not take the place of all that a gallery from elsewhere knows of them.
        elsewhere = name in self._gallery.names and name not in self.people.names()
        found = [
            (visit, f"{name} was enrolled elsewhere" if elsewhere else self._likeness(visit))
            for visit in visits[:LEARNED_AT_ONCE]
        ]
        usable = [(visit, likeness) for visit, likeness in found if not isinstance(likeness, str)]
        if usable:
            self._check(name, usable[0][1], sure)
        self.unlearn(visits, keeping=name)
        self._archive.set_name([visit.id for visit in visits], name)
        for visit, likeness in usable:
            self.people.add(name, _file_of(visit), likeness.jpeg)
        if not usable:
            return str(found[0][1])
        self.builder.start()
        return None

    def has_learned(self, visit: Visit) -> bool:
        return any(path.name == _file_of(visit) for path in self.people.pictures(visit.name or ""))

    def unlearn(self, visits: Sequence[Visit], keeping: str | None = None) -> None:
        """Take these visits' pictures from whoever got them by mistake."""
        files = set(map(_file_of, visits))
        for name, pictures in self.people.albums().items():
            for path in pictures:
                if name != keeping and path.name in files:
                    with suppress(DataError):  # the page shows why the gallery is behind
                        self.remove_picture(name, path)

    def add_photograph(self, name: str, path: Path, sure: bool = False) -> None:
        likeness = self.faces.read(path)
        if isinstance(likeness, str):
            raise DataError(f"It cannot be used: {likeness}.")
        self._check(name, likeness, sure)
        self.people.add(name, f"photo-{hashlib.sha256(likeness.jpeg).hexdigest()[:16]}.jpg", likeness.jpeg)
        self.builder.start()

    def remove_picture(self, name: str, path: Path) -> None:
        """With their last picture, a person leaves the gallery. Their visits stay."""
        if self.people.pictures(name) != [path]:
            path.unlink()
            self.builder.start()
            return
        with self.builder.pause():
            path.unlink()
            self.people.tidy(name)
            self._rebuild(name, remove=[name])

    def rename(self, old: str, new: str) -> None:
        """To a name that is taken, it makes one person of the two."""
        with self.builder.pause():
            joining = new in self.people.names()
            self.people.rename(old, new)
            try:
                self._rebuild(old, rename={old: new})
            except DataError:
                if not joining:
                    self.people.rename(new, old)
                raise
        self._archive.rename(old, new)

    def forget(self, name: str) -> Forgotten:
        """Remove all that can be removed. After a failure, doing it again finishes the work."""
        undone = []
        with self.builder.pause():
            pictures = len(self.people.pictures(name))
            others = {*self.people.names(), *self._gallery.names} - {name}
            # A name that came from a file's name has lost its punctuation.
            spellings = {n for n in self._history.distinct("name") if plain(n) == plain(name) != ""} - others
            self.people.remove(name)
            # First, for the room that it makes, and again for a visit that was named in the meantime.
            visits = self._archive.forget([name, *spellings])
            try:
                self._rebuild(name, remove=[name])
            except DataError as error:
                undone.append(f"The gallery still knows them: {error}")
        visits += self._archive.forget([name, *spellings])
        return Forgotten(visits, pictures, undone + self.remove_traces(name))

    def remove_traces(self, name: str) -> list[str]:
        """From the database's free pages and from the broker. Returns what could not be done."""
        undone = []
        try:
            self._history.scrub()
        except HistoryError as error:
            undone.append(f"The history may still hold their name: {error}")
        try:
            for camera in self._config.each_camera():
                if camera.mqtt:
                    with needs("camera"):
                        from edgeface.watch.outputs.mqtt import forget
                    forget(camera.mqtt, name)
        except (OutputError, EdgefaceError) as error:
            undone.append(f"The MQTT broker may still hold their name: {error}")
        return undone

    def alike(self, visit: Visit) -> list[Visit]:
        if visit.name or visit.kind != "face":
            return []
        comparer = self.faces.comparer
        self._sign_in_the_background()
        ids = strangers.alike(self._history, visit.id, comparer.features, comparer.same)
        return sorted(self._history.where(among("id"), ids), key=lambda other: ids.index(other.id))

    def repeat_strangers(self) -> list[list[str]]:
        self._sign_in_the_background()
        return strangers.groups(self._history, self.faces.comparer.features, self.faces.comparer.same)

    def _check(self, name: str, likeness: Likeness, sure: bool) -> None:
        pictures = self.people.pictures(name)
        if len(pictures) >= MOST_PICTURES:
            raise DataError(f"{name} has {len(pictures)} pictures, which is the limit. Remove some first.")
        if not sure and self.faces.unlike(likeness.vector, pictures):
            raise Doubt(
                f"It does not look like the other pictures of {name}. A wrong one causes wrong names."
            )

    def _likeness(self, visit: Visit) -> Likeness | str:
        if (path := self._archive.path(visit.snapshot)) is None:
            return "no stored picture"
        crops = self._history.run("SELECT crop FROM faces WHERE id = ? AND crop IS NOT NULL", visit.id)
        try:
            return self.faces.read(path, json.loads(crops[0][0]) if crops else None)
        except ImageError:
            return "the picture is damaged"

    def _rebuild(self, name: str, remove: Sequence[str] = (), rename: dict[str, str] | None = None) -> None:
        """Wait for a gallery without this name."""
        self._gallery.refresh()
        if name in self._gallery.names or (
            self._gallery.current is None and self._config.gallery_path.exists()
        ):
            self.builder.build(remove, rename)
            self._gallery.refresh()

    def _sign_in_the_background(self) -> None:
        unsigned = list(
            {*strangers.unsigned(self._history, self.faces.comparer.features)} - self._archive.here
        )
        if unsigned and self._signing.acquire(blocking=False):
            threading.Thread(target=self._sign, args=(unsigned,), name="signatures", daemon=True).start()

    def _sign(self, ids: list[str]) -> None:
        try:
            for visit in self._history.where(among("id"), ids):
                likeness = self._likeness(visit)
                self._history.run(
                    "INSERT INTO faces (id, features, signature) SELECT id, ?, ? FROM visits WHERE id = ? "
                    "ON CONFLICT DO UPDATE SET features = excluded.features, signature = excluded.signature",
                    self.faces.comparer.features,
                    b"" if isinstance(likeness, str) else strangers.pack(likeness.vector),
                    visit.id,
                )
        except EdgefaceError:
            pass  # the recorder reports a history that cannot be written, and the next look tries again
        finally:
            self._signing.release()


def _file_of(visit: Visit) -> str:
    return f"visit-{visit.id}.jpg"
