"""People, their pictures, and forgetting them."""

import itertools
import shutil
from typing import Any

from flask import Blueprint, Response, abort, jsonify, request

from edgeface.app.web import params
from edgeface.app.web.serializers import offers_json, people_json, person_json, picture_url, visit_json
from edgeface.app.web.server import MAX_UPLOAD_BYTES
from edgeface.errors import ImageError
from edgeface.images.video import is_video
from edgeface.storage import Picture, StaleError, clean_name

routes = Blueprint("people", __name__)

MOST_GROUPS = 24


@routes.get("/api/people")
def everyone() -> dict[str, Any]:
    household, groups = params.household(), params.suggestions().repeat_strangers()[:MOST_GROUPS]
    return {
        "people": people_json(),
        "strangers": [{"visit": visit_json(group[0]), "visits": len(group)} for group in groups],
        "problem": household.problem and f"New names are not in use: {household.problem}",
    }


@routes.get("/api/name")
def check_name() -> dict[str, Any]:
    """A typed name as it would be kept, and who has it already. `own` is that of a person being renamed."""
    household, typed = params.household(), request.args.get("name", "")
    name, names = household.spelling(typed), household.names()
    if name == request.args.get("own"):
        return {"name": clean_name(typed), "taken": False}  # at most its capitals change
    if name not in names:
        return {"name": name, "taken": False}
    numbered = (f"{name} {number}" for number in itertools.count(2))
    return person_json(name, params.store().people.pictures(name)) | {
        "taken": True,
        "elsewhere": household.enrolled_elsewhere(name),
        "free": next(other for other in numbered if other not in names),
    }


@routes.get("/api/person")
def person() -> dict[str, Any]:
    name, household, store = params.person(), params.household(), params.store()
    pictures = store.people.pictures(name)
    return person_json(name, pictures) | {
        "pictures": [
            {
                "file": picture.key,
                "address": picture_url(name, picture),
                "remark": store.remarks.get(picture.key),
            }
            for picture in pictures
        ],
        "visits": store.history.count(name),
        "elsewhere": household.enrolled_elsewhere(name),
    }


@routes.delete("/api/person")
def forget() -> dict[str, Any]:
    """`visits` is the number that the user agreed to."""
    strangers = [visit.id for visit in params.ticked_visits(None)]
    done = params.household().forget(
        params.person(), visits=request.args.get("visits", type=int), also=strangers
    )
    return {"notes": [*done.undone, *done.kept]}


@routes.get("/api/person/visits")
def offers() -> dict[str, Any]:
    """Strangers' visits that may be this person's. It reads all of their pictures."""
    return {"offers": offers_json(params.suggestions().as_stranger(params.person()))}


@routes.post("/api/person/visits")
def claim_visits() -> dict[str, Any]:
    """Give the person's name to strangers' visits."""
    name, visits = params.person(), params.ticked_visits(None)
    if visits:
        params.household().name_visits(visits, name, expect="existing", sure="sure" in request.args)
    return {"visits": len(visits)}


@routes.post("/api/person/rename")
def rename() -> dict[str, Any]:
    """It joins two people only if the user expects the new name to exist."""
    old, household, typed = params.person(), params.household(), request.args["to"]
    new = household.spelling(typed)
    if new == old:
        new = clean_name(typed)
    elif (taken := new in household.names()) != (params.expect() == "existing"):
        raise StaleError(
            f"Someone is called {new} already." if taken else f"Nobody is called {new} any more."
        )
    if new != old:
        household.rename(old, new)
    return {"name": new}


@routes.get("/api/person/picture")
def picture() -> Response:
    found = _picture()
    if is_video(found.path):
        abort(404, "It is a video.")
    return Response(params.household().thumbnail(found), mimetype="image/jpeg")


@routes.post("/api/person/picture")
def upload() -> dict[str, Any]:
    household = params.household()
    name = household.spelling(request.args["name"])
    request.max_content_length = MAX_UPLOAD_BYTES
    answers = {answer: answer in request.args for answer in ("sure", "replace")}
    with params.store().scratch_file() as path:
        with path.open("wb") as file:
            shutil.copyfileobj(request.stream, file)
        try:
            added = household.add_photograph(name, path, expect=params.expect(), **answers)
        except ImageError as error:
            abort(422, f"It cannot be used: {str(error).removeprefix(f'{path}: ')}.")
    return {"name": name, "added": added}


@routes.delete("/api/person/picture")
def remove_picture() -> Response:
    params.household().remove_picture(request.args["name"], _picture())
    return jsonify()


def _picture() -> Picture:
    """Only a file that is listed as this person's."""
    pictures = params.store().people.pictures(request.args["name"])
    found = next((picture for picture in pictures if picture.key == request.args["file"]), None)
    return found or abort(404, "There is no such picture.")
