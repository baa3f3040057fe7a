import json
import subprocess
import sys
import time
from contextlib import closing
from datetime import datetime

import pytest
from click.testing import CliRunner

from edgeface.cli import main
from edgeface.storage import Store


def listed(folder, *options):
    result = CliRunner().invoke(main, ["visits", str(folder), "--json", *options])
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_a_played_file_leaves_visits_with_the_ids_of_its_events(videos, folder, tmp_path):
    (tmp_path / "door.toml").write_text("[storage]\nclips = true")
    arguments = [videos / "walk-up.mp4", "--json", "--save", folder, "--config", tmp_path / "door.toml"]
    result = CliRunner().invoke(main, ["watch", *map(str, arguments)])
    assert result.exit_code == 0, result.output
    leaves = {e["id"]: e for e in map(json.loads, result.stdout.splitlines()) if e["event"] == "leave"}
    visits = listed(folder)
    assert len(visits) >= 2
    assert {visit["id"] for visit in visits} == leaves.keys()
    for visit in visits:
        length = datetime.fromisoformat(visit["end"]) - datetime.fromisoformat(visit["start"])
        assert length.total_seconds() == pytest.approx(leaves[visit["id"]]["duration"], abs=0.01)
        assert visit["snapshot"] == leaves[visit["id"]]["snapshot"]
    assert {visit["clip"] for visit in visits} == set(map(str, (folder / "clips").iterdir()))
    assert {leave.get("clip") for leave in leaves.values()} >= {visit["clip"] for visit in visits}
    lines = CliRunner().invoke(main, ["visits", str(folder)]).stdout.splitlines()
    assert [line.split()[0] for line in lines] == [visit["id"] for visit in visits]


KILLED = """
import sys, time
from edgeface.app import demo
from edgeface.app.application import App
from edgeface.watch.config import load_config
settings = {"storage.folder": sys.argv[1], "storage.clips": True, "events.leave_after": 1000}
source = demo.sources()["hall"]
App(load_config(None, settings), sources={"camera": source}).run()
"""


def test_a_visit_outlives_kill_9_with_its_picture_and_clip(folder, until):
    with subprocess.Popen([sys.executable, "-c", KILLED, folder], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            until(
                lambda: any(visit["snapshot"] for visit in listed(folder)) and list(folder.glob("clips/2*"))
            )
        finally:
            process.kill()
    with closing(Store(folder)) as store:
        store.open()
        assert store.problems() == {}
    first = listed(folder)[0]
    assert first["snapshot"]
    assert first["clip"]


def test_on_a_full_disk_visits_wait_and_the_trouble_is_reported(start, until):
    home = start()
    run = home.history._run
    ((pages,),) = run("PRAGMA page_count")
    run(f"PRAGMA max_page_count = {pages}")
    run("CREATE TEMP TRIGGER big AFTER INSERT ON visits BEGIN "
                     "INSERT INTO settings VALUES (new.id, zeroblob(100000)); END")  # fmt: skip
    home.show("woman")
    until(lambda: home.ok("GET", "/health")["problems"])
    home.show("nobody")
    until(lambda: home.app.cameras["camera"].service.status.events["leave"])
    assert home.history.find() == []
    assert "full" in home.ok("GET", "/health")["problems"]["history"]
    assert "full" in home.ok("GET", "/api/latest")["problems"][0]
    run("PRAGMA max_page_count = 1000000")
    until(lambda: not home.ok("GET", "/health")["problems"])
    (visit,) = until(lambda: [visit for visit in home.ok("GET", "/api/visits")["visits"] if visit["end"]])
    assert home.ask("GET", visit["snapshot"]).status == 200


def test_movement_without_a_face_is_kept_with_a_picture(start, scenes, until):
    home = start(events__motion=True)

    def move():
        picture = scenes["nobody"].copy()
        left = round(time.monotonic() * 150) % 400
        picture.paste("black", (left, 40, left + 80, 270))
        home.studios["camera"].showing = picture
        return [
            visit for visit in home.ok("GET", "/api/visits", kind="motion")["visits"] if visit["snapshot"]
        ]

    (visit,) = until(move)
    assert home.ask("GET", visit["snapshot"]).headers["Content-Type"] == "image/jpeg"
    assert home.ok("GET", "/api/visits", kind="stranger")["visits"] == []
