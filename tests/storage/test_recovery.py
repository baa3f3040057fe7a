"""Damage, a full or absent disk, and a second process."""

import errno
import os
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest
from click.testing import CliRunner

from edgeface.cli import main
from edgeface.errors import SettingError
from edgeface.storage import StorageError, Store, View, database, ownership, state
from edgeface.storage.clock import DAY
from edgeface.storage.names import make_stem

ZONES = View(((0.0, 0.0, 0.5, 0.5),), 30.0)


def zero(folder, what):
    with closing(sqlite3.connect(folder / "history.sqlite")) as connection:
        pages = dict(connection.execute("SELECT name, rootpage FROM sqlite_master"))
    with (folder / "history.sqlite").open("r+b") as file:
        file.seek(0 if what == "header" else 4096 * (pages[what] - 1))
        file.write(bytes(100 if what == "header" else 4096))


def old_file(bench, file, label, time):
    kind, _, suffix = file.partition(".")
    (bench.folder / kind).mkdir(parents=True, exist_ok=True)
    (bench.folder / kind / f"{make_stem(datetime.fromtimestamp(time), label)}.{suffix}").write_bytes(b"old")


@pytest.mark.parametrize(
    ("what", "checked_at_start"),
    [("by_start", True), ("by_start", False), ("header", True), ("visits", True)],
)
def test_damage_loses_no_visit_and_is_reported(bench, monkeypatch, what, checked_at_start):
    store = bench.start(keep_strangers_days=1)
    for _ in range(100):
        bench.visit("Anne-Marie 👵")
    store.set_view("camera", ZONES)
    before = store.history.find()
    bench.stop()
    zero(bench.folder, what)
    monkeypatch.setattr(database, "CHECKED_BYTES", 1e9 * checked_at_start)
    store = bench.start()
    bench.visit()
    bench.clocks.wait(1.5 * DAY)
    store.maintain()
    assert bench.names() == ["Anne-Marie 👵"] * 100
    assert bench.files() == sorted(visit.snapshot for visit in before)
    assert what == "visits" or store.history.find() == before
    assert store.view("camera") == ZONES
    assert "history.damaged" in store.problems()["damage"]


def test_an_empty_history_is_rebuilt_with_exact_names_zones_and_marks(bench):
    store, names = bench.start(), ["Mum 👵", "Mum", "Anne Marie", "Anne-Marie", "🐈", "visit 7", "李" * 60]
    for name in names:
        bench.visit(name)
    mark = store.add_mark(bench.visit().id)
    store.set_view("camera", ZONES)
    bench.stop()
    (bench.folder / "history.sqlite").write_bytes(b"")
    store = bench.start()
    assert (bench.names(), store.view("camera"), store.marks()) == (names, ZONES, [mark])
    assert "rebuilt" in store.problems()


def test_only_forgetting_someone_real_deletes_a_damaged_copy(bench, traces):
    bench.start()
    bench.visit("Zoë")
    for _ in range(2):
        bench.stop()
        zero(bench.folder, "header")
        bench.start()
    bench.stop()
    for name, status, copies in (("Typo", 1, 2), ("Zoë", 0, 0)):
        result = CliRunner().invoke(main, ["forget", name, "--folder", str(bench.folder), "--yes"])
        assert (result.exit_code, len(list(bench.folder.glob("history.damaged*")))) == (status, copies)
    assert traces("Zoë", bench.folder) == []


def test_on_a_disk_that_is_full_at_the_start_zones_hold_and_visits_wait(bench, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    bench.start().set_view("camera", ZONES)
    with monkeypatch.context() as disk:
        bench.stop()
        disk.setattr(database.Database, "open", full)
        disk.setattr(state, "write_atomically", full)
        store = bench.start()
        assert store.view("camera") == ZONES
        with pytest.raises(OSError, match="No space"):
            bench.begin("Ada")
        assert "No space" in store.problems()["history"]
    store.maintain()
    (visit,) = store.history.find("Ada")
    assert (store.problems(), bench.files()) == ({}, [visit.snapshot])


@pytest.mark.parametrize("file", ["history.sqlite", "state.json"])
def test_a_folder_from_a_later_release_is_left_alone(bench, file):
    bench.folder.mkdir()
    if file == "state.json":
        (bench.folder / file).write_text('{"version": 99}')
    else:
        with closing(sqlite3.connect(bench.folder / file)) as connection:
            connection.execute("PRAGMA user_version = 99")
    with pytest.raises(SettingError, match="version 99 needs a newer edgeface"):
        bench.start()


def test_a_deleted_folder_is_made_again_closed_to_others(bench):
    store = bench.start()
    bench.visit()
    shutil.rmtree(bench.folder)
    visit = bench.visit()
    assert store.history.find() == [visit]
    assert [folder.stat().st_mode & 0o027 for folder in store.path(visit.snapshot).parents[:2]] == [0, 0]


def test_a_second_owner_is_refused_by_name(bench, videos):
    bench.start()
    result = CliRunner().invoke(main, ["watch", str(videos / "walk-up.mp4"), "--save", str(bench.folder)])
    assert result.exit_code == 1
    assert f"{bench.folder} is in use by edgeface watch (process {os.getpid()})" in result.output
    bench.stop()
    with closing(Store(bench.folder)) as second:
        second.open()


@pytest.mark.parametrize("known_from", ["fstab", "the last run"])
def test_nothing_is_written_under_the_mount_point_of_an_absent_disk(
    make_bench, tmp_path, monkeypatch, known_from
):
    point, disk = tmp_path / "usb stick", tmp_path / "disk"
    monkeypatch.setattr(ownership, "FSTAB", tmp_path / "fstab")
    monkeypatch.setattr(
        os.path, "ismount", lambda p: str(p) == "/" or (str(p) == str(point) and not disk.exists())
    )
    bench = make_bench(point / "recordings")
    bench.start()
    bench.visit("Ada")
    bench.stop()
    if known_from == "fstab":
        shutil.rmtree(tmp_path / "state")
        ownership.FSTAB.write_text(f"UUID=1 {tmp_path}/usb\\040stick ext4 nofail 0 2\n")
    point.rename(disk)
    point.mkdir()

    store = bench.start()
    for act in (lambda: bench.begin("Ben"), lambda: store.forget("Ada")):
        with pytest.raises(StorageError, match="not mounted"):
            act()
    assert "not mounted" in store.problems()["history"]
    assert list(point.iterdir()) == []
    disk.rename(point)
    store.maintain()
    assert (bench.names(), len(bench.files()), store.problems()) == (["Ada", "Ben"], 2, {})


def test_old_files_that_come_later_take_their_place_in_time(bench):
    bench.start()
    first = bench.visit("First")
    bench.visit("Last")
    for name, seconds in (("Before", -DAY), ("Between", 30)):
        old_file(bench, "snapshots.jpg", f"visit1-{name}", first.start + seconds)
    bench.start()
    assert bench.names() == ["Before", "First", "Between", "Last"]


def test_an_old_name_gets_back_its_punctuation_unless_two_people_fit(bench):
    for number, slug in enumerate(["Anne-Marie-O-Neil", "Ada-Lovelace", "Mum"]):
        old_file(bench, "snapshots.jpg", f"visit{number}-{slug}", bench.clocks.wall + number)
    with closing(Store(bench.folder)) as store:
        store.open(["Anne-Marie O'Neil", "Mum 👵", "Mum 👩"])
        assert store.history.names() == ["Ada Lovelace", "Anne-Marie O'Neil", "Mum"]


@pytest.mark.parametrize("camera", ["", *(f"{'c' * length}-" for length in range(1, 24, 2))])
def test_a_label_that_an_earlier_release_cut_invents_nobody(bench, camera):
    ids = [f"d190e7af8{number:07x}" for number in range(100)]
    label = camera + "-".join(f"visit{number}-{key}" for number, key in enumerate(ids))
    old_file(bench, "clips.mp4", label[:160].strip("-"), bench.clocks.wall)
    visits = bench.start().history.find()
    assert {visit.name for visit in visits} == {None}
    assert {visit.id for visit in visits} == set(ids[: len(visits)]) != set()
