import hashlib
import io
import json
import re
import signal
import subprocess
import sys
import threading
import time
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageChops

import edgeface
from edgeface.app.application import App
from edgeface.errors import ModelError
from edgeface.images.frame import Frame
from edgeface.storage import read_history
from edgeface.watch.config import load_config
from edgeface.watch.sources import SourceError


def metrics(home):
    lines = home.ok("GET", "/metrics").decode().splitlines()
    return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines if line[0] != "#")}


def test_the_documented_addresses_without_storage(start, until, tmp_path):
    home = start(storage__folder=None)
    home.show("woman")
    state = until(lambda: (state := home.ok("GET", "/state"))["visits"] and state["faces"] and state)
    assert (state["ok"], state["size"], state["problems"]) == (True, [480, 270], {})
    assert state["faces"][0].keys() >= {"box", "score", "yaw", "direction", "name", "track"}
    assert state["visits"][0].keys() >= {"track", "time", "name", "identified", "duration"}
    assert Image.open(io.BytesIO(home.ok("GET", "/frame.jpg"))).size == (480, 270)
    until(lambda: home.ask("GET", f"/visits/{state['visits'][0]['id']}/snapshot.jpg").status == 200)
    counted = metrics(home)
    assert counted['edgeface_events_total{event="enter"}'] == counted["edgeface_present"] == 1
    assert counted["edgeface_frames_total"] >= counted["edgeface_scans_total"] >= 3
    assert "needs storage" in home.ask("GET", "/api/people").body["error"]
    home.studios["camera"].showing = SourceError("unplugged")
    until(lambda: home.ask("GET", "/health").status == 503)
    assert (
        home.ask("GET", "/api/cameras/camera/live").body["error"] == "No picture from the camera: unplugged"
    )
    assert list(tmp_path.iterdir()) == []


def test_a_stalled_camera_holds_up_no_other(start, two_cameras, until):
    home = start(cameras=two_cameras, source__timeout=1)
    home.show(None, "door")
    visit = home.visit("man", "garden")
    assert visit.camera == "garden"
    health = until(lambda: (reply := home.ask("GET", "/health")).status == 503 and reply.body)
    assert {key: camera["ok"] for key, camera in health["cameras"].items()} == {"door": False, "garden": True}
    assert metrics(home)['edgeface_source_up{camera="door"}'] == 0
    assert home.ok("GET", "/state", camera="garden")["visits"][0]["id"] == visit.id
    assert home.visit("woman", "door").camera == "door"
    assert [len(home.ok("GET", "/api/visits", **q)["visits"]) for q in ({}, {"camera": "door"})] == [2, 1]


def test_a_camera_that_fails_for_good_leaves_the_other_to_finish(videos, folder, tmp_path):
    (tmp_path / "broken.mp4").write_bytes(b"no film")
    inputs = {"door": tmp_path / "broken.mp4", "garden": videos / "head-turn.mp4"}
    cameras = {key: {"source": {"input": str(path)}} for key, path in inputs.items()}
    app = App(load_config(None, {"cameras": cameras, "storage.folder": folder}))
    with pytest.raises(ValueError, match=r"broken\.mp4"):
        app.run()
    assert [(visit.camera, bool(visit.end)) for visit in read_history(folder).find()] == [("garden", True)]


def test_boxes_belong_to_the_picture_that_they_come_with(start, scenes, detector, overlap, until):
    home = start()
    home.show("woman")
    until(home.here)
    checked = 0
    for step in range(1, 9):
        home.studios["camera"].showing = ImageChops.offset(scenes["woman"], 25 * (step % 2), 0)
        home.frames(1)
        reply = home.ask("GET", "/api/cameras/camera/live")
        (actual,) = detector.detect(Image.open(io.BytesIO(reply.body)))
        for face in json.loads(reply.headers["Edgeface-Live"])["faces"]:
            assert overlap(face["box"], actual.box) > 0.65
            checked += 1
    assert checked >= 6


@pytest.mark.parametrize("drawing", [{"ignore": [[0.3, 0, 0.4, 0.7]]}, {"ignore": [], "min_size": 200}])
def test_what_is_drawn_applies_at_once_and_after_a_restart(start, drawing, until):
    home = start()
    home.ok("PUT", "/api/cameras/camera/view", drawing)
    for restart in (True, False):
        home.frames(2)
        home.show("woman")
        home.frames(12)
        assert home.history.find() == []
        if restart:
            home.stop()
            home = start()
    home.ok("DELETE", "/api/cameras/camera/view")
    until(home.history.find)


@pytest.mark.parametrize(("share", "visits"), [(1.08, 0), (0.85, 1)])
def test_the_smallest_face_is_a_true_limit(start, scenes, detector, share, visits):
    home, (face,) = start(), detector.detect(scenes["woman"])
    home.ok("PUT", "/api/cameras/camera/view", {"ignore": [], "min_size": share * face.box[3]})
    home.show("woman")
    home.frames(15)
    home.stop()
    assert len(read_history(home.app.store.folder).find()) == visits


def test_a_mark_covers_earlier_visits_outlives_them_and_silences_that_thing_alone(start, scenes):
    home = start()
    first, man, second = (home.visit(scene) for scene in ("woman", "man", "woman"))
    path = f"/api/visits/{second.id}/not-a-face"
    assert [(offer["id"], offer["sure"]) for offer in home.ok("GET", path)["offers"]] == [(first.id, True)]
    assert home.ok("POST", path, {"also": [first.id]})["visits"] == 2
    assert home.history.find() == [man]
    assert "The mark stays" in home.ok("GET", f"/api/visits/{second.id}/deletion")["effects"][-1]
    for visit in (first, second):
        home.ok("DELETE", f"/api/visits/{visit.id}")

    home.stop()
    home = start()
    home.studios["camera"].showing = ImageChops.offset(scenes["woman"], 5, -5).point(
        lambda level: 0.7 * level
    )
    home.frames(12)
    assert home.history.find() == [man]
    (mark,) = home.ok("GET", "/api/marks")["marks"]
    assert Image.open(io.BytesIO(home.ok("GET", mark["picture"]))).format == "JPEG"
    assert home.visit("man").kind == "face"


def test_undo_removes_every_mark_on_the_thing(start):
    home = start()
    visits = [home.visit(scene) for scene in ("woman", "woman", "man")]
    marks = [home.ok("POST", f"/api/visits/{visit.id}/not-a-face")["id"] for visit in visits]
    assert home.ok("DELETE", f"/api/marks/{marks[0]}") == {"marks": 2}
    assert [mark["id"] for mark in home.ok("GET", "/api/marks")["marks"]] == marks[2:]
    home.visit("woman")
    assert len(home.history.find()) == 3


def test_a_frozen_picture_is_not_live_long_before_the_timeout(start, until):
    home = start(source__timeout=300)
    home.show("woman")
    until(lambda: any(visit["here"] for visit in home.ok("GET", "/api/latest")["visits"]))
    home.show(None)
    until(lambda: home.ask("GET", "/api/cameras/camera/live").status == 503)
    assert [visit["here"] for visit in home.ok("GET", "/api/latest")["visits"]] == [False]


def test_a_stream_that_comes_in_segments_stays_live_between_them(start, scenes, monkeypatch, until):
    def one_segment(_studio):
        grey, rgb = np.asarray(scenes["nobody"].convert("L")), np.asarray(scenes["nobody"])
        yield from (Frame(grey, number / 10, lambda: rgb) for number in range(150))
        over.wait()

    home, over = start(source__timeout=1), threading.Event()
    camera, studio = home.app.cameras["camera"], home.studios["camera"]
    before = camera.service.status.frames
    monkeypatch.setattr(type(studio), "frames", one_segment)
    studio.showing = SourceError("reconnecting")
    try:
        until(lambda: camera.service.status.frames > before + 100)
        time.sleep(3)
        assert home.ask("GET", "/api/cameras/camera/live").status == 200
    finally:
        over.set()


def test_health_and_metrics_name_the_models_and_the_problems(start, two_cameras, photograph, folder, until):
    home = start(cameras=two_cameras)
    model = hashlib.sha256(
        (Path(edgeface.__file__).parent / "models/edgeface.onnx").read_bytes()
    ).hexdigest()[:12]
    assert [home.ok("GET", "/health")[key] for key in ("model", "gallery")] == [model, None]
    home.ok("POST", "/api/person/picture", photograph("woman"), name="Ada")
    gallery = until(lambda: home.ok("GET", "/health")["gallery"])
    assert gallery == hashlib.sha256((folder / "people.onnx").read_bytes()).hexdigest()[:12]
    assert metrics(home)[f'edgeface_info{{camera="door",model="{model}",gallery="{gallery}"}}'] == 1
    home.studios["garden"].showing = SourceError("unplugged")
    until(lambda: b'edgeface_problem{of="garden source"} 1' in home.ok("GET", "/metrics"))


def test_a_missing_gallery_is_an_error_unless_the_page_can_make_it(folder, tmp_path, videos):
    settings = {"source.input": str(videos / "head-turn.mp4"), "detection.gallery": tmp_path / "people.onnx"}
    with pytest.raises(ModelError, match=r"people\.onnx"):
        App(load_config(None, settings | {"storage.folder": folder}))
    with_page = load_config(None, settings | {"storage.folder": folder, "page.port": 0})
    assert App(with_page).gallery.names == ()
    (tmp_path / "people.onnx").write_bytes(b"damaged")
    assert "people.onnx: not an ONNX file" in App(with_page).health()["problems"]["gallery"]


def test_the_demo_shows_visits_and_leaves_nothing(tmp_path, monkeypatch, until):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    command = [sys.executable, "-m", "edgeface", "watch", "--demo", "--page", "0"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        try:
            address = re.search(rb"http://\S+", process.stderr.readline())[0].decode()
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

            def cameras():
                with opener.open(f"{address}api/visits") as response:
                    return {visit["camera"] for visit in json.load(response)["visits"] if visit["snapshot"]}

            until(lambda: cameras() == {"hall", "kitchen"})
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(120) == 0
    until(lambda: not list(tmp_path.iterdir()))
