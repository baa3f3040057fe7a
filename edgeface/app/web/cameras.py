"""Live pictures, and what is drawn on them."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from flask import Blueprint, Response, abort, jsonify, request

from edgeface.app.web import params
from edgeface.common.settings import from_mapping
from edgeface.storage import StorageError, View
from edgeface.tracking.scanner import default_min_size
from edgeface.tracking.settings import DetectionConfig

routes = Blueprint("cameras", __name__)

MOST_ZONES = 50
LEAST_SIZE = 15  # pixels, at the slider's end
RECENT_VISITS = 24  # in /state


@routes.get("/api/cameras/<key>/live")
def live(key: str) -> Response:
    camera = params.camera(key)
    jpeg, details = camera.view()
    if jpeg is None or not camera.is_live:
        reason = camera.health()["problems"].get("source")
        abort(503, f"No picture from the camera: {reason}" if reason else "No picture from the camera.")
    details["faces"] = [{k: face[k] for k in ("box", "name", "direction")} for face in details["faces"]]
    details["behind"] = camera.service.status.behind
    details["automatic_min_size"] = round(default_min_size(*details["size"]))
    return Response(jpeg, mimetype="image/jpeg", headers={"Edgeface-Live": json.dumps(details)})


@routes.get("/api/cameras/<key>/view")
def view(key: str) -> dict[str, Any]:
    camera = params.camera(key)
    current, configured = camera.detection(), camera.configured
    return {
        "ignore": current.ignore,
        "min_size": current.min_size,
        "configured": {"ignore": configured.ignore, "min_size": configured.min_size},
        "changed": current != configured,
        "least": LEAST_SIZE,
        "most": current.max_size or 10_000,
    }


@routes.put("/api/cameras/<key>/view")
def draw(key: str) -> Response:
    camera, table = params.camera(key), {"ignore": params.body("ignore", list)}
    if len(table["ignore"]) > MOST_ZONES:
        abort(422, f"A camera can have at most {MOST_ZONES} zones.")
    if (min_size := request.get_json().get("min_size")) is not None:
        table["min_size"] = min_size
    sent = from_mapping(DetectionConfig, table, "The drawing")
    checked = replace(camera.configured, ignore=sent.ignore, min_size=sent.min_size)
    params.store().set_view(camera.id, View(checked.ignore, checked.min_size))
    return jsonify()


@routes.delete("/api/cameras/<key>/view")
def reset(key: str) -> Response:
    params.store().set_view(params.camera(key).id, None)
    return jsonify()


@routes.get("/frame.jpg")
def frame() -> Response:
    jpeg, _ = params.camera(request.args.get("camera")).view()
    return Response(jpeg or abort(404, "No picture has come yet."), mimetype="image/jpeg")


@routes.get("/state")
def state() -> dict[str, Any]:
    camera, backend = params.camera(request.args.get("camera")), params.backend()
    naming = backend.gallery is not None and backend.gallery.current is not None
    latest = []
    with suppress(StorageError):  # it is among the problems
        latest = backend.store.history.find(kind="face", camera=camera.id, limit=RECENT_VISITS)
    visits = [
        {
            "id": visit.id,
            "track": visit.track,
            "time": visit.as_dict()["start"],
            "name": visit.name,
            "identified": visit.name is not None or (naming and not backend.store.is_active(visit.id)),
            "duration": None if visit.end is None else round(visit.end - visit.start, 3),
        }
        for visit in latest
    ]
    return {**camera.health(), **camera.view()[1], "visits": visits}
