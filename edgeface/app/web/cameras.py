"""Live pictures, and what is drawn on them."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from flask import Blueprint, Response, abort, jsonify, request

from edgeface.app.archive import IN_MEMORY
from edgeface.app.history import HistoryError
from edgeface.app.web import asked
from edgeface.common.settings import from_mapping
from edgeface.tracking.settings import DetectionConfig

routes = Blueprint("cameras", __name__)

MOST_ZONES = 50
LEAST_SIZE = 15  # the slider's end, which stands for the detector's own smallest face


@routes.get("/api/cameras/<key>/live")
def live(key: str) -> Response:
    camera = asked.camera(key)
    jpeg, details = camera.view()
    if jpeg is None or not camera.is_live:
        abort(503, "No picture from the camera.")
    details["faces"] = [{k: face[k] for k in ("box", "name", "direction")} for face in details["faces"]]
    details["behind"] = camera.service.status.behind
    return Response(jpeg, mimetype="image/jpeg", headers={"Edgeface-Live": json.dumps(details)})


@routes.get("/api/cameras/<key>/view")
def view(key: str) -> dict[str, Any]:
    camera = asked.camera(key)
    drawn = camera.drawn()
    limits = {"least": LEAST_SIZE, "most": drawn.max_size or 10_000}
    return {
        "ignore": drawn.ignore,
        "min_size": drawn.min_size,
        "changed": drawn != camera.configured,
        **limits,
    }


@routes.put("/api/cameras/<key>/view")
def draw(key: str) -> Response:
    camera, table = asked.camera(key), {"ignore": asked.body("ignore", list)}
    if len(table["ignore"]) > MOST_ZONES:
        abort(422, f"A camera can have at most {MOST_ZONES} zones.")
    if (min_size := request.get_json().get("min_size")) is not None:
        table["min_size"] = min_size
    sent = from_mapping(DetectionConfig, table, "The drawing")
    camera.draw(replace(camera.configured, ignore=sent.ignore, min_size=sent.min_size))
    return jsonify()


@routes.delete("/api/cameras/<key>/view")
def reset(key: str) -> Response:
    asked.camera(key).draw(None)
    return jsonify()


@routes.get("/frame.jpg")
def frame() -> Response:
    jpeg, _ = asked.camera(request.args.get("camera")).view()
    return Response(jpeg or abort(404, "No picture has come yet."), mimetype="image/jpeg")


@routes.get("/state")
def state() -> dict[str, Any]:
    camera, app = asked.camera(request.args.get("camera")), asked.app()
    naming = app.gallery is not None and app.gallery.current is not None
    latest = []
    with suppress(HistoryError):  # it is among the problems
        latest = app.archive.history.where("+camera = ? AND kind = 'face'", camera.id, limit=IN_MEMORY)
    visits = [
        {
            "id": visit.id,
            "track": visit.track,
            "time": visit.as_dict()["start"],
            "name": visit.name,
            "identified": naming and (visit.name is not None or visit.id not in app.archive.here),
            "duration": None if visit.end is None else round(visit.end - visit.start, 3),
        }
        for visit in latest
    ]
    return {**camera.health(), **camera.view()[1], "visits": visits}
