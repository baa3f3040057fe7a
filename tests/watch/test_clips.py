"""Which frames go into whose clip. Each frame's brightness tells its time."""

import threading
import time
import weakref
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import av
import numpy as np
import pytest

from edgeface.images.frame import Frame
from edgeface.images.video import frame_size
from edgeface.storage import Sighting, Visit
from edgeface.tracking.events import Event
from edgeface.tracking.portrait import Portrait
from edgeface.tracking.scene import Scene
from edgeface.watch.budget import AMPLE, LEAST, Budget
from edgeface.watch.config import StorageConfig
from edgeface.watch.outputs.clips import Clips

NOON = datetime(2026, 6, 1, 12, tzinfo=timezone(timedelta(hours=2)))


def frame_at(seconds, size=(32, 32)):
    grey = np.full(size, round(2 * seconds), np.uint8)
    return Frame(grey, seconds, lambda: np.dstack([grey] * 3))


def span(path):
    """The times of a clip's first and last frames, by its pictures. Its own clock must agree."""
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
    first, last = (frame.to_ndarray(format="rgb24").mean() / 2 for frame in (frames[0], frames[-1]))
    assert (frames[0].time, frames[-1].time) == pytest.approx((0, last - first), abs=1.1)
    return first, first + frames[-1].time


@pytest.fixture
def record(store, tmp_path, finish):
    """Plays events, as (seconds, kind, visit), among 5 frames a second. Gives each visit's clip."""

    def record(*script, **settings):
        clips = Clips(store, StorageConfig(tmp_path, **settings), False, "Front door")
        clips.wait_for_room, last = lambda: True, {}
        for step in range(5 * script[-1][0] + 1):
            clips.observe(Scene(frame := frame_at(step / 5), (), True))
            for seconds, kind, visit in script:
                if 5 * seconds == step:
                    track = None if kind.startswith("motion") else ord(visit)
                    when = NOON + timedelta(seconds=seconds)
                    last[visit] = Event(kind, 0, track, portrait=Portrait(frame), time=when, id=visit)
                    store.record(Sighting(Visit(visit, "face", "camera", when.timestamp(), track=track)))
                    clips.publish(last[visit])
        finish(clips)
        assert clips.problem is None
        return {visit: store.path(store.history.get(visit).clip) for visit in last}

    return record


def test_someone_who_arrives_late_in_a_clip_gets_one_from_their_own_start(record):
    clips = record((10, "enter", "A"), (65, "enter", "B"), (86, "leave", "B"), (90, "leave", "A"))
    assert span(clips["A"]) == pytest.approx((8, 68), abs=0.6)
    assert span(clips["B"]) == pytest.approx((63, 86), abs=1.1)


def test_people_who_arrive_together_share_a_clip_until_the_last_leaves(record, store):
    clips = record((5, "enter", "A"), (6, "enter", "B"), (8, "leave", "A"), (12, "leave", "B"))
    assert [clips["A"]] == [clips["B"]] == list((store.folder / "clips").iterdir())
    assert span(clips["A"]) == pytest.approx((3, 12), abs=0.6)


def test_a_visit_just_after_another_has_its_whole_pre_roll(record):
    clips = record((5, "enter", "A"), (8, "leave", "A"), (8, "enter", "B"), (12, "leave", "B"))
    assert span(clips["B"]) == pytest.approx((6, 12), abs=0.6)


def test_movement_has_a_clip_which_a_face_continues(record):
    script = [(5, "motion", "A"), (9, "motion_end", "A"), (20, "motion", "B"), (25, "enter", "B")]
    clips = record(*script, (30, "leave", "B"))
    assert span(clips["A"]) == pytest.approx((3, 9), abs=0.6)
    assert span(clips["B"]) == pytest.approx((18, 30), abs=0.6)


def test_a_face_late_in_a_long_movement_is_still_recorded(record, store):
    clips = record((5, "motion", "A"), (20, "enter", "A"), (25, "leave", "A"), max_clip_seconds=10)
    assert span(clips["A"]) == pytest.approx((18, 25), abs=0.6)
    (movement,) = store.history.find(kind="motion")
    assert span(store.path(movement.clip)) == pytest.approx((3, 13), abs=0.6)


def test_a_clip_states_its_camera_and_its_time(record):
    with av.open(str(record((5, "enter", "A"), (6, "leave", "A"))["A"])) as container:
        assert container.metadata["title"] == "Front door, 2026-06-01 12:00:03 +0200"
        assert container.metadata["creation_time"].startswith("2026-06-01T10:00:03")


def test_frames_that_wait_for_a_stuck_encoder_are_bounded_in_bytes(store, tmp_path, finish):
    clips = Clips(store, StorageConfig(tmp_path), True, "Door")
    stuck, alive, start = threading.Event(), [], time.monotonic() - 100
    clips.submit(stuck.wait)
    for step in range(100):
        frame = replace(frame_at(step / 10, (1080, 1920)), clock=start + step / 10)
        alive.append(weakref.ref(frame.grey))
        clips.observe(Scene(frame, (), True))
        if step == 30:
            clips.publish(Event("enter", 1, 1, portrait=Portrait(frame_at(0)), id="A"))
    held, most = sum(ref().size for ref in alive if ref() is not None), AMPLE.clip_bytes
    stuck.set()
    finish(clips)
    assert most / 2 < held <= most * 1.1
    assert next(store.folder.glob("clips/*.mp4")).stat().st_size


@pytest.mark.parametrize(
    ("spare", "size"), [(1e9, (1280, 720)), (40e6, (640, 360)), (0, (480, 270)), (-1, None)]
)
def test_clips_are_as_large_as_the_memory_allows(store, tmp_path, finish, spare, size, monkeypatch):
    monkeypatch.setattr("edgeface.watch.budget.spare_heaps", lambda: None)  # it would slow later tests
    frame = frame_at(0, (1080, 1920))
    budget = Budget(LEAST.needed(frame) + spare, clips=True)
    clips = Clips(store, StorageConfig(tmp_path), False, "Door", budget)
    clips.observe(Scene(budget.fit(frame), (), True))
    for kind in ("enter", "leave"):
        clips.publish(Event(kind, 1, 1, portrait=Portrait(frame), id="A"))
    finish(clips)
    sizes = [frame_size(path) for path in store.folder.glob("clips/*.mp4")]
    assert (sizes, clips.problem, budget.shortage is None) == ([size] if size else [], None, bool(size))
