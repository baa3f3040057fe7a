"""The recipes of docs/tracker.md, on stand-ins for the cameras. tests/rig_camera runs the real picamera2."""

import re
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import create_autospec

import av
import numpy as np
import pytest

PAGE = (Path(__file__).parents[1] / "docs" / "tracker.md").read_text(encoding="utf-8")


class Picamera2:
    def __enter__(self): ...
    def __exit__(self, *error): ...
    def create_preview_configuration(self, main): ...
    def configure(self, configuration): ...
    def start(self): ...
    def capture_array(self): ...


@pytest.fixture
def run(monkeypatch, capsys):
    """The lines that a recipe prints while its camera shows these frames, 12.5 a second."""

    def run(heading, frames):
        clock = SimpleNamespace(now=0.0)

        def shown(layout):
            for rgb in frames:
                clock.now += 0.08
                yield av.VideoFrame.from_ndarray(rgb, "rgb24").to_ndarray(format=layout)

        camera, bgr = create_autospec(Picamera2, instance=True), shown("bgr24")
        camera.__enter__.return_value, camera.capture_array.side_effect = camera, shown("yuv420p")
        capture = SimpleNamespace(read=lambda: (True, next(bgr, None)))
        monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=lambda: camera))
        monkeypatch.setitem(sys.modules, "cv2", SimpleNamespace(VideoCapture=lambda _: capture))
        monkeypatch.setattr(time, "monotonic", lambda: clock.now)
        camera.__exit__.side_effect = lambda kind, *_: kind is StopIteration
        exec(re.search(rf"### {heading}.*?```python\n(.*?)```", PAGE, re.DOTALL)[1], {})
        return capsys.readouterr().out.splitlines()

    return run


def test_the_pi_camera(run, one_face, nobody):
    lines = run("The Pi camera", [one_face] * 8 + [nobody] * 40)
    assert [line[:10] for line in lines] == ["enter 1 [(", "leave 1 []"]


def test_opencv(run, one_face):
    *faces, last = run("OpenCV", [one_face] * 8)
    assert [line[:3] for line in faces] == ["1 ("] * 6
    assert "'event': 'leave'" in last


def test_the_kiosk_wakes_for_a_look_and_not_for_a_profile(run, detector, clip, nobody):
    turn, gap = clip("head-turn"), [nobody] * 40
    front = turn[np.argmin([abs(detector.detect(frame)[0].yaw) for frame in turn])]
    assert run("A kiosk", turn[:1] * 25 + gap + [front] * 38 + gap) == [
        "wake",
        "sleep, after 3 s of attention",
    ]
