"""Things that were marked as not a face."""

from datetime import datetime
from typing import Any

from flask import Blueprint, Response, abort, url_for

from edgeface.app.suggestions import marks_of_thing, visits_of_thing
from edgeface.app.web import params
from edgeface.app.web.serializers import offers_json
from edgeface.storage import Mark

routes = Blueprint("marks", __name__)


@routes.get("/api/marks")
def listing() -> dict[str, Any]:
    marks = [
        {
            "id": mark.id,
            "camera": mark.camera,
            "time": datetime.fromtimestamp(mark.time).astimezone().isoformat(timespec="seconds"),
            "picture": url_for("marks.picture", key=mark.id) if mark.picture else None,
        }
        for mark in params.store().marks()
    ]
    return {"marks": marks}


@routes.get("/api/marks/<key>/picture.jpg")
def picture(key: str) -> Response:
    return Response(_mark(key).picture, mimetype="image/jpeg")


@routes.delete("/api/marks/<key>")
def remove(key: str) -> dict[str, Any]:
    """With every other mark on the same thing, which would keep it silent."""
    marks = marks_of_thing(params.store(), _mark(key))
    params.store().remove_marks([mark.id for mark in marks])
    return {"marks": len(marks)}


@routes.get("/api/visits/<key>/not-a-face")
def offers(key: str) -> dict[str, Any]:
    return {"offers": offers_json(visits_of_thing(params.store(), params.visit(key)))}


@routes.post("/api/visits/<key>/not-a-face")
def add(key: str) -> dict[str, Any]:
    if params.visit(key).kind != "face":
        abort(409, "This visit has no face, or is marked already.")
    mark = params.store().add_mark(key, also=params.ticked())
    return {"id": mark.id, "visits": len(mark.visits)}


def _mark(key: str) -> Mark:
    found = next((mark for mark in params.store().marks() if mark.id == key), None)
    return found or abort(404, "This mark is gone.")
