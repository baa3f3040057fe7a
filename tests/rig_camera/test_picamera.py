"""Real picamera2 on libcamera's virtual camera, which plays the pictures from frames.py."""

import gc
import json
import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from contextlib import closing
from pathlib import Path

import av
import numpy as np
import pytest
from picamera2 import Picamera2

from edgeface.app.application import App
from edgeface.watch.config import SourceConfig, load_config
from edgeface.watch.sources import SourceError, open_source


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def first_frame(**settings):
    with closing(open_source(SourceConfig(**settings)).frames()) as frames:
        return next(frames)


@pytest.fixture
def opened(monkeypatch):
    """Every Picamera2 that has been started."""
    cameras, start = [], Picamera2.start
    monkeypatch.setattr(Picamera2, "start", lambda self: (start(self), cameras.append(self)))
    return cameras


@pytest.fixture
def serve():
    running = []

    def serve(settings=None):
        app = App(load_config(None, {"source.timeout": 1, "events.leave_after": 0.5, **(settings or {})}))
        running.append((app, threading.Thread(target=app.run)))
        running[-1][1].start()
        return app.cameras["camera"].service.status

    yield serve
    for app, thread in running:
        app.stop.set()
        thread.join()


def test_three_people_come_and_go_and_come_again(tmp_path):
    (tmp_path / "c.toml").write_text("events.leave_after = 0.5")
    arguments = ["watch", "--json", "--config", tmp_path / "c.toml", "--save", tmp_path / "out"]
    with subprocess.Popen([sys.executable, "-m", "edgeface", *arguments], stdout=subprocess.PIPE) as process:
        deadline = threading.Timer(60, process.kill)
        deadline.start()
        events = [json.loads(process.stdout.readline()) for _ in range(9)]
        process.send_signal(signal.SIGTERM)
        events += map(json.loads, process.stdout)
        deadline.cancel()
    assert process.returncode == 0
    assert [event["event"] for event in events] == (["enter"] * 3 + ["leave"] * 3) * 2
    assert [event["count"] for event in events] == [1, 2, 3, 2, 1, 0] * 2
    leaves = [event for event in events if event["event"] == "leave"]
    assert [leave["reason"] for leave in leaves] == ["gone"] * 3 + ["stopped"] * 3
    assert all(Path(leave["snapshot"]).stat().st_size for leave in leaves)


def test_a_visit_is_recorded_as_a_clip(serve, tmp_path):
    status = serve({"storage.folder": tmp_path, "storage.clips": True})
    until(lambda: len(list(tmp_path.glob("clips/*.mp4"))) > 1 and status.events["enter"] > 3)
    with av.open(str(min(tmp_path.glob("clips/*.mp4")))) as clip:  # the finished one
        assert {(frame.width, frame.height) for frame in clip.decode(video=0)} == {(640, 480)}


def test_grey_and_colour_are_the_scene_s():
    frame = first_frame()
    assert frame.grey.shape == (480, 640)
    assert np.abs(frame.rgb().mean(axis=(0, 1)) - (200, 120, 60)).max() < 5
    assert first_frame(size=(1280, 720)).grey.shape == (720, 1280)


def test_recovery_from_a_stall(opened, serve):
    status = serve()
    until(lambda: status.frames)
    # With every buffer held, the camera falls silent as it does when its cable is pulled.
    held = []
    opened[0].post_callback = lambda request: (request.acquire(), held.append(request))
    until(lambda: status.events["source_restored"])
    entered = status.events["enter"]
    until(lambda: status.events["enter"] >= entered + 3)
    assert (status.events["source_lost"], len(opened)) == (1, 2)


def test_a_busy_camera_is_taken_once_it_is_free(serve):
    with Picamera2():
        status = serve()
        until(lambda: status.events["source_lost"])
    until(lambda: status.events["source_restored"])


@pytest.mark.parametrize(("name", "reason"), [("picamera:1", "no such camera"), ("picamera", "busy")])
def test_waiting_for_a_camera_leaks_nothing(name, reason):
    def descriptors_after_a_failure():
        with pytest.raises(SourceError, match=reason):
            first_frame(input=name)
        gc.collect()
        return len(os.listdir("/proc/self/fd"))  # noqa: PTH208

    with Picamera2():
        counts = [descriptors_after_a_failure() for _ in range(5)]
    assert counts[-1] <= counts[0]


def test_what_the_camera_does_not_offer_is_reported_and_skipped(caplog):
    assert first_frame(exposure_compensation=1.0, focus="auto", max_shutter_ms=5.0).grey.any()
    assert all(key in caplog.text for key in ("exposure_compensation", "focus", "max_shutter_ms"))


def test_libcamera_starts_afresh_with_the_limited_tuning(tmp_path, monkeypatch):
    (tmp_path / "noir.json").write_text('{"normal": {"shutter": [100, 66666], "gain": [1, 8]}}')
    earlier = weakref.ref(Picamera2._cm.cms)
    seen, open_camera = [], Picamera2._open_camera

    def spy(self):
        name = os.environ.get("LIBCAMERA_RPI_TUNING_FILE")
        seen.append((earlier() is None, name and json.loads(Path(name).read_text())["normal"]["shutter"]))
        open_camera(self)

    monkeypatch.setattr(Picamera2, "_open_camera", spy)
    first_frame(tuning_file=tmp_path / "noir.json", max_shutter_ms=8.0)
    assert seen[-1] == (True, [100, 8000])


def test_a_camera_with_a_tuning_file_opens_again(tmp_path, monkeypatch):
    def as_on_a_pi(list_cameras=Picamera2.global_camera_info):
        """There, unlike here, libcamera finds no camera if it cannot read the tuning."""
        name = os.environ.get("LIBCAMERA_RPI_TUNING_FILE")
        return [] if name and not Path(name).exists() else list_cameras()

    monkeypatch.setattr(Picamera2, "global_camera_info", staticmethod(as_on_a_pi))
    (tmp_path / "noir.json").write_text('{"version": 2.0}')
    for _ in range(2):
        assert first_frame(tuning_file=tmp_path / "noir.json").grey.any()
