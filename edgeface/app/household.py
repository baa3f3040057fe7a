"""What a household does with its visitors: name, correct, rename and forget them."""

import threading
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from edgeface.app.builder import Builder
from edgeface.app.faces import Faces, FoundFace
from edgeface.app.forgetting import Forgotten, clear_broker, kept_files, traces
from edgeface.common.arrays import Floats
from edgeface.errors import DataError, EdgefaceError, ImageError
from edgeface.recognition.samples import POOR
from edgeface.storage import Picture, StaleError, Store, Visit
from edgeface.storage.names import known_spelling
from edgeface.watch.config import Config
from edgeface.watch.reloading import GalleryFile

LEARNED_AT_ONCE = 5  # pictures, of the visits that are named together
MOST_PICTURES = 200  # of one person
MOST_COMPARED = 12  # of a person's pictures, with a new one
MOST_EMBEDDED = 1000  # of the latest visits, after the features have changed

Expect = Literal["new", "existing"] | None  # what the page took a name to be


class Doubt(DataError):
    """A face does not look like the person whom it is said to be."""


class NameTaken(DataError):
    def __init__(self, name: str) -> None:
        super().__init__(f"There is already someone called {name}.")
        self.name = name


class EnrolledElsewhere(DataError):
    """A photograph would take the place of all that the gallery knows of someone."""


class Household:
    """Threads may share it. A change is in the history at once, and in the gallery a moment later."""

    def __init__(
        self, config: Config, store: Store, gallery: GalleryFile, builder: Builder, faces: Faces
    ) -> None:
        self.faces, self.features = faces, faces.comparer.features
        self._config, self._store, self._gallery, self._builder = config, store, gallery, builder
        self._embedding = threading.Lock()

    @property
    def problem(self) -> str | None:
        """Why new names are not in use."""
        return self._builder.problem

    def names(self) -> list[str]:
        known = {*self._store.people.names(), *self._enrolled(), *self._store.history.names()}
        return sorted(known, key=str.casefold)

    def spelling(self, typed: str) -> str:
        return known_spelling(typed, self.names())

    def enrolled_elsewhere(self, name: str) -> bool:
        return name in self._enrolled() and not self._store.people.pictures(name)

    def has_learned(self, visit: Visit) -> bool:
        return visit.id in self._store.people.learned(visit.name or "")

    def thumbnail(self, picture: Picture) -> bytes:
        return self.faces.thumbnail(picture.path)

    def picture_embeddings(self, name: str, latest: int = MOST_PICTURES) -> list[tuple[Picture, Floats]]:
        found = ((p, self.faces.embedding(p.path)) for p in self._store.people.pictures(name)[-latest:])
        return [(picture, embedding) for picture, embedding in found if embedding is not None]

    def name_visits(
        self,
        visits: Sequence[Visit],
        name: str,
        *,
        expect: Expect = None,
        sure: bool = False,
        pictures: Collection[Picture] = (),
    ) -> str | None:
        """Name them and learn from their pictures. Returns why none could be learned from, if so.

        `pictures` are photographs that came with their old name, and move to the new one.
        """
        expect = self._expect(name, expect)
        # One snapshot must not take the place of all that a gallery from elsewhere knows of them.
        elsewhere = self.enrolled_elsewhere(name)
        learned: dict[str, FoundFace] = {}
        reason = f"{name} was enrolled elsewhere"
        for visit in () if elsewhere else visits[: 3 * LEARNED_AT_ONCE]:
            if isinstance(found := _usable(self._face_of(visit)), str):
                reason = found
            elif len(learned := learned | {visit.id: found}) == LEARNED_AT_ONCE:
                break
        if learned:
            self._check(name, next(iter(learned.values())), sure)
        with self._store.exclusively():
            self._expect(name, expect)
            jpegs = {visit: found.jpeg for visit, found in learned.items()}
            self._store.name_visits([visit.id for visit in visits], name, jpegs, pictures, not elsewhere)
        return None if learned else reason

    def unname_visits(self, visits: Iterable[Visit], pictures: Collection[Picture] = ()) -> None:
        self._store.name_visits([visit.id for visit in visits], None, pictures=pictures)

    def add_photograph(
        self, name: str, path: Path, *, expect: Expect = None, sure: bool = False, replace: bool = False
    ) -> bool:
        """False if they have this photograph already."""
        expect = self._expect(name, expect)
        if isinstance(found := _usable(self.faces.in_photograph(path)), str):
            raise DataError(f"It cannot be used: {found}.")
        if self.enrolled_elsewhere(name) and not replace:
            raise EnrolledElsewhere(
                f"{name} was enrolled elsewhere. Photographs added here replace what was learned there."
            )
        self._check(name, found, sure)
        with self._store.exclusively():
            self._expect(name, expect)
            return self._store.add_picture(name, found.jpeg)

    def remove_picture(self, name: str, picture: Picture) -> None:
        """With their last picture, a person leaves the gallery. Their visits stay."""
        self._store.remove_picture(name, picture)
        if not self._store.people.pictures(name):
            self._wait_for_gallery()

    def rename(self, old: str, new: str) -> None:
        """To a name that is taken, it makes one person of the two."""
        with self._store.exclusively():
            self._expect(old, "existing")
            if old != new and self.enrolled_elsewhere(old) and self.enrolled_elsewhere(new):
                raise DataError(f"{old} and {new} were both enrolled elsewhere, so join them there.")
            self._store.rename(old, new, self.enrolled_elsewhere(old))
        self._wait_for_gallery()

    def forget(self, name: str, *, visits: int | None = None, also: Collection[str] = ()) -> Forgotten:
        """`visits` is how many the user was told of. `also` are visits that they made as a stranger."""
        store = self._store
        with store.exclusively():
            count, pictures = store.history.count(name), len(store.people.pictures(name))
            if visits not in (None, count):
                raise StaleError(f"{name} has {count} {'visit' if count == 1 else 'visits'} by now.")
            count += sum(visit.name is None for visit in store.history.get_many(also))
            store.forget(name, also)
        self._wait_for_gallery()
        undone = traces(name, store.people, self._gallery, self.problem, "forget" in store.problems())
        return Forgotten(
            count, pictures, undone + clear_broker(self._config, name), kept_files(name, store.people)
        )

    def embed_missing(self) -> None:
        """In the background, for visits that are known only by their picture, or by another network."""
        missing = self._store.history.without_embedding(self.features, MOST_EMBEDDED)
        missing = [visit for visit in missing if not self._store.is_active(visit.id)]
        if missing and self._embedding.acquire(blocking=False):
            threading.Thread(target=self._embed, args=(missing,), name="embeddings", daemon=True).start()

    def _embed(self, visits: list[Visit]) -> None:
        try:
            with suppress(
                EdgefaceError, OSError
            ):  # the store reports its failures; the next look tries again
                for visit in sorted(visits, key=lambda visit: visit.name is not None):
                    found = self._face_of(visit)
                    embedding = None if isinstance(found, str) else found.embedding
                    self._store.set_embedding(visit.id, self.features, embedding)
        finally:
            self._embedding.release()

    def _enrolled(self) -> set[str]:
        """The gallery's names as they are about to be. One that cannot be removed stays in the list."""
        names = set(self._gallery.names)
        for old, new in self._store.gallery_edits:
            if old in names and (new or not self.problem):
                names = names - {old} | ({new} if new else set())
        return names

    def _expect(self, name: str, expect: Expect) -> Expect:
        """Returns what must still hold when the slow part of the work is done."""
        known = name in self.names()
        if expect == "new" and known:
            raise NameTaken(name)
        if expect == "existing" and not known:
            raise StaleError(f"{name} has been renamed or forgotten in the meantime.")
        return "existing" if known else expect

    def _check(self, name: str, found: FoundFace, sure: bool) -> None:
        if (count := len(self._store.people.pictures(name))) >= MOST_PICTURES:
            raise DataError(f"{name} has {count} pictures, which is the limit. Remove some first.")
        others = [] if sure else [vector for _, vector in self.picture_embeddings(name, MOST_COMPARED)]
        if self.faces.comparer.unlike(found.embedding, others):
            raise Doubt(
                f"It does not look like the other pictures of {name}. A wrong one causes wrong names."
            )

    def _face_of(self, visit: Visit) -> FoundFace | str:
        current = self._store.history.get(visit.id)  # its file may have been renamed
        if current is None or (path := self._store.path(current.snapshot)) is None:
            return "no stored picture"
        try:
            return self.faces.in_snapshot(path, self._store.history.crop(visit.id))
        except ImageError:
            return "the picture is damaged"

    def _wait_for_gallery(self) -> None:
        with suppress(DataError):  # `problem` says why it is behind
            self._builder.build()


def _usable(found: FoundFace | str) -> FoundFace | str:
    return POOR if not isinstance(found, str) and found.poor else found
