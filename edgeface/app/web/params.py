"""A request's parameters. Whatever is missing or of the wrong kind ends it with a clear answer."""

from datetime import datetime
from typing import TypeVar

from flask import abort, g, request

from edgeface.app.camera import Camera
from edgeface.app.household import Expect, Household
from edgeface.app.suggestions import Suggestions
from edgeface.app.web.backend import Backend
from edgeface.storage import Store, Visit

T = TypeVar("T")


def backend() -> Backend:
    running: Backend = g.backend
    return running


def store() -> Store:
    return backend().store


def household() -> Household:
    return backend().household or abort(409, "Naming people needs storage, which is off.")


def suggestions() -> Suggestions:
    return Suggestions(store(), household())


def camera(key: str | None) -> Camera:
    """The first, for no id."""
    cameras = backend().cameras
    return cameras.get(key or next(iter(cameras))) or abort(404, "There is no such camera.")


def visit(key: str) -> Visit:
    return store().history.get(key) or abort(404, "This visit is gone, or never was.")


def person() -> str:
    name = request.args["name"]
    return name if name in household().names() else abort(404, f"Nobody is called “{name}”.")


def expect() -> Expect:
    """Whether the user takes the name for a new person's or a known one's, which may since have changed."""
    given = request.args.get("expect")
    return "new" if given == "new" else "existing" if given == "existing" else None


def ticked() -> list[str]:
    """The ids of the offered visits and pictures that the user chose."""
    return list(dict.fromkeys(map(str, body("also", list)))) if request.is_json else []


def ticked_visits(name: str | None, besides: str | None = None) -> list[Visit]:
    """Those that still have the name under which they were offered."""
    found = store().history.get_many([key for key in ticked() if key != besides])
    return [visit for visit in found if visit.kind == "face" and visit.name == name]


def body(key: str, kind: type[T]) -> T:
    sent = request.get_json()
    value = sent.get(key) if isinstance(sent, dict) else None
    return value if isinstance(value, kind) else abort(400, f"{key} is missing, or of the wrong kind.")


def moment(key: str) -> float | None:
    try:
        return datetime.fromisoformat(request.args[key]).timestamp() if key in request.args else None
    except (ValueError, OverflowError):
        abort(400, f"{key} must be a time such as 2026-06-01T12:00.")
