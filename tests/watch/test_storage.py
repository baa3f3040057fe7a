import errno
import json
import os
import shutil
import time
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image

from edgeface.images.frame import Frame
from edgeface.tracking.scene import Scene
from edgeface.watch.config import StorageConfig
from edgeface.watch.outputs.base import OutputError
from edgeface.watch.outputs.clips import Clips
from edgeface.watch.outputs.store import Store, parse_name

NOON = datetime(2026, 6, 1, 12)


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
    assert sorted(paths) == sorted((tmp_path / "out").rglob("*.*"))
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


def test_the_cap_deletes_only_its_own_oldest_files(tmp_path):
    def save(store, kind, number):
        path = store.save(kind, NOON, f"visit{number}", bytes(3000))
        os.utime(path, (number, number))
        return path

    first_run = Store(tmp_path, max_mb=0.01)
    own = [save(first_run, "samples", 1), save(first_run, "snapshots", 2)]
    theirs = [
        tmp_path / "holiday.jpg",
        own[1].with_name("20260601-120000-000_visit9_0123abcd.jpg"),
        own[1].with_stem(own[1].stem + " (copy)"),
        own[1].with_name("keep " + own[1].name),
        own[1].with_suffix(".png"),
        own[1].parent / "Ada" / own[1].name,
    ]
    for path in theirs:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(bytes(50_000))
        os.utime(path, (0, 0))
    second_run = Store(tmp_path, max_mb=0.01)
    own += [save(second_run, "clips", number) for number in (3, 4, 5)]
    assert [path.exists() for path in own] == [False, False, True, True, True]
    assert all(path.exists() for path in theirs)
    with pytest.raises(OutputError, match="max_mb"):
        second_run.save("clips", NOON, "huge", bytes(20_000))
    assert sorted((tmp_path / "clips").iterdir()) == own[2:]


def test_files_named_by_the_first_release_count_as_its_own(tmp_path):
    assert (
        Store(tmp_path, 1).save("snapshots", NOON, "visit1 Ada", b"").name
        == "20260601-120000-000_visit1-Ada_63a8a9c4.jpg"
    )


@pytest.mark.parametrize(
    ("name", "kept"),
    [("../../x", "x"), ("Zoë O'Neil", "Zoë-O-Neil"), ("प्रिया", "प्रिया"), ("李" * 200, "李" * 30)],
)
def test_a_name_stays_inside_the_file_name(tmp_path, name, kept):
    path = Store(tmp_path, 1).save("snapshots", NOON, f"visit1 {name}", b"jpeg")
    assert path.parent == tmp_path / "snapshots"
    assert kept in path.name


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
    files = {path.suffix: path for path in Store(tmp_path / "out", 1).files()}
    assert {parse_name(path)[1] for path in files.values()} == {f"visit1-{visit}"}
    with Image.open(files[".jpg"]) as snapshot:
        assert snapshot.height > 100
    assert frames_of(files[".mp4"])[-1][0] >= 5


def test_motion_gets_a_picture_of_the_whole_frame(serve, nobody, until, tmp_path, capsys):
    service = serve(nobody, {"events.motion": True, "storage.folder": tmp_path, "json": True})

    def restless():
        service.source.showing = np.roll(service.source.showing, 9, axis=1)
        return capsys.readouterr().out

    motion = json.loads(until(restless))
    assert parse_name(Path(motion["snapshot"]))[1] == f"motion-{motion['id']}"
    with Image.open(motion["snapshot"]) as snapshot:
        assert snapshot.size == (480, 270)


def test_when_the_clock_goes_back_the_oldest_files_still_go_first(tmp_path):
    tomorrow = time.time() + 86_400
    own = [Store(tmp_path, 0.01).save("snapshots", NOON, f"visit{n}", bytes(3000)) for n in range(3)]
    for number, path in enumerate(own):
        os.utime(path, (tomorrow + number, tomorrow + number))
    for number in range(3, 7):  # each after a restart
        own.append(
            Store(tmp_path, 0.01).save("snapshots", datetime(1970, 1, 2), f"visit{number}", bytes(3000))
        )
        assert list(Store(tmp_path, 0.01).files()) == own[-3:]


@pytest.fixture
def small_disk(tmp_path, monkeypatch):
    """`tmp_path` holds 100,000 bytes."""

    def usage(_=None):
        return SimpleNamespace(
            free=100_000 - sum(p.stat().st_size for p in tmp_path.rglob("*") if p.is_file())
        )

    monkeypatch.setattr(shutil, "disk_usage", usage)
    return usage


def test_a_reserve_is_kept_on_a_disk_that_fills_before_the_cap(tmp_path, small_disk):
    (tmp_path / "history.sqlite").write_bytes(bytes(40_000))
    store, pruned, own = Store(tmp_path, 1000), [], []
    store.on_pruned.append(pruned.extend)
    with store.draft("clips", NOON, "growing") as clip:
        clip.write_bytes(bytes(1000))
        for number in range(40):
            own.append(store.save("snapshots", NOON, f"visit{number:02}", bytes(3000)))
            assert small_disk().free >= 2900
        assert clip.exists()
    assert pruned + list(store.files()) == own
    assert len(pruned) <= 24
    assert (tmp_path / "history.sqlite").exists()


def test_nothing_is_deleted_for_a_file_that_cannot_fit(tmp_path, small_disk):
    store = Store(tmp_path, 1000)
    kept = store.save("snapshots", NOON, "visit1", bytes(3000))
    store.make_room(200_000)
    assert kept.exists()


def test_a_quota_is_met_by_pruning_too(tmp_path, monkeypatch):
    def write_within_three_files(path, data, write=Path.write_bytes):
        if len(list(path.parent.iterdir())) >= 3:
            raise OSError(errno.EDQUOT, "Disk quota exceeded")
        write(path, data)

    monkeypatch.setattr(Path, "write_bytes", write_within_three_files)
    store = Store(tmp_path, 1000)
    own = [store.save("snapshots", NOON, f"visit{number}", bytes(3000)) for number in range(5)]
    assert list(store.files()) == own[2:]


def test_a_deleted_folder_is_made_again_closed_to_others(tmp_path):
    store = Store(tmp_path / "out", 1)
    shutil.rmtree(tmp_path / "out")
    path = store.save("snapshots", NOON, "visit1", b"jpeg")
    assert [folder.stat().st_mode & 0o027 for folder in path.parents[:2]] == [0, 0]


def test_only_its_own_files_are_renamed_or_removed(tmp_path):
    store = Store(tmp_path, 1)
    renamed = store.relabel(store.save("snapshots", NOON, "visit1 Ada", b"jpeg"), "visit1 Ben")
    assert (list(store.files()), parse_name(renamed)) == ([renamed], (NOON, "visit1-Ben"))
    theirs = Path(shutil.copy(renamed, tmp_path))
    for path in (store.relabel(theirs, "other"), renamed):
        store.remove(path)
    assert (theirs.exists(), renamed.exists()) == (True, False)


def test_a_burst_loses_no_frame_of_its_clip(make_event, finish, tmp_path, one_face):
    clips = Clips(Store(tmp_path, 10), StorageConfig(tmp_path), True, bool, "Door")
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
    assert len(frames_of(leave.clip.result())) == 100
