"""Visits and people as the page gets them, with the addresses of their pictures."""

import zlib
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from flask import url_for

from edgeface.app.suggestions import Suggestion
from edgeface.app.web import params
from edgeface.images.video import is_video
from edgeface.storage import Picture, Visit
from edgeface.storage.names import slugify


def visit_json(visit: Visit) -> dict[str, Any]:
    store, camera = params.store(), params.backend().cameras.get(visit.camera)
    active, recording = store.is_active(visit.id), store.is_recording(visit)
    snapshot = tile = None
    if (active and visit.snapshot) or store.path(visit.snapshot) or visit.id in store.pictures:
        # A visit gets better pictures as it goes on, and the page fetches one whose address is new.
        version = zlib.crc32(f"{active} {visit.snapshot}".encode())
        snapshot = url_for("media.snapshot", key=visit.id, v=version)
        tile = url_for("media.tile", key=visit.id, v=version)
    return visit.as_dict() | {
        "in_progress": active,
        "here": active and camera is not None and camera.is_live,
        "snapshot": snapshot,
        "tile": tile,
        "clip": url_for("media.clip", key=visit.id) if store.path(visit.clip) and not recording else None,
        "recording": recording,
        "file_stem": file_stem(visit),
    }


def offers_json(suggestions: Iterable[Suggestion]) -> list[dict[str, Any]]:
    """Visits for the user to tick, the sure ones first."""
    ordered = sorted(suggestions, key=lambda suggestion: not suggestion.sure)
    return [visit_json(visit) | {"sure": sure} for visit, sure in ordered]


def people_json() -> list[dict[str, Any]]:
    albums = params.store().people.albums()
    return [person_json(name, albums.get(name, [])) for name in params.household().names()]


def person_json(name: str, pictures: Iterable[Picture]) -> dict[str, Any]:
    """With one of their pictures, or else that of their last visit, and that visit."""
    still = next((picture for picture in pictures if not is_video(picture.path)), None)
    seen = next(map(visit_json, params.store().history.find(name, limit=1)), None)
    return {
        "name": name,
        "picture": picture_url(name, still) if still else seen and seen["tile"],
        "seen": seen,
    }


def picture_url(name: str, picture: Picture) -> str:
    return url_for("people.picture", name=name, file=picture.key)


def camera_name(visit: Visit) -> str:
    camera = params.backend().cameras.get(visit.camera)
    return camera.name if camera else visit.camera


def local_start(visit: Visit) -> datetime:
    return datetime.fromtimestamp(visit.start).astimezone()


def file_stem(visit: Visit) -> str:
    """Such as `2026-06-01_14-03-22_UTC+0200_Front-door`, which every file system takes."""
    camera = slugify(camera_name(visit))[:60] or visit.camera
    return f"{local_start(visit):%Y-%m-%d_%H-%M-%S_UTC%z}_{camera}"
