"""A visit's picture and clip, named and tagged so that a saved copy says when and where it was taken."""

import io
import struct
import threading
from pathlib import Path
from typing import Any

from flask import Blueprint, Response, abort, request, send_file
from PIL import ExifTags, Image
from werkzeug.wsgi import wrap_file

from edgeface.app.web import params
from edgeface.app.web.serializers import camera_name, file_stem, local_start
from edgeface.storage import Visit
from edgeface.storage.archive import cut
from edgeface.tracking.portrait import encode_jpeg

routes = Blueprint("media", __name__)
_decoding = threading.Lock()  # a page asks for many tiles at once, and a whole frame takes megabytes


@routes.get("/visits/<key>/snapshot.jpg")
def snapshot(key: str) -> Response:
    visit = params.visit(key)
    return send_file(io.BytesIO(_tagged(_jpeg(visit), visit)), download_name=f"{file_stem(visit)}.jpg")


@routes.get("/visits/<key>/tile.jpg")
def tile(key: str) -> Response:
    """Head and shoulders, even where the snapshot is of the whole frame."""
    jpeg = _jpeg(params.visit(key))
    if crop := params.store().history.crop(key):
        with _decoding:
            jpeg = encode_jpeg(cut(jpeg, crop), quality=85)
    return Response(jpeg, mimetype="image/jpeg")


@routes.get("/visits/<key>/clip.mp4")
def clip(key: str) -> Response:
    visit = params.visit(key)
    path = params.store().path(visit.clip) or abort(404, "It has no clip.")
    return _send_ranges(path.absolute(), f"{file_stem(visit)}.mp4")


def _send_ranges(path: Path, name: str) -> Response:
    """Like `send_file`, but a paused player holds no thread and nothing is copied to a temporary file.

    Waitress sends an open file by itself, from its position and for Content-Length bytes. Werkzeug would hide
    the file inside an iterator whenever a range is asked for, as every player does.
    """
    response = send_file(path, download_name=name)
    if response.status_code == 206:
        response.close()
        file: Any = path.open("rb")
        file.seek(response.content_range.start)
        response.response = wrap_file(request.environ, file)
    return response


def _jpeg(visit: Visit) -> bytes:
    store = params.store()
    path = store.path(visit.snapshot)
    return path.read_bytes() if path else store.pictures.get(visit.id) or abort(404, "It has no picture.")


def _tagged(jpeg: bytes, visit: Visit) -> bytes:
    """With an EXIF segment spliced in, which leaves the pixels exactly as they were recorded."""
    start, exif = local_start(visit), Image.Exif()
    camera = camera_name(visit)[:200]
    exif[ExifTags.Base.ImageDescription] = f"{camera}, {start:%Y-%m-%d %H:%M:%S %z}".encode()
    exif[ExifTags.Base.Model] = camera.encode()
    exif[ExifTags.IFD.Exif] = {
        ExifTags.Base.DateTimeOriginal: f"{start:%Y:%m:%d %H:%M:%S}",
        ExifTags.Base.OffsetTimeOriginal: start.isoformat()[-6:],
    }
    segment = exif.tobytes()
    return jpeg[:2] + struct.pack(">2sH", b"\xff\xe1", len(segment) + 2) + segment + jpeg[2:]
