"""Pictures and clips as they are played and saved."""

import io
import os
import socket
from contextlib import ExitStack
from datetime import datetime

import av
from PIL import ExifTags, Image


def test_saved_files_say_when_and_where(start, two_cameras, folder):
    home = start(cameras=two_cameras, storage__clips=True)
    visit = home.visit("woman")
    shown, began = home.ok("GET", f"/api/visits/{visit.id}"), datetime.fromtimestamp(visit.start).astimezone()
    picture, clip = home.ask("GET", shown["snapshot"]), home.ask("GET", shown["clip"])
    stem = f"{began:%Y-%m-%d_%H-%M-%S_UTC%z}_Front-door"
    assert f"{stem}.jpg" in picture.headers["Content-Disposition"]
    assert f"{stem}.mp4" in clip.headers["Content-Disposition"]

    image = Image.open(io.BytesIO(picture.body))
    assert image.tobytes() == Image.open(folder / visit.snapshot).tobytes()
    assert image.getexif()[ExifTags.Base.Model] == "Front door"
    times = image.getexif().get_ifd(ExifTags.IFD.Exif)
    taken = times[ExifTags.Base.DateTimeOriginal] + times[ExifTags.Base.OffsetTimeOriginal]
    assert datetime.strptime(taken, "%Y:%m:%d %H:%M:%S%z") == began.replace(microsecond=0)
    with av.open(io.BytesIO(clip.body)) as video:
        camera, _, time = video.metadata["title"].partition(", ")
    assert camera == "Front door"
    assert abs(datetime.strptime(time, "%Y-%m-%d %H:%M:%S %z") - began).total_seconds() < 60


def test_a_tile_shows_the_head_of_a_whole_frame(start, detector):
    home = start(storage__whole_frame=True)
    shown = home.ok("GET", f"/api/visits/{home.visit('man').id}")
    snapshot, tile = (Image.open(io.BytesIO(home.ok("GET", shown[key]))) for key in ("snapshot", "tile"))
    assert (snapshot.width, tile.width < 300, len(detector.detect(tile))) == (480, True, 1)


def test_paused_players_hold_no_thread_and_ranges_are_exact(start, folder):
    home = start(storage__clips=True)
    visit = home.visit("woman")
    path, head = f"/visits/{visit.id}/clip.mp4", (folder / visit.clip).read_bytes()
    os.truncate(folder / visit.clip, 60_000_000)
    with ExitStack() as players:
        for _ in range(8):
            player = players.enter_context(socket.create_connection(("127.0.0.1", home.app.port), timeout=60))
            player.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\nRange: bytes=10-\r\n\r\n".encode())
            assert player.recv(100).startswith(b"HTTP/1.1 206")
        assert home.ask("GET", "/health").status == 200
        assert home.ask("GET", path, headers={"Range": "bytes=5-104"}).body == head[5:105]
        assert home.ask("GET", path, headers={"Range": "bytes=-3"}).body == bytes(3)
