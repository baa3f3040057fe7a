"""Keep a gallery in step with a folder of people, as people are added, changed, renamed and forgotten."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from edgeface.detector import Detector
from edgeface.errors import DataError
from edgeface.gallery import Gallery
from edgeface.images.albums import media, person_name, subfolders
from edgeface.recognition.doubts import Doubt
from edgeface.recognition.enrolment import Kept, check_plan, enroll, sampler_for, shipped_features
from edgeface.recognition.graph import stored_people
from edgeface.recognition.methods import LEARNED, Method
from edgeface.recognition.reading import Reader
from edgeface.runtime.onnxfile import outline


@dataclass(frozen=True)
class Report:
    names: tuple[str, ...]  # who is in the gallery now
    skipped: dict[Path, str]  # the files that gave no face, and why
    doubts: list[Doubt]


def update(
    folder: Path,
    gallery: Path,
    remove: Collection[str] = (),
    rename: Mapping[str, str] | None = None,
    detector: Detector | None = None,
) -> Report:
    """Enrol `folder` by the default method, reading only the files that are new or changed.

    The gallery's people who have no subfolder stay as they are, unless they are in `remove`; `rename` gives
    them new names. If they cannot stay, a DataError says so and nothing is written. Someone whose subfolder
    has no usable face is left out. When nobody is left, the gallery is deleted.
    """
    method = Method()
    found = {subfolder: media(subfolder) for subfolder in (subfolders(folder) if folder.exists() else ())}
    present = {person_name(subfolder) for subfolder in found}
    check_plan(len(present), method, gallery)
    kept = _absent_people(gallery, present, remove, rename or {})
    check_plan(len(present) + len(kept), method, gallery)

    skipped: dict[Path, str] = {}

    def report(file: Path, cause: str | Exception) -> None:
        skipped[file] = str(cause).removeprefix(f"{file}: ")

    read = Reader(sampler_for(method, detector or Detector()), report, cache=True).read_people(found.items())
    people = {name: samples for name, samples in read.items() if samples}
    if not people and not kept:
        gallery.unlink(missing_ok=True)
        return Report((), skipped, [])
    enrolment = enroll(people, method, kept)
    enrolment.save(gallery)
    return Report((*people, *kept), skipped, enrolment.doubts)


def _absent_people(
    path: Path, present: Collection[str], remove: Collection[str], rename: Mapping[str, str]
) -> Kept:
    if not path.exists():
        return {}
    gallery = Gallery(path)
    absent = [
        (rename.get(name, name), index)
        for index, name in enumerate(gallery.names)
        if name not in remove and rename.get(name, name) not in present
    ]
    if not absent:
        return {}
    if len(dict(absent)) < len(absent):
        raise DataError(f"{path}: two of its people would have one name")
    refusal = DataError(
        f"{path} has people whose pictures are not here ({', '.join(dict(absent))}), and was made by another "
        "method or release, so they cannot be carried over; add their pictures, or remove the file"
    )
    if gallery.features != shipped_features(LEARNED).comparer.features:
        raise refusal
    try:
        people = stored_people(outline(path.read_bytes()).metadata, len(gallery.names))
    except (KeyError, ValueError) as error:
        raise refusal from error
    return {name: people[index] for name, index in absent}
