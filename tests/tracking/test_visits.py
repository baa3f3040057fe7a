"""One `enter` and one `leave` a visit, with the shipped model on real and spliced video."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from edgeface.face import Face
from edgeface.images.frame import Frame
from edgeface.images.video import VideoReader
from edgeface.tracker import Tracker

FPS = 12.5


def story(events):
    return [(event["event"], event["track"]) for event in events]


ONE_VISIT = [("enter", 1), ("leave", 1)]


def occluded(frames, start, seconds):
    """A board crosses the picture, and hides its middle fifth for `seconds`."""
    width = frames[0].shape[1]
    speed = 0.8 * width
    board = speed * seconds + 0.2 * width
    for index, frame in enumerate(frames):
        right = round(0.6 * width + speed * (index / FPS - start))
        covered = frame.copy()
        covered[:, max(0, right - round(board)) : max(0, right)] = (70, 50, 40)
        yield covered


@pytest.mark.parametrize(
    ("name", "people"), [("signer", 1), ("head-turn", 1), ("two-people", 2), ("walk-up", 3), ("no-faces", 0)]
)
@pytest.mark.parametrize("fresh", [False, True])
def test_each_person_in_a_clip_is_one_visit(videos, detector, name, people, fresh):
    events = watched(detector, next(videos.glob(f"{name}.*")), fresh)
    assert [event.kind for event in events] == ["enter"] * people


def test_leave_in_mid_file_and_return_as_a_second_visit(play, clip):
    empty, person = clip("no-faces", 4), clip("signer")
    events = play(empty + person + empty + person)
    assert story(events) == [*ONE_VISIT, ("enter", 2), ("leave", 2)]
    arrives, goes, returns = 4, 4 + len(person) / FPS, 8 + len(person) / FPS
    assert arrives < events[0]["position"] <= arrives + 0.5
    assert goes + 2.5 <= events[1]["position"] <= goes + 3
    assert events[1]["duration"] == pytest.approx(goes - arrives, abs=0.4)
    assert returns < events[2]["position"] <= returns + 0.5
    assert [events[1]["reason"], events[3]["reason"]] == ["gone", "end"]
    assert [event["count"] for event in events] == [1, 0, 1, 0]


@pytest.mark.parametrize("delay", range(4))
def test_enter_takes_at_most_half_a_second_while_other_things_move(play, nobody, one_face, delay):
    restless = [np.roll(nobody, 9 * index, axis=1) for index in range(10 + delay)]
    enter = play(restless + [one_face] * 10)[0]
    assert 0 < enter["position"] - len(restless) / FPS <= 0.5


@pytest.mark.parametrize("delay", range(0, 8, 2))
def test_enter_takes_at_most_half_a_second_beside_someone_who_fidgets(play, clip, one_face, delay):
    alone = [np.hstack([frame, np.full_like(frame, 170)]) for frame in clip("head-turn")[: 10 + delay]]
    joined = [np.hstack([frame, one_face]) for frame in clip("head-turn")[10 + delay :] + [one_face] * 4]
    second = play(alone + joined)[1]
    assert second["event"] == "enter"
    assert 0 < second["position"] - len(alone) / FPS <= 0.5


@pytest.mark.parametrize(("name", "people"), [("signer", 1), ("head-turn", 1), ("walk-up", 3)])
@pytest.mark.parametrize("fresh", [False, True])
def test_a_one_second_occlusion_does_not_split_a_visit(play, clip, name, people, fresh):
    frames = (clip(name) + clip(name)[::-1]) * 2
    events = play(occluded(frames, start=2.5, seconds=1.0), fresh=fresh)
    assert [event["event"] for event in events] == ["enter"] * people + ["leave"] * people
    assert {event["reason"] for event in events[people:]} == {"end"}


@pytest.mark.parametrize("fresh", [False, True])
def test_tilting_the_head_for_seconds_does_not_split_a_visit(play, clip, fresh):
    there_and_back = clip("two-people") + clip("two-people")[::-1]
    assert [event["event"] for event in play(there_and_back * 2, fresh=fresh)] == [
        "enter",
        "enter",
        "leave",
        "leave",
    ]


def test_someone_who_moves_while_hidden_is_the_same_visit(play, one_face):
    hidden = np.full_like(one_face, 60)
    assert story(play([one_face] * 10 + [hidden] * 12 + [np.roll(one_face, 170, axis=1)] * 40)) == ONE_VISIT


@pytest.mark.parametrize("pixels_a_frame", [8, 20, 35])
def test_someone_who_crosses_the_picture_is_one_visit(play, one_face, pixels_a_frame):
    hall = np.pad(one_face, ((0, 0), (480, 480), (0, 0)), mode="edge")
    frames = [hall[:, left : left + 480] for left in range(0, 960, pixels_a_frame)]
    events = play(frames + frames[-1:] * 40)
    assert story(events) == ONE_VISIT
    assert events[1]["reason"] == "gone"


def test_someone_still_from_the_start_stays_present(play, one_face):
    events = play([one_face] * 500)
    assert story(events) == ONE_VISIT
    assert events[0]["position"] <= 0.5
    assert events[1]["reason"] == "end"


def test_a_face_too_soft_for_the_motion_gate_is_still_found(play, one_face):
    grey = np.full_like(one_face, 128)
    faint = (one_face // 2 + 64).astype(np.uint8)
    assert story(play([grey] + [faint] * 50, motion_threshold=100)) == ONE_VISIT


def test_a_face_in_two_frames_is_not_a_visit(play, nobody, one_face):
    assert play([one_face] * 2 + [nobody] * 10) == []


def test_what_fools_the_detector_in_only_one_view_is_not_a_visit(detector, nobody, monkeypatch):
    def fooled_by_the_whole_frame(grey, **_):
        return [Face((200, 100, 40, 50), 1.0, 0.0)] if grey.shape == (270, 480) else []

    monkeypatch.setattr(detector, "detect", fooled_by_the_whole_frame)
    tracker = Tracker(detector, motion_gate=False)
    assert not any(tracker.step(Frame(nobody[..., 1], index / FPS, None)) for index in range(50))


@pytest.mark.parametrize(("share", "visits"), [(0.75, 1), (0.4, 0)])
def test_a_face_below_the_threshold_needs_more_looks(play, detector, one_face, monkeypatch, share, visits):
    detect, score = detector.detect, share * 0.8
    monkeypatch.setattr(type(detector), "threshold", 0.8)
    monkeypatch.setattr(
        detector, "detect", lambda *a, **k: [replace(f, score=score) for f in detect(*a, **k)[:1]]
    )
    enters = [event["position"] for event in play([one_face] * 20) if event["event"] == "enter"]
    assert len(enters) == visits
    assert all(position > 2 / FPS for position in enters)


def test_a_clear_face_in_front_of_someone_s_body_is_a_visit(play, one_face):
    alone = np.vstack([one_face, np.full_like(one_face, 90)])
    with_a_child = np.vstack([one_face, one_face])
    assert story(play([alone] * 6 + [with_a_child] * 12))[:2] == [("enter", 1), ("enter", 2)]


def test_a_visit_in_the_dark(play, nobody, one_face):
    assert story(play([nobody // 6] * 5 + [one_face // 6] * 8)) == ONE_VISIT


def test_a_large_face_in_a_large_frame(play, nobody, one_face):
    large = [np.asarray(Image.fromarray(frame).resize((1920, 1080))) for frame in (nobody, one_face)]
    enter, _ = play(large[:1] * 5 + large[1:] * 8)
    assert 250 < enter["box"][3] < 450


def test_ignore_zone(play, clip):
    events = play(clip("two-people", 1), ignore=[[0, 0, 0.5, 1]])
    assert story(events) == ONE_VISIT
    assert events[0]["box"][0] > 240


def test_a_face_a_little_below_min_size_starts_no_visit(play, detector, one_face):
    height = detector.detect(one_face)[0].box[3]
    assert play([one_face] * 20, min_size=1.12 * height) == []
    assert story(play([one_face] * 20, min_size=0.85 * height)) == ONE_VISIT


@pytest.mark.parametrize("side", [-1, 1])
def test_the_snapshot_is_from_before_the_head_tilted(detector, one_face, side):
    """The tilted frames are the larger, as of someone who leans in."""
    picture, tracker = Image.fromarray(one_face), Tracker(detector)
    tilts = [0] * 6 + [9, 18, 27, 36] + [45] * 12
    for index, tilt in enumerate(tilts):
        zoom = 1 + tilt / 150
        turned = picture.rotate(side * tilt, Image.Resampling.BILINEAR, center=(235, 95))
        left, top = 235 - 235 / zoom, 95 - 95 / zoom
        tracker.update(
            turned.resize(picture.size, box=(left, top, left + 480 / zoom, top + 270 / zoom)), index / FPS
        )
    (leave,) = tracker.close()
    assert tilts[round(leave.portrait.frame.clock * FPS)] <= 18


def test_size_limits(play, one_face):
    assert play([one_face] * 5, min_size=160) == []
    assert play([one_face] * 5, max_size=40) == []


def test_facing_comes_once_and_only_for_a_look_at_the_camera(play, clip, one_face):
    events = play(clip("head-turn")[:1] * 25 + [one_face] * 50, facing_seconds=1)
    assert story(events) == [("enter", 1), ("facing", 1), ("leave", 1)]
    assert 3 <= events[1]["position"] <= 3.5


def test_the_gate_finds_the_same_visits_on_far_fewer_frames(videos, detector):
    def run(gated):
        tracker = Tracker(detector, motion_gate=gated)
        frames = VideoReader().play(videos / "walk-up.mp4")
        return [event.kind for frame in frames for event in tracker.step(frame)], tracker.scans

    (gated, few), (ungated, every) = run(True), run(False)
    assert gated == ungated == ["enter"] * 3
    assert every == 41
    assert few < every / 2


@pytest.mark.parametrize("phase", [0, 6])
def test_one_frame_a_second_loses_no_visit(play, clip, phase):
    gap = clip("no-faces", 4)
    frames = [frame for name in ("signer", "head-turn", "two-people") for frame in gap + clip(name)]
    events = play(frames[phase::12], fps=FPS / 12)
    assert [event["event"] for event in events] == ["enter", "leave"] * 2 + ["enter"] * 2 + ["leave"] * 2


def watched(detector, path, fresh=False):
    tracker = Tracker(detector)
    return [event for frame in VideoReader().play(path) for event in tracker.step(frame, fresh)]


def test_people_come_and_go_at_a_seventh_of_the_light(detector, film, clip):
    gap = clip("no-faces", 3.5)
    frames = [frame for name in ("signer", "head-turn", "two-people") for frame in gap + clip(name, 1)]
    events = watched(detector, film([frame // 7 for frame in frames]))
    arrivals = np.array([1, 2, 3, 3]) * (len(gap) + 12) / FPS - 12 / FPS
    assert [e.position for e in events if e.kind == "enter"] == pytest.approx(arrivals + 0.3, abs=0.3)


@pytest.mark.parametrize(("dark", "visits"), [(0.15, 1), (0, 3)])
def test_a_poster_under_a_light_that_switches(play, one_face, dark, visits):
    """It is lit three times. While it still shows above the noise, its one visit goes on."""
    noises = np.random.default_rng(0).normal(0, 2, (3, *one_face.shape[:2], 1))
    lit, unlit = (
        [np.clip(one_face * gain + n, 0, 255).astype(np.uint8) for n in noises] for gain in (1, dark)
    )
    assert sum(e["event"] == "enter" for e in play((lit * 2 + unlit * 12) * 3, fps=2)) == visits


@pytest.mark.parametrize("start", range(0, 41, 6))
def test_the_bearded_man_is_seen_within_a_second_wherever_the_clip_starts(play, clip, start):
    enters = [e["position"] for e in play((clip("walk-up") * 2)[start : start + 14]) if e["event"] == "enter"]
    assert len(enters) == 3


def test_a_region_is_searched_in_its_own_colours(detector, play, one_face, nobody, monkeypatch):
    calls, detect = [], detector.detect
    monkeypatch.setattr(
        detector, "detect", lambda grey, **k: calls.append((grey, k["chroma"])) or detect(grey, **k)
    )
    redness_as_brightness = np.dstack([one_face[..., 0], *[np.zeros_like(one_face[..., 0])] * 2])
    play([redness_as_brightness] * 8)
    assert len({grey.shape for grey, _ in calls}) > 2
    for grey, chroma in calls:
        halved = np.asarray(Image.fromarray(np.ascontiguousarray(grey)).reduce(2))
        assert np.corrcoef(halved.ravel(), chroma[1].ravel())[0, 1] > 0.97


def test_zones_and_decoys_can_change_while_it_runs(detector, clip, one_face, nobody):
    tracker, clock = Tracker(detector), iter(np.arange(999) / FPS)

    def show(rgb, count=8):
        return [e for _ in range(count) for e in tracker.step(Frame.of(Image.fromarray(rgb), next(clock)))]

    def kinds(rgb, count=8):
        return [event.kind for event in show(rgb, count)]

    (poster,) = show(one_face)
    tracker.adjust([(0.25, 0, 0.5, 1)], None)
    assert kinds(one_face, 50) == ["leave"]
    tracker.adjust([], None)
    assert kinds(one_face) == ["enter"]
    tracker.adjust([], None, [poster.portrait.decoy()])
    assert kinds(one_face) == ["leave"]
    assert kinds(nobody) + kinds(one_face // 3) == []
    in_front = one_face.copy()
    in_front[:, 160:320] = clip("two-people")[0][:, 280:440]
    assert kinds(in_front) == ["enter"]
