"""Carrying out a change. Each may be cut short at any step and done again from the start."""

import logging
from collections.abc import Callable, Collection
from datetime import datetime
from typing import assert_never

from edgeface.storage import changes
from edgeface.storage.archive import Archive
from edgeface.storage.files import damaged_copies
from edgeface.storage.names import parse_name
from edgeface.storage.people import People, Picture, photo_file, visit_file
from edgeface.storage.state import Mark

log = logging.getLogger(__name__)


class Editor:
    """The gallery takes seconds to build, so a change only notes in the state what that still needs."""

    def __init__(self, archive: Archive, people: People) -> None:
        self.revision = 0  # counts the changes to people's pictures
        self.edits_in_hand = 0  # of the gallery's edits, those that a build has taken
        self._archive, self._people = archive, people
        self._history, self._state = archive.history, archive.state

    def apply(self, change: changes.Change) -> None:
        match change:
            case changes.NameVisits():
                self._name_visits(change)
            case changes.AddPicture(name, jpeg):
                self._add_picture(name, photo_file(jpeg), jpeg)
            case changes.RemovePicture(name, key):
                self._take_pictures(lambda picture: picture.key == key, "removed by a user")
                self._people.tidy(name)
            case changes.Rename(old, new, enrolled_elsewhere):
                if enrolled_elsewhere and old not in self._state.value.gallery_carries:
                    self._state.value.gallery_carries.append(old)
                self._rename(old, new)
            case changes.Forget(name, also):
                self._forget(name, also)
            case changes.DeleteVisits(visits):
                self._take_pictures(lambda picture: picture.visit in visits, "its visit is deleted")
                self._archive.delete(self._history.get_many(visits), "a user asked")
            case changes.AddMark(mark):
                self._add_mark(mark)
            case changes.RemoveMarks(marks):
                self._remove_marks(marks)
            case changes.CorrectTimes():
                self._correct_times(change)
            case _:
                assert_never(change)

    def _add_mark(self, mark: Mark) -> None:
        if mark not in self._state.value.marks:
            self._state.value.marks = [*self._state.value.marks, mark]
            self._state.save()
        for visit in self._history.get_many(mark.visits):
            learned = [p.path for p in self._people.pictures(visit.name or "") if p.visit == visit.id]
            self._history.hide(visit, learned[0].read_bytes() if learned else None)
        self._history.flush()  # before the only other copy goes
        self._take_pictures(lambda picture: picture.visit in mark.visits, "its visit is not a face")
        self._archive.relabel(mark.visits)

    def _remove_marks(self, ids: Collection[str]) -> None:
        state = self._state.value
        visits = [visit for mark in state.marks if mark.id in ids for visit in mark.visits]
        for visit, name, jpeg in self._history.held(visits):
            if jpeg:
                self._add_picture(name, visit_file(visit), jpeg)
        self._history.unhide(visits)
        self._archive.relabel(visits)
        self._history.flush()
        state.marks = [mark for mark in state.marks if mark.id not in ids]

    def _name_visits(self, change: changes.NameVisits) -> None:
        name = change.name
        self._take_pictures(
            lambda picture: picture.visit in change.visits or picture.key in change.pictures,
            "its visit has another name",
            sparing=name,
            to=name if change.move_pictures else None,
        )
        for visit, jpeg in change.learned.items():
            assert name
            self._add_picture(name, visit_file(visit), jpeg)
        self._history.set_name(change.visits, name, change.batch)
        self._archive.relabel(change.visits)

    def _rename(self, old: str, new: str) -> None:
        self._people.rename(old, new)
        self._edit_gallery(old, new)
        if self._people.pictures(new):
            self.pictures_change()
        self._history.rename(old, new)
        self._archive.relabel([visit.id for visit in self._history.find(new)])
        self._state.value.slugs.pop(old, None)

    def _forget(self, name: str, also: Collection[str]) -> None:
        archive = self._archive
        visits = self._history.find(name) + [v for v in self._history.get_many(also) if v.name is None]
        archive.erase(visits, self._state.value.slugs.get(name))  # first, for the room that it makes
        self._edit_gallery(name, None)
        self._history.drop_name(name)
        self._state.value.needs_scrub = True
        self._state.value.slugs.pop(name, None)
        for path in damaged_copies(archive.files.folder) if archive.files else ():
            path.unlink()
            log.info("deleted %s: it may hold someone who is forgotten", path.name)
        if count := len(self._people.pictures(name)):
            log.info("deleting a person's pictures (%d): they are forgotten", count)
        self._people.remove(name)

    def _correct_times(self, change: changes.CorrectTimes) -> None:
        self._history.set_starts(change.starts)
        self._archive.relabel(change.starts, retime=True)
        for file, time in change.samples.items():
            files = self._archive.files
            assert files
            files.move(file, files.name("samples", datetime.fromtimestamp(time), parse_name(file)[1]))

    def _add_picture(self, name: str, file: str, jpeg: bytes) -> None:
        self.pictures_change()
        self._people.add(name, file, jpeg)

    def _take_pictures(
        self,
        chosen: Callable[[Picture], bool],
        reason: str,
        sparing: str | None = None,
        to: str | None = None,
    ) -> None:
        """Move or delete pictures. With their last one, a person leaves the gallery."""
        for name, pictures in self._people.albums().items():
            if name == sparing or not (taken := list(filter(chosen, pictures))):
                continue
            self.pictures_change()
            if taken == pictures:
                self._edit_gallery(name, None)
            for picture in taken:
                if to:
                    self._people.move(picture, to)
                else:
                    self._people.remove_picture(picture)
                    log.info("deleted a person's picture: %s", reason)
            self._people.tidy(name)

    def pictures_change(self) -> None:
        self.revision += 1
        self._state.value.gallery_is_behind, self._state.value.gallery_problem = True, None
        self._state.save()

    def _edit_gallery(self, old: str, new: str | None) -> None:
        state = self._state.value
        self.revision += 1
        if state.gallery_edits[self.edits_in_hand :][-1:] != [(old, new)]:
            state.gallery_edits = [*state.gallery_edits, (old, new)]
        state.remarks = {key: remark for key, remark in state.remarks.items() if old not in remark}
        state.gallery_problem = None
        self._state.save()
