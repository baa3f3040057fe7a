"""The Flask application: the guard, the page, and the addresses that programs use."""

from pathlib import Path
from typing import Any

from flask import Flask, Response, g, jsonify, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException, NotFound, Unauthorized

from edgeface.app.household import Doubt, EnrolledElsewhere, NameTaken
from edgeface.app.web import cameras, marks, media, people, visits
from edgeface.app.web.access import Access
from edgeface.app.web.backend import Backend
from edgeface.app.web.metrics import prometheus
from edgeface.app.web.params import body
from edgeface.errors import EdgefaceError
from edgeface.storage import StaleError, StorageError
from edgeface.watch.config import PageConfig

PAGES = ("/", "/history", "/visits/<_id>", "/people", "/person", "/cameras/<_id>", "/marks")
MAX_JSON_BYTES = 100_000
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def make_site(config: PageConfig, backend: Backend) -> Flask:
    site = Flask(__name__)
    access = Access(config, backend.store)
    site.config["MAX_CONTENT_LENGTH"] = MAX_JSON_BYTES
    for part in (cameras, visits, media, marks, people):
        site.register_blueprint(part.routes)
    _answer_failures(site, access)
    shell = Path(site.root_path, "static", "index.html").read_bytes()

    @site.before_request
    def guard() -> ResponseReturnValue | None:
        g.backend = backend
        access.check_origin()
        if isinstance(request.routing_exception, NotFound) and "text/html" in request.headers.get(
            "Accept", ""
        ):
            return Response(shell, 404, mimetype="text/html")  # a mistyped address, which the page explains
        if request.endpoint not in ("static", "page", "sign_in") and not access.admits():
            raise Unauthorized("Sign in, or give the token.")
        return None

    @site.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        # No face stays in a browser's cache after its owner is forgotten.
        response.headers["Cache-Control"] = "no-cache" if request.endpoint == "static" else "no-store"
        if response.status_code == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response

    def page(_id: str = "") -> ResponseReturnValue:
        """One file for every view, and for signing in."""
        admitted = access.admits()
        if admitted and access.locked and "token" in request.args:
            # The page's own requests then go by the cookie.
            return access.sign_in(Response(shell, mimetype="text/html"))
        return Response(shell, 200 if admitted else 401, mimetype="text/html")

    for rule in PAGES:
        site.add_url_rule(rule, view_func=page, strict_slashes=False)

    @site.post("/api/sign-in")
    def sign_in() -> Response:
        if not access.accepts(body("password", str)):
            raise Unauthorized(f"That is not the {access.secret_name}.")
        return access.sign_in(jsonify())

    @site.post("/api/sign-out")
    def sign_out() -> Response:
        return access.sign_out(jsonify())

    @site.get("/api/home")
    def overview() -> dict[str, Any]:
        named = [{"id": camera.id, "name": camera.name} for camera in backend.cameras.values()]
        return {"cameras": named, "stored": backend.store.folder is not None, "locked": access.locked}

    @site.get("/health")
    def health() -> ResponseReturnValue:
        found = backend.health()
        return found, 200 if found["ok"] else 503

    @site.get("/metrics")
    def metrics() -> Response:
        return Response(prometheus(backend), content_type="text/plain; version=0.0.4")

    return site


def _answer_failures(site: Flask, access: Access) -> None:
    """Each as JSON, with a sentence for the user under `error`."""

    @site.errorhandler(HTTPException)
    def refused(error: HTTPException) -> ResponseReturnValue:
        headers = [header for header in error.get_headers() if header[0] != "Content-Type"]
        wanted = {"secret": access.secret_name} if error.code == 401 else {}
        return {"error": error.description, **wanted}, error.code or 500, headers

    @site.errorhandler(EdgefaceError)
    def unusable(error: EdgefaceError) -> ResponseReturnValue:
        """A `question` is answered by repeating the request with its `key`. `stale` asks for a fresh page."""
        name = request.args.get("name")
        if isinstance(error, Doubt):
            question = {"key": "sure", "title": f"Is this really {name}?", "agree": "Yes, it is"}
        elif isinstance(error, EnrolledElsewhere):
            question = {"key": "replace", "title": f"Replace {name}'s face?", "agree": "Replace"}
        elif isinstance(error, StaleError | NameTaken):
            return {"error": str(error), "stale": True}, 409
        else:
            return {"error": str(error)}, 503 if isinstance(error, StorageError) else 422
        return {"error": str(error), "question": question}, 409

    @site.errorhandler(OSError)
    def unsaved(error: OSError) -> ResponseReturnValue:
        return {"error": f"The disk refused: {error.strerror}."}, 503
