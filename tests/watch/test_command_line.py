import json
import os
import resource
import socket
import subprocess
import sys
from datetime import datetime

import numpy as np
from click.testing import CliRunner

from edgeface.cli import main


def invoke(*arguments):
    return CliRunner().invoke(main, ["watch", *map(str, arguments)])


def test_json_lines_and_nothing_else(watch, videos, tmp_path):
    run = watch(videos / "head-turn.mp4")
    assert run.wait() == 0
    enter, leave = run.events
    # Format 1: later releases may add keys, and must keep these.
    keys = {
        "event",
        "time",
        "track",
        "position",
        "count",
        "box",
        "score",
        "yaw",
        "direction",
        "name",
        "format",
    }
    assert enter.keys() >= keys
    assert leave.keys() >= keys | {"duration", "reason"}
    assert datetime.fromisoformat(enter["time"]).utcoffset() is not None
    assert (enter["track"], enter["format"], leave["position"]) == (1, 1, 1.76)
    assert run.stderr == f"watching {videos / 'head-turn.mp4'} with model {enter['model']} and no gallery\n"
    assert list(tmp_path.iterdir()) == []


def test_plain_lines(videos):
    enter, leave = invoke(videos / "head-turn.mp4").stdout.splitlines()
    assert enter.split()[1:5] == ["s", "enter", "visit", "1,"]
    assert leave.endswith("s, end")


def test_rotation_and_flips(film, one_face, tmp_path):
    off_centre = one_face[:, 120:]
    (tmp_path / "c.toml").write_text("json = true\n[source]\nrotate = 90\nhflip = true")
    result = invoke(film([np.rot90(off_centre)] * 5), "--config", tmp_path / "c.toml")
    x, y, _, _ = json.loads(result.stdout.splitlines()[0])["box"]
    assert x > 180
    assert y < 100


def test_failures_are_one_line(videos, tmp_path):
    (tmp_path / "c.toml").write_text("[source]\nfps = 5")
    for arguments, message in [
        (["missing.mp4"], "missing.mp4: no such file"),
        (["--config", tmp_path / "c.toml"], "unknown key 'source.fps'"),
        ([videos / "head-turn.mp4", "--gallery", "missing.onnx"], "missing.onnx"),
        ([videos / "head-turn.mp4", "--save", tmp_path / "c.toml" / "x"], "storage.folder"),
    ]:
        result = invoke(*arguments)
        assert (result.exit_code, result.output.count("\n")) == (1, 1)
        assert message in result.output
    assert invoke("--max-fps", "0").exit_code == 2


def test_a_closed_pipe_ends_quietly(videos):
    reading, writing = os.pipe()
    os.close(reading)
    arguments = [sys.executable, "-m", "edgeface", "watch", videos / "walk-up.mp4"]
    result = subprocess.run(arguments, stdout=writing, stderr=subprocess.PIPE, timeout=60)
    os.close(writing)
    assert (result.returncode, result.stderr.splitlines()[1:]) == (0, [])


def test_a_disk_that_takes_no_more_is_reported_and_detection_goes_on(watch, film, one_face, nobody, tmp_path):
    run = watch(
        film([one_face] * 8 + [nobody] * 40 + [one_face] * 8),
        config='[storage]\nfolder = "out"\nclips = true',
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert run.wait() == 1
    assert run.kinds == ["enter", "leave", "enter", "leave"]
    assert not any("snapshot" in event or "clip" in event for event in run.events)
    for output in ("history", "clips"):
        assert f"{output}: {tmp_path}/out/history.sqlite: disk I/O error" in run.stderr
    assert "visits that could not be saved: 2" in run.stderr
    assert {path.name for path in (tmp_path / "out").iterdir()} <= {".lock", ".owner", "history.sqlite"}


def test_systemd_hears_of_readiness_and_life_even_without_a_camera(serve, monkeypatch):
    name = f"edgeface-test-{os.getpid()}"
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
    monkeypatch.setenv("WATCHDOG_USEC", "200000")
    monkeypatch.delenv("WATCHDOG_PID", raising=False)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{name}")
        systemd.settimeout(60)
        service = serve(OSError())
        heard = [systemd.recv(999)]
        while heard.count(b"WATCHDOG=1") < 3:
            heard.append(systemd.recv(999))
        service.stop.set()
        while heard[-1] != b"STOPPING=1":
            heard.append(systemd.recv(999))
    assert heard[0].startswith(b"READY=1\n")
    assert any(message.startswith(b"STATUS=Lost studio") for message in heard)
