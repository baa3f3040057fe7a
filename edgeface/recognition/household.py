"""Keep a gallery in step with a folder of people, as people are added, changed, renamed and forgotten."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from edgeface.detector import Detector
from edgeface.errors import DataError, ModelError
from edgeface.images.albums import media, person_name, subfolders
from edgeface.recognition.doubts import Doubt
from edgeface.recognition.enrolment import (
    Enrolment,
    Features,
    check_plan,
    enroll,
    features_identifier,
    load_features,
    shipped_features,
)
from edgeface.recognition.linear_gallery import Group, read_groups, write_gallery
from edgeface.recognition.methods import Method
from edgeface.recognition.reading import Reader
from edgeface.recognition.samples import Sampler
from edgeface.runtime.onnxfile import outline
from edgeface.runtime.session import read_model


@dataclass(frozen=True)
class Report:
    names: tuple[str, ...]  # who is in the gallery now
    skipped: dict[Path, str]  # the files that gave no face, and why
    doubts: list[Doubt]


def is_outdated(gallery: Path, features: Path | None = None) -> bool:
    """Whether the gallery was enrolled with other features than `update` would use. False if unreadable."""
    try:
        used = outline(read_model(gallery, "gallery"), nodes=False).metadata.get("edgeface.features")
    except ModelError:
        return False
    return used != features_identifier(features)


def update(
    folder: Path,
    gallery: Path,
    remove: Collection[str] = (),
    rename: Mapping[str, str] | None = None,
    detector: Detector | None = None,
    features: Path | None = None,
    sampler: Callable[[Features], Sampler] | None = None,
) -> Report:
    """Enrol `folder` by the default method, reading only the files that are new or changed.

    `features` is a user's network, to be used in place of the shipped one. `sampler` makes what reads the
    files, in place of a plain one with `detector`.

    The gallery's people who have no subfolder stay as they are, unless they are in `remove`; `rename` gives
    them new names. If they cannot stay, a DataError says so and nothing is written. Someone whose subfolder
    has no usable face is left out. When nobody is left, the gallery is deleted.
    """
    method = Method()
    found = {subfolder: media(subfolder) for subfolder in (subfolders(folder) if folder.exists() else ())}
    present = {person_name(subfolder) for subfolder in found}
    check_plan(len(present), method, gallery)
    kept = _absent_people(gallery, present, remove, rename or {})
    check_plan(len(present) + sum(len(group.names) for group in kept), method, gallery)

    skipped: dict[Path, str] = {}

    def report(file: Path, cause: str | Exception) -> None:
        skipped[file] = str(cause).removeprefix(f"{file}: ")

    chosen = load_features(method, features)
    reader = Reader(
        sampler(chosen) if sampler else chosen.sampler(detector or Detector()), report, cache=True
    )
    read = reader.read_people(found.items())
    del reader  # and its sessions
    people = {name: samples for name, samples in read.items() if samples}
    if not people and not kept:
        gallery.unlink(missing_ok=True)
        return Report((), skipped, [])
    enrolment = enroll(people, method, chosen, kept)
    names = *people, *(name for group in kept for name in group.names)
    del kept, chosen  # megabytes, which the trial of the new gallery needs
    shipped_features.cache_clear()
    enrolment.save(gallery)
    return Report(names, skipped, enrolment.doubts)


def edit(gallery: Path, remove: Collection[str], rename: Mapping[str, str]) -> None:
    """Only remove and rename people, which takes neither their pictures nor the features."""
    if kept := _absent_people(gallery, (), remove, rename):
        Enrolment(write_gallery(kept), []).save(gallery)
    else:
        gallery.unlink(missing_ok=True)


def _absent_people(
    path: Path, present: Collection[str], remove: Collection[str], rename: Mapping[str, str]
) -> list[Group]:
    if not path.exists():
        return []
    try:  # without the session of a `Gallery`, which takes several times the file's size
        known = json.loads(outline(read_model(path, "gallery"), nodes=False).metadata["edgeface.names"])
    except (KeyError, ValueError) as error:
        raise ModelError(f"{path}: the gallery is damaged; run edgeface enroll again") from error
    names = {name: rename.get(name, name) for name in known if name not in remove}
    absent = {old: new for old, new in names.items() if new not in present}
    if not absent:
        return []
    if len(set(absent.values())) < len(absent):
        raise DataError(f"{path}: two of its people would have one name")
    try:
        groups = [group.only(absent) for group in read_groups(path.read_bytes())]
    except (KeyError, ValueError) as error:
        raise DataError(
            f"{path} has people whose pictures are not here ({', '.join(absent.values())}), and was made by "
            "another method, so they cannot be carried over; add their pictures, or remove the file"
        ) from error
    return [group for group in groups if group.names]
