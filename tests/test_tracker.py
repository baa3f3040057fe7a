"""`edgeface.Tracker` as a program with its own frames uses it."""

import io
import json
import subprocess
import sys
import time
from dataclasses import replace

import av
import numpy as np
import pytest
from PIL import Image

from edgeface import EdgefaceError, Face, Tracker
from edgeface.tracking.geometry import transformed

FPS = 12.5


@pytest.fixture
def track(detector, comparer):
    """Each frame's faces, and all events."""

    def track(frames, fps=FPS, layout=None, **settings):
        tracker = Tracker(detector, comparer=comparer, **settings)
        results = [tracker.update(frame, index / fps, layout=layout) for index, frame in enumerate(frames)]
        return [faces for faces, _ in results], [e for _, events in results for e in events] + tracker.close()

    return track


def measures(faces):
    """The centre's x and y, the height and the yaw of the one face in each frame."""
    boxes = np.array([(*face.box, face.yaw) for (face,) in faces])
    return np.column_stack([boxes[:, :2] + boxes[:, 2:4] / 2, boxes[:, 3:]])


@pytest.mark.parametrize(("name", "people"), [("signer", 1), ("head-turn", 1), ("walk-up", 3)])
def test_every_frame_has_the_faces_that_detect_finds_in_it(track, detector, clip, overlap, name, people):
    faces, events = track(clip(name))
    assert [event.kind for event in events] == ["enter"] * people + ["leave"] * people
    for frame, ours in list(zip(clip(name), faces, strict=True))[
        round(events[people - 1].position * FPS) :: 2
    ]:
        assert [face.track for face in ours] == list(range(1, people + 1))
        for found in detector.detect(frame):
            assert max(overlap(found.box, face.box) for face in ours) > 0.65


def test_a_still_head_is_steadier_than_the_detector_has_it(track, detector, one_face):
    noises = np.random.default_rng(0).normal(0, 4, (30, 270, 480, 1))
    frames = [(one_face + noise).clip(0, 255).astype(np.uint8) for noise in noises]
    ours, raw = measures(track(frames)[0][5:]), measures(map(detector.detect, frames[5:]))
    assert all(ours.std(axis=0) < 0.6 * raw.std(axis=0))


@pytest.mark.parametrize("pixels_a_frame", [0.5, 4, 15])
def test_a_box_starts_and_stops_with_the_face(track, one_face, pixels_a_frame):
    shifts = np.clip(np.arange(26) - 8, 0, 10) * pixels_a_frame
    picture = Image.fromarray(one_face)
    frames = [picture.rotate(0, Image.Resampling.BILINEAR, translate=(shift, 1e-6)) for shift in shifts]
    errors = measures(track(frames)[0][5:])[:, 0] - shifts[5:]
    assert np.abs(errors - errors[0]).max() < 1 + 0.25 * pixels_a_frame


def test_the_yaw_keeps_up_with_a_turning_head(track, detector, clip):
    frames = clip("head-turn") + clip("head-turn")[::-1]
    ours, raw = measures(track(frames)[0][3:])[:, 3], measures(map(detector.detect, frames[3:]))[:, 3]
    assert np.abs(ours - raw).mean() < min(5, np.abs(ours[1:] - raw[:-1]).mean())


def test_a_turning_head_needs_the_detector_on_few_frames(track, detector, clip, monkeypatch):
    frames, calls, detect = (clip("head-turn") + clip("head-turn")[::-1]) * 2, [], detector.detect
    monkeypatch.setattr(detector, "detect", lambda *a, **k: calls.append(1) or detect(*a, **k))
    assert all(track(frames)[0][3:])
    assert len(calls) < 0.55 * len(frames)


def test_a_box_does_not_stay_on_what_has_faded_in_over_the_face(track, one_face, nobody):
    fades = [(one_face * (1 - share) + nobody * share).astype(np.uint8) for share in np.linspace(0, 1, 12)]
    faces, _ = track([one_face] * 8 + fades + [nobody] * 8)
    assert faces[8] and not any(faces[-4:])


def test_a_face_that_has_gone_has_no_box_while_its_visit_runs_out(track, one_face, nobody):
    faces, events = track([one_face] * 8 + [nobody] * 8 + [one_face] * 8)
    assert [len(each) for each in faces[7:16]] == [1] + [0] * 8
    assert [face.track for face in faces[-4]] == [1]
    assert [event.kind for event in events] == ["enter", "leave"]


@pytest.mark.parametrize(
    ("layout", "name"),
    [
        ("BGR", "bgr24"),
        ("XBGR8888", "rgba"),
        ("BGRA", "bgra"),
        ("YUV420", "yuv420p"),
        ("NV12", "nv12"),
        ("YUYV", "yuyv422"),
    ],
)
def test_each_layout_gives_the_same_faces_and_a_picture_that_outlives_the_buffer(
    track, clip, overlap, layout, name
):
    rgb = clip("walk-up")[-1]
    array = av.VideoFrame.from_ndarray(rgb, "rgb24").to_ndarray(format=name).copy()
    faces, events = track([array] * 8, layout=layout)
    array[:] = 0
    ours, expected = (sorted(face.box for face in each[-1]) for each in (faces, track([rgb] * 8)[0]))
    assert len(ours) == 3
    assert all(overlap(a, b) > 0.75 for a, b in zip(ours, expected, strict=True))
    for event in events:
        picture = Image.open(io.BytesIO(event.portrait.jpeg(whole_frame=True)))
        assert np.abs(np.asarray(picture, int) - rgb).mean() < 10


@pytest.mark.parametrize(("pitch", "facing"), [(0, True), (None, True), (-30, False), (30, False)])
def test_facing_takes_pitch_into_account(track, detector, one_face, monkeypatch, pitch, facing):
    detect = detector.detect
    monkeypatch.setattr(
        detector, "detect", lambda *a, **k: [replace(f, yaw=0, pitch=pitch) for f in detect(*a, **k)]
    )
    faces, events = track([one_face] * 26, facing_seconds=1)
    assert faces[-1][0].facing is facing
    assert [event.kind for event in events] == ["enter", *["facing"] * facing, "leave"]
    assert events[-1].as_dict()["facing_seconds"] == pytest.approx(2.0 * facing, abs=0.1)


@pytest.mark.parametrize("fresh", [False, True])
def test_leave_counts_only_the_seconds_spent_facing(play, detector, clip, fresh):
    turn = clip("head-turn")
    front = int(np.argmin([abs(detector.detect(frame)[0].yaw) for frame in turn[:12]]))
    frames = turn[:1] * 20 + turn[:front] + [turn[front]] * 50 + turn[front::-1] + turn[:1] * 25
    assert play(frames, fresh=fresh)[-1]["facing_seconds"] == pytest.approx(4.2, abs=0.7)


def test_events_are_plain_data_that_name_the_model(track, detector, one_face):
    enter, leave = (json.loads(json.dumps(event.as_dict())) for event in track([one_face] * 5)[1])
    assert (enter["event"], enter["model"], enter["gallery"]) == ("enter", detector.digest, None)
    assert (leave["id"], leave["position"], leave["reason"]) == (enter["id"], 0.32, "end")


def test_without_seconds_it_goes_by_the_clock(detector, one_face, monkeypatch):
    tracker, ticks = Tracker(detector), iter(np.arange(500, 600, 0.1))
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))
    (enter,) = [event for _ in range(5) for event in tracker.update(one_face)[1]]
    assert "position" not in enter.as_dict()
    assert tracker.close()[0].details["duration"] == pytest.approx(0.45, abs=0.15)


def test_after_close_it_starts_afresh(detector, one_face):
    tracker = Tracker(detector)
    for number in (1, 2):
        faces = [tracker.update(one_face, index / FPS)[0] for index in range(5)][-1]
        assert [face.track for face in faces] == [event.track for event in tracker.close()] == [number]
    assert tracker.close() == []


def test_frames_may_share_a_time_change_size_or_be_tiny(detector, one_face):
    tracker = Tracker(detector, motion=True)
    frames = [one_face] * 8 + [one_face[::2, ::2]] * 8
    faces = [tracker.update(frame, index // 2 / 6)[0] for index, frame in enumerate(frames)]
    assert [face.track for face in faces[-1]] == [1]
    assert faces[-1][0].box[3] == pytest.approx(faces[7][0].box[3] / 2, rel=0.15)
    for index in range(6):
        assert tracker.update(np.zeros((1, 1), np.uint8), 2 + index)[0] == []


def test_it_takes_the_settings_of_a_detector(format_1, rgb):
    tracker = Tracker(
        format_1 / "detector.onnx", min_size=np.float32(30), threshold=0.8, leave_after=np.int64(1)
    )
    faces = [tracker.update(rgb, np.float32(index / FPS))[0] for index in range(16)]
    # This small model's boxes are so rough that a face may be doubted for half a second. It keeps its number.
    assert [[face.track for face in frame] for frame in faces[-4:]] == [[1, 2, 3]] * 4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"leave_afer": 1}, "did you mean leave_after"),
        ({"leave_after": 0}, "leave_after must be from"),
        ({"min_size": "large"}, "min_size must be a number"),
        ({"min_size": 90, "max_size": 30}, "larger than max_size"),
        ({"ignore": [(0, 0, 640, 480)]}, "shares of the frame"),
        ({"gallery": "nobody.onnx"}, "nobody.onnx: No such file"),
        ({"threshold": 0.5}, "its own threshold"),
    ],
)
def test_a_wrong_setting_is_named(detector, comparer, settings, message):
    with pytest.raises(EdgefaceError, match=message):
        Tracker(detector, comparer=comparer, **settings)


@pytest.mark.parametrize(
    ("seconds", "message"),
    [(4.0, "went back from 5 to 4"), (np.nan, "a number"), ("6", "a number"), (None, "every frame")],
)
def test_a_wrong_time_is_refused_and_harms_nothing(detector, comparer, one_face, seconds, message):
    tracker = Tracker(detector, comparer=comparer)
    tracker.update(one_face, 5.0)
    with pytest.raises(EdgefaceError, match=message):
        tracker.update(one_face, seconds)
    assert len([tracker.update(one_face, 5 + index / FPS)[0] for index in (1, 2)][-1]) == 1


def test_no_frame_is_refused(detector, comparer):
    with pytest.raises(EdgefaceError, match="NoneType"):
        Tracker(detector, comparer=comparer).update(None)


def test_a_mirrored_face_keeps_its_landmarks_in_order():
    points = ((13, 15), (17, 14), (16, 17), (14, 19), (17, 18))
    face = transformed(Face((10, 10, 10, 12), 1, 20, landmarks=points, pitch=5, roll=-8), 100, 0, -1)
    assert (face.box, face.yaw, face.pitch, face.roll) == ((80, 10, 10, 12), -20, 5, 8)
    assert face.landmarks == ((83, 14), (87, 15), (84, 17), (83, 18), (86, 19))


def test_it_needs_no_extra_and_starts_no_thread(pilots):
    code = f"""
import sys, threading
from edgeface import Tracker
tracker = Tracker(motion=True)
faces = [tracker.update({str(pilots)!r}, index / 10)[0] for index in range(5)][-1]
unwanted = {{"av", "onnx", "scipy", "sqlite3", "edgeface.watch"}}
print(len(faces), threading.active_count(), unwanted & set(sys.modules))
"""
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "3 1 set()\n"
    )
