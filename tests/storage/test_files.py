"""Files' names, the cap on size, and a disk that fills."""

import errno
import os
import shutil
import time
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from edgeface.errors import DataError
from edgeface.storage import StorageError, clean_name, retention
from edgeface.storage.files import Files
from edgeface.storage.names import make_stem

NOON = datetime(2026, 6, 1, 12)


def files_in(folder, cap=None):
    files = Files(folder)
    files.cap = cap
    files.listing()
    return files


def save(files, label, size=3000, kind="snapshots", time=NOON):
    files.write(kind, file := files.name(kind, time, label), bytes(size))
    return file


def listed(files):
    return [entry.file for entry in files.listing()]


def test_the_cap_deletes_only_its_own_oldest_files(tmp_path):
    first_run = files_in(tmp_path, 10_000)
    own = [save(first_run, "sample1", kind="samples"), save(first_run, "visit2")]
    snapshot = tmp_path / own[1]
    theirs = [
        tmp_path / "holiday.jpg",
        snapshot.with_name("20260601-120000-000_visit9_0123abcd.jpg"),
        snapshot.with_stem(snapshot.stem + " (copy)"),
        snapshot.with_name("keep " + snapshot.name),
        snapshot.with_suffix(".png"),
        snapshot.parent / "Ada" / snapshot.name,
    ]
    for path in theirs:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(bytes(50_000))
        os.utime(path, (0, 0))
    second_run = files_in(tmp_path, 10_000)
    own += [save(second_run, f"visit{number}", kind="clips") for number in (3, 4, 5)]
    with pytest.raises(StorageError, match="max_mb"):
        save(second_run, "huge", 20_000, "clips")
    for path in theirs:
        second_run.remove(str(path.relative_to(tmp_path)))
    assert listed(second_run) == own[2:]
    assert len(list((tmp_path / "clips").iterdir())) == 3
    assert all(path.exists() for path in theirs)


def test_files_named_by_the_first_release_count_as_its_own():
    assert make_stem(NOON, "visit1-Ada") == "20260601-120000-000_visit1-Ada_63a8a9c4"


@pytest.mark.parametrize(
    ("name", "kept"),
    [("../../x", "x"), ("Zoë O'Neil", "Zoë-O-Neil"), ("प्रिया", "प्रिया"), ("李" * 200, "李" * 30)],
)
def test_a_name_stays_inside_the_file_name(bench, name, kept):
    store = bench.start()
    path = store.path(bench.visit(name, camera="c" * 64).snapshot)
    assert path.parent == bench.folder / "snapshots"
    assert kept in path.name


@pytest.mark.parametrize(
    "name",
    ["", "  ", "../out", "a/b", "a\\b", ".hidden", "a\0b", "x" * 61, "Stranger", "\u200b", "\u3164 \u200d"],
)
def test_what_cannot_be_a_name_is_refused(name):
    with pytest.raises(DataError, match="name"):
        clean_name(name)


def test_invisible_spaces_make_no_second_person_and_emoji_stay_whole():
    assert [clean_name(name) for name in ("\ufeffAda\u200b", "👩\u200d🚒")] == ["Ada", "👩\u200d🚒"]


def test_when_the_clock_goes_back_the_oldest_files_still_go_first(tmp_path):
    tomorrow = time.time() + 86_400
    own = [save(files_in(tmp_path), f"visit{number}") for number in range(3)]
    for number, file in enumerate(own):
        os.utime(tmp_path / file, (tomorrow + number, tomorrow + number))
    for number in range(3, 7):  # each after a restart
        own.append(save(files := files_in(tmp_path, 10_000), f"visit{number}", time=datetime(1970, 1, 2)))
        assert listed(files) == own[-3:]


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
    files, own = files_in(tmp_path), []
    files.growing.add(clip := save(files, "growing", 1000, "clips"))
    for number in range(40):
        own.append(save(files, f"visit{number:02}"))
        assert small_disk().free >= 2900
    assert files.pruned + listed(files) == own
    assert len(files.pruned) <= 24
    assert all((tmp_path / file).exists() for file in (clip, "history.sqlite"))


def test_nothing_is_deleted_for_a_file_that_cannot_fit(tmp_path, small_disk):
    kept = save(files := files_in(tmp_path), "visit1")
    files.make_room(200_000)
    assert listed(files) == [kept]


def test_a_quota_is_met_by_pruning_too(tmp_path, monkeypatch):
    def write_within_three_files(path, data, write=Path.write_bytes):
        if len(list(path.parent.iterdir())) >= 3:
            raise OSError(errno.EDQUOT, "Disk quota exceeded")
        write(path, data)

    monkeypatch.setattr(Path, "write_bytes", write_within_three_files)
    files = files_in(tmp_path)
    own = [save(files, f"visit{number}") for number in range(5)]
    assert listed(files) == own[2:]


def test_a_visit_goes_when_the_cap_takes_its_picture_and_the_log_says_why(bench, caplog):
    caplog.set_level("INFO")
    store = bench.start(max_mb=0.1)
    visits = [bench.visit(jpeg=bytes(30_000)) for _ in range(5)]
    assert store.history.find() == visits[:1:-1]
    assert "over storage.max_mb" in caplog.text
    assert f"deleted visit {visits[0].id}" in caplog.text


@pytest.mark.parametrize("limit_is_recorded", [True, False])
def test_a_run_without_a_limit_does_not_prune_to_the_default(bench, monkeypatch, limit_is_recorded):
    monkeypatch.setattr(retention, "DEFAULT_MB", 0.1)
    bench.start(max_mb=0.5)
    for _ in range(10):
        bench.visit(jpeg=bytes(30_000))
    bench.stop()
    if not limit_is_recorded:  # as by an earlier release
        for file in ("state.json", "history.sqlite"):
            (bench.folder / file).unlink()
    store = bench.start(max_mb=None)
    bench.visit()
    assert len(bench.names()) == len(bench.files()) == 11
    assert ("max_mb" in store.problems()) != limit_is_recorded
    bench.start(max_mb=0.1)
    bench.visit()
    assert len(bench.names()) < 6
