import json
import os
import threading
import time
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from edgeface.images.frame import Frame
from edgeface.storage.names import parse_name
from edgeface.tracking.scene import Scene
from edgeface.watch.config import StorageConfig
from edgeface.watch.outputs.clips import Clips
from edgeface.watch.outputs.lines import Lines
from edgeface.watch.outputs.recorder import Recorder


@pytest.fixture
def record(make_service, tmp_path, capsys):
    def record(video, **storage):
        settings = {f"storage.{key}": value for key, value in {"folder": tmp_path / "out", **storage}.items()}
        service = make_service({"source.input": str(video), "json": True, **settings})
        service.run()
        assert service.incomplete is None
        events = map(json.loads, capsys.readouterr().out.splitlines())
        return [event for event in events if event["event"] == "leave"]

    return record


def frames_of(path):
    with av.open(path) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


def test_each_snapshot_is_in_colour_and_holds_its_own_face_alone(record, videos, detector, tmp_path):
    paths = [Path(leave["snapshot"]) for leave in record(videos / "walk-up.mp4")]
    assert sorted(paths) == sorted((tmp_path / "out").glob("*/*"))
    assert len(paths) == 3
    for path in paths:
        # Two of these faces are faint, so one look may not be enough.
        counts = [len(detector.detect(path, min_size=size, threshold=0.5)) for size in (24, 28, 33)]
        assert max(counts) == 1
    with Image.open(paths[0]) as picture:
        assert np.ptp(np.asarray(picture), axis=2).max() > 15


def test_the_snapshot_is_the_frontal_moment(record, film, clip, one_face):
    profile = clip("head-turn")[0]
    (leave,) = record(film([profile] * 8 + [one_face] * 8 + [profile] * 8), whole_frame=True)
    with Image.open(leave["snapshot"]) as picture:
        assert np.abs(np.asarray(picture, float) - one_face).mean() < 4


def test_a_clip_runs_from_the_pre_roll_to_the_leave(record, film, nobody, one_face):
    (leave,) = record(film([nobody] * 50 + [one_face] * 25 + [nobody] * 60), clips=True, snapshots=False)
    frames = frames_of(leave["clip"])
    with_face = [time for time, rgb in frames if np.abs(rgb - one_face.astype(float)).mean() < 8]
    assert with_face[0] == pytest.approx(1.8, abs=0.3)
    assert with_face[-1] - with_face[0] == pytest.approx(2, abs=0.3)
    assert frames[-1][0] - with_face[-1] == pytest.approx(2.7, abs=0.4)


def test_a_long_visit_gives_a_clip_of_limited_length(record, film, one_face):
    (leave,) = record(film([one_face] * 50), clips=True, max_clip_seconds=1)
    assert frames_of(leave["clip"])[-1][0] == pytest.approx(1, abs=0.2)


def test_samples_are_taken_on_motion_only(record, film, nobody, tmp_path):
    restless = [np.roll(nobody, 5 * index, axis=1) for index in range(30)]
    record(film([nobody] * 30 + restless + restless[-1:] * 30), samples=True, sample_every=1)
    assert len(list((tmp_path / "out" / "samples").iterdir())) == 3


def test_a_clip_starts_at_once_and_states_its_colours(record, film, one_face):
    (leave,) = record(film([one_face] * 15), clips=True)
    data = Path(leave["clip"]).read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")
    assert b"moof" not in data
    assert list(Path(leave["clip"]).parent.iterdir()) == [Path(leave["clip"])]
    with av.open(leave["clip"]) as container:
        frame = next(container.decode(video=0))
        assert (frame.colorspace, frame.color_range) == (6, 1)  # BT.601, limited
        assert container.streams.video[0].codec_context.color_primaries == 1
    assert np.abs(frame.to_ndarray(format="rgb24").mean(axis=(0, 1)) - one_face.mean(axis=(0, 1))).max() < 3


def test_a_kill_during_a_visit_leaves_its_snapshot_and_a_playable_clip(
    watch, film, one_face, tmp_path, until
):
    os.mkfifo(tmp_path / "camera.ts")
    run = watch("camera.ts", config='[storage]\nfolder = "out"\nclips = true')
    with (tmp_path / "camera.ts").open("wb", buffering=0) as camera:
        camera.write(film([one_face] * 110, "visit.ts").read_bytes())
        visit = run.wait_for("enter")["id"]
        until(lambda: sum(clip.read_bytes().count(b"mdat") for clip in tmp_path.glob("out/clips/*.mp4")) >= 6)
        run.process.kill()
        run.wait()
    assert run.kinds == ["enter"]
    files = {path.suffix: path for path in tmp_path.glob("out/*/2*")}
    assert {parse_name(path.name)[1] for path in files.values()} == {f"visit1-{visit}"}
    with Image.open(files[".jpg"]) as snapshot:
        assert snapshot.height > 100
    assert frames_of(files[".mp4"])[-1][0] >= 5


def test_motion_gets_a_picture_of_the_whole_frame(serve, nobody, until, tmp_path, capsys):
    service = serve(nobody, {"events.motion": True, "storage.folder": tmp_path, "json": True})

    def restless():
        service.source.showing = np.roll(service.source.showing, 9, axis=1)
        return capsys.readouterr().out

    motion = json.loads(until(restless))
    assert parse_name(motion["snapshot"])[1] == f"motion-{motion['id']}"
    with Image.open(motion["snapshot"]) as snapshot:
        assert snapshot.size == (480, 270)


def test_a_burst_loses_no_frame_of_its_clip(make_event, finish, store, tmp_path, one_face):
    clips = Clips(store, StorageConfig(tmp_path), True, "Door")
    frame, start, leave = (
        Frame.of(Image.fromarray(one_face[:64, :64]), 0),
        time.monotonic() + 60,
        make_event("leave", 0),
    )
    for index in range(100):
        clips.observe(Scene(replace(frame, clock=start + index / 10), (), True))
        if not index:
            clips.publish(make_event())
    clips.publish(leave)
    finish(clips)
    assert len(frames_of(next(store.folder.glob("clips/*.mp4")))) == 100


def test_a_crowd_behind_a_slow_disk_loses_no_snapshot(make_event, finish, store):
    recorder, disk = Recorder(store, StorageConfig(store.folder), "features"), threading.Event()
    recorder.submit(disk.wait)
    for kind in ("enter", "leave"):
        for track in range(100):
            event = make_event(kind, track=track)
            event.details["duration"] = 1
            recorder.publish(event)
    disk.set()
    finish(recorder)
    assert [bool(visit.end and store.path(visit.snapshot)) for visit in store.history.find()] == [True] * 100


def test_no_name_goes_into_the_system_s_journal(make_event, finish, tmp_path, monkeypatch):
    with (tmp_path / "journal").open("w") as journal:
        status = os.fstat(journal.fileno())
        monkeypatch.setenv("JOURNAL_STREAM", f"{status.st_dev}:{status.st_ino}")
        monkeypatch.setattr("sys.stdout", journal)
        lines = Lines(False, lambda: None)
        lines.files_of = lambda event: {"snapshot": "visit1-Ada.jpg"}
        lines.publish(make_event("identified", name="Ada"))
        finish(lines)
    assert (tmp_path / "journal").read_text().endswith("visit 1, someone known\n")
