"""What earlier releases stored opens whole, and `edgeface visits` lists it."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest
from click.testing import CliRunner

from edgeface.cli import main
from edgeface.storage import StorageError, View, database
from edgeface.storage.clock import DAY


def listed(folder, *options):
    result = CliRunner().invoke(main, ["visits", str(folder), "--json", *options])
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.replace(f"{folder}/", "").splitlines()]


def with_instants(visit):
    return visit | {key: datetime.fromisoformat(visit[key]) for key in ("start", "end")}


@pytest.fixture
def history_1(format_1, bench):
    written = format_1.with_name("history-1")
    shutil.copytree(written / "recordings", bench.folder, copy_function=shutil.copyfile)
    return written


@pytest.mark.parametrize("header", ["whole", "zeroed"])
def test_a_folder_with_history_format_1_opens_whole(history_1, bench, header):
    expected = [
        with_instants(json.loads(line)) for line in (history_1 / "visits.jsonl").read_text().splitlines()
    ]
    files = bench.files()
    assert list(map(with_instants, listed(bench.folder))) == expected
    if header == "zeroed":
        with (bench.folder / "history.sqlite").open("r+b") as file:
            file.write(bytes(100))
    for _ in range(2):
        store = bench.start()
        assert list(map(with_instants, listed(bench.folder))) == expected
        assert bench.files() == files
        assert store.view("door") == View(((0.8, 0.0, 0.2, 0.25),), 30)
        (mark,) = store.marks("garden")
        assert (len(mark.decoy), mark.picture[:2], mark.visits) == (161, b"\xff\xd8", ("0f93c645c9501329",))
        assert store.people.names() == {"Anne-Marie", "李明"}
        assert store.people.learned("Anne-Marie") == {expected[0]["id"]}
    assert bench.visit().id == listed(bench.folder)[-1]["id"]


def test_its_zones_and_marks_hold_even_if_the_disk_is_too_full_to_migrate_it(history_1, bench, monkeypatch):
    def full(_):
        raise StorageError("the disk is full")

    monkeypatch.setattr(database.Database, "open", full)
    store = bench.start()
    assert (store.view("door").min_size, len(store.marks())) == (30, 1)


def test_a_history_of_format_1_keeps_its_order(history_1, bench):
    shutil.copyfile(history_1 / "three-visits.sqlite", bench.folder / "history.sqlite")
    assert [visit["name"] for visit in listed(bench.folder)] == ["Zoë", "李明", None]


def test_the_files_of_the_first_release_are_taken_in(format_1, bench):
    shutil.copytree(format_1 / "recordings", bench.folder)
    before = listed(bench.folder)
    assert sorted(entry.name for entry in bench.folder.iterdir()) == ["clips", "snapshots"]
    assert [visit["name"] for visit in before] == ["Zoë", "李明", None]
    assert {(v["start"][:23], v["end"][:23]) for v in before} == {
        ("2026-12-31T22:41:21.916", "2026-12-31T22:41:22.023")
    }
    assert all(visit["snapshot"] and visit["clip"] for visit in before)
    for _ in range(2):
        bench.start()
        assert listed(bench.folder) == before


def test_forgetting_in_an_old_folder_reaches_free_pages_and_shared_clips(format_1, bench, traces):
    shutil.copytree(format_1 / "recordings", bench.folder)
    with closing(sqlite3.connect(bench.folder / "history.sqlite", isolation_level=None)) as old:
        old.executescript(
            f"{database.MIGRATIONS[0]}; PRAGMA user_version = 1; PRAGMA secure_delete = OFF; BEGIN"
        )
        rows = [(f"{n:016x}", 1e9 + 60 * n, "Zoë" if n % 2 else "Ben") for n in range(3000)]
        old.executemany(
            "INSERT INTO visits (id, kind, camera, start, name) VALUES (?, 'face', 'a', ?, ?)", rows
        )
        old.executescript("DELETE FROM visits WHERE number > 1000")
    forget = ["forget", "Zoë", "--folder", str(bench.folder), "--yes"]
    result = CliRunner().invoke(main, forget)
    assert (result.exit_code, "visits 501" in result.output) == (0, True), result.output
    assert traces("Zoë", bench.folder) == []
    (friend,) = listed(bench.folder, "--person", "李明")
    assert (friend["clip"], bool(friend["snapshot"])) == (None, True)
    assert "nobody is called Zoë; the names are: Ben, 李明" in CliRunner().invoke(main, forget).output


def test_the_command_filters_by_person_camera_and_time(bench):
    bench.clocks.wall = datetime(2026, 6, 1, 12).timestamp()
    store = bench.start()
    ada = bench.visit("Zoë", "door").id
    store.add_mark(bench.visit().id)
    bench.clocks.wait(3600)
    stranger = bench.visit(None, "garden").id
    bench.clocks.wait(DAY)
    later = bench.visit("Zoë", "garden").id
    for options, expected in {
        "": [ada, stranger, later],
        "--person zoe\u0308": [ada, later],
        "--person stranger": [stranger],
        "--person Zoë --camera garden": [later],
        "--until 2026-06-01": [ada, stranger],
        "--since 2026-06-01T12:30 --until 2026-06-02T12:00": [stranger],
        "--person '--": [],
    }.items():
        assert [visit["id"] for visit in listed(bench.folder, *options.split())] == expected, options
    assert "2026-06-01" in CliRunner().invoke(main, ["visits", str(bench.folder), "--since", "1/6/26"]).output
    assert "no history here" in CliRunner().invoke(main, ["visits", str(bench.folder.parent)]).output


def test_migrating_takes_work_in_proportion_to_the_number_of_visits():
    def steps(count):
        with closing(sqlite3.connect(":memory:")) as old:
            old.executescript(database.MIGRATIONS[0])
            rows = [(f"{n:016x}", 1e9 + 60 * n) for n in range(count)]
            old.executemany("INSERT INTO visits (id, kind, camera, start) VALUES (?, 'face', 'a', ?)", rows)
            ticks = []
            old.set_progress_handler(lambda: ticks.append(1), 1000)
            old.executescript(database.MIGRATIONS[1])
        return len(ticks)

    assert steps(2000) < 5 * steps(500)
