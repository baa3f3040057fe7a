"""The history, and naming and deleting visits."""

from contextlib import suppress
from typing import Any

from flask import Blueprint, Response, abort, jsonify, request

from edgeface.app.web import params
from edgeface.app.web.serializers import offers_json, people_json, picture_url, visit_json
from edgeface.storage import StorageError, Visit

routes = Blueprint("visits", __name__)

PAGE = 48
LATEST = 12


@routes.get("/api/latest")
def latest() -> dict[str, Any]:
    backend = params.backend()
    problems = [f"{part}: {problem}" for part, problem in backend.health()["problems"].items()]
    hints = {camera.name: camera.service.status.hint for camera in backend.cameras.values()}
    problems += [f"{camera}: {hint}" for camera, hint in hints.items() if hint]
    visits = []
    with suppress(StorageError):  # it is among the problems
        visits = backend.store.history.find(limit=LATEST)
    return {"visits": [visit_json(visit) for visit in visits], "problems": problems}


@routes.get("/api/filters")
def filters() -> dict[str, Any]:
    backend = params.backend()
    history = backend.store.history
    names = backend.household.names() if backend.household else sorted(history.names(), key=str.casefold)
    return {"names": names, "cameras": list(dict.fromkeys([*backend.cameras, *history.cameras()]))}


@routes.get("/api/visits")
def history() -> dict[str, Any]:
    given = request.args
    before = given.get("before", type=int)
    visits = params.store().history.find(
        given.get("person"),
        given.get("kind"),
        given.get("camera"),
        params.moment("since"),
        params.moment("until"),
        before=None if before is None else max(0, min(before, 2**62)),
        limit=PAGE + 1,
    )
    following = visits[PAGE - 1].number if len(visits) > PAGE else None
    return {"visits": [visit_json(visit) for visit in visits[:PAGE]], "next": following}


@routes.get("/api/visits/<key>")
def details(key: str) -> dict[str, Any]:
    return visit_json(params.visit(key))


@routes.get("/api/visits/<key>/options")
def options(key: str) -> dict[str, Any]:
    """What can be done to it."""
    visit, store, household = params.visit(key), params.store(), params.backend().household
    mark = store.mark_of(key)
    learnable = visit.name and visit.snapshot and household and not household.has_learned(visit)
    return {
        "mark": mark and mark.id,
        "can_mark": visit.kind == "face" and store.history.decoy(key) is not None,
        "can_confirm": bool(learnable and not params.household().enrolled_elsewhere(visit.name or "")),
        # Visits that were recorded by an earlier release share a clip, which began with the first of them.
        "clip_offset": max((visit.start - other.start for other in _sharing_clip(visit)), default=0),
    }


@routes.get("/api/visits/<key>/naming")
def naming(key: str) -> dict[str, Any]:
    """Who it might be, and what else to name with it. It may read all of a person's pictures."""
    visit, suggestions = params.visit(key), params.suggestions()
    if visit.name is None:
        return {"people": people_json(), "offers": offers_json(suggestions.same_stranger(visit))}
    visits, pictures = suggestions.same_mistake(visit)
    # A photograph was chosen by someone who knew the person, so only the user can say that it is wrong.
    photographs = [
        {"id": picture.key, "tile": picture_url(visit.name, picture), "sure": False} for picture in pictures
    ]
    return {"people": people_json(), "offers": photographs + offers_json(visits)}


@routes.get("/api/visits/<key>/deletion")
def deletion(key: str) -> dict[str, Any]:
    """What deleting it would do now, in sentences."""
    visit, store, household = params.visit(key), params.store(), params.backend().household
    effects = ["The visit and its picture are deleted for good."]
    if store.path(visit.clip) or store.is_recording(visit):
        shared = len(_sharing_clip(visit)) > 1
        effects.append("Its clip stays, since another visit is in it." if shared else "Its clip goes too.")
    if household and visit.name and household.has_learned(visit):
        last = len(store.people.pictures(visit.name)) == 1
        effects.append(
            f"It gave the only picture of {visit.name}, who will no longer be recognised."
            if last
            else f"{visit.name} is no longer recognised by its picture."
        )
    if store.mark_of(key):
        effects.append("The mark stays, so the thing still starts no visits.")
    return {"effects": effects}


@routes.delete("/api/visits/<key>")
def delete(key: str) -> Response:
    params.store().delete_visits([params.visit(key).id])
    return jsonify()


@routes.post("/api/visits/<key>/name")
def name(key: str) -> dict[str, Any]:
    """Name or correct it, with the ticked visits and photographs. No name makes them a stranger's."""
    visit, household = params.visit(key), params.household()
    if visit.kind != "face":
        abort(409, "This visit has no face to name.")
    visits, ticked = [visit, *params.ticked_visits(visit.name, besides=key)], params.ticked()
    pictures = [
        picture for picture in params.store().people.pictures(visit.name or "") if picture.key in ticked
    ]
    if "name" not in request.args:
        household.unname_visits(visits, pictures)
        return {"name": None, "visits": len(visits), "notes": []}
    given = household.spelling(request.args["name"])
    sure = "sure" in request.args
    unusable = household.name_visits(visits, given, expect=params.expect(), sure=sure, pictures=pictures)
    notes = [f"Nothing was learned from the picture: {unusable}."] if unusable else []
    return {"name": given, "visits": len(visits), "notes": notes}


def _sharing_clip(visit: Visit) -> list[Visit]:
    return params.store().history.with_clips([visit.clip]) if visit.clip else []
