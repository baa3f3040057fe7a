"""Keep a gallery in step with a folder of people, as people are added, changed, renamed and forgotten."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from edgeface.common.extras import needs
from edgeface.detector import Detector
from edgeface.errors import DataError, ModelError
from edgeface.gallery import Gallery
from edgeface.images.albums import media, person_name, subfolders
from edgeface.recognition.doubts import Doubt
from edgeface.recognition.enrolment import check_plan, enroll, features_identifier, load_features
from edgeface.recognition.methods import Method
from edgeface.recognition.reading import Reader
from edgeface.runtime.onnxfile import outline
from edgeface.runtime.session import read_model

if TYPE_CHECKING:
    from edgeface.recognition.linear_gallery import Group


@dataclass(frozen=True)
class Report:
    names: tuple[str, ...]  # who is in the gallery now
    skipped: dict[Path, str]  # the files that gave no face, and why
    doubts: list[Doubt]


def is_outdated(gallery: Path, features: Path | None = None) -> bool:
    """Whether the gallery was enrolled with other features than `update` would use. False if unreadable."""
    try:
        used = outline(read_model(gallery, "gallery")).metadata.get("edgeface.features")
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
) -> Report:
    """Enrol `folder` by the default method, reading only the files that are new or changed.

    `features` is a user's network, to be used in place of the shipped one.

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
    read = Reader(chosen.sampler(detector or Detector()), report, cache=True).read_people(found.items())
    people = {name: samples for name, samples in read.items() if samples}
    if not people and not kept:
        gallery.unlink(missing_ok=True)
        return Report((), skipped, [])
    enrolment = enroll(people, method, chosen, kept)
    enrolment.save(gallery)
    return Report((*people, *(name for group in kept for name in group.names)), skipped, enrolment.doubts)


def _absent_people(
    path: Path, present: Collection[str], remove: Collection[str], rename: Mapping[str, str]
) -> list["Group"]:
    if not path.exists():
        return []
    names = {name: rename.get(name, name) for name in Gallery(path).names if name not in remove}
    absent = {old: new for old, new in names.items() if new not in present}
    if not absent:
        return []
    if len(set(absent.values())) < len(absent):
        raise DataError(f"{path}: two of its people would have one name")
    with needs("train"):
        from edgeface.recognition.linear_gallery import read_groups
    try:
        groups = [group.only(absent) for group in read_groups(path.read_bytes())]
    except (KeyError, ValueError) as error:
        raise DataError(
            f"{path} has people whose pictures are not here ({', '.join(absent.values())}), and was made by "
            "another method, so they cannot be carried over; add their pictures, or remove the file"
        ) from error
    return [group for group in groups if group.names]
