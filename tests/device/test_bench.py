import json

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from PIL import Image

from edgeface.cli import main
from edgeface.detector import SHIPPED_MODEL
from edgeface.device.bench import MAX_PICTURES, MIN_RUNS, Latency, as_frame

QUICK = ["--seconds", "0", "--threads", "1", "--size", "160x120"]


def bench(*arguments):
    return CliRunner().invoke(main, ["bench", *QUICK, *map(str, arguments)])


def test_latency_figures():
    latency = Latency.of(1, [0.01] * 197 + [0.02, 0.5, 0.51])
    assert (latency.runs, latency.median_ms, latency.p99_ms) == (200, 10, 20)
    assert latency.fps == pytest.approx(200 / 3)
    assert Latency.of(1, [0.01, 0.03, 0.02]).p99_ms == 30


def test_frames_are_cropped_and_not_stretched(tmp_path):
    picture = Image.new("L", (400, 100))
    picture.paste(255, (175, 25, 225, 75))
    picture.save(tmp_path / "square.png")
    white = as_frame(tmp_path / "square.png", (80, 60))[0] > 127
    assert white.shape == (60, 80)
    assert white.any(axis=0).sum() == white.any(axis=1).sum() == 30


def test_json_covers_every_size_and_thread_count():
    result = bench("--json", "--size", "320X240", "--threads", "2")
    assert result.exit_code == 0, result.output
    small, large = json.loads(result.stdout)["frames"]
    assert [(frame["width"], frame["height"]) for frame in (small, large)] == [(160, 120), (320, 240)]
    assert [run["threads"] for run in large["latency"]] == [1, 2]
    for run in large["latency"]:
        assert run["runs"] >= MIN_RUNS
        assert 0 < run["median_ms"] <= run["p99_ms"]
    assert large["startup_ms"] > 0
    assert sum(large["stage_ms"].values()) > 0
    windows, *_, survivors = large["windows_alive"].values()
    assert windows > survivors > 0
    assert windows > next(iter(small["windows_alive"].values()))


def test_peak_memory_is_not_the_caller_s():
    ballast = np.ones(500 * 2**20, np.uint8)
    (frame,) = json.loads(bench("--json").stdout)["frames"]
    assert 0 < frame["peak_memory_mb"] * 2**20 < ballast.nbytes


def test_the_table_of_many_pictures_names_none_of_them(tmp_path, program):
    program("vcgencmd", "echo throttled=0x10000")
    for number in range(2 * MAX_PICTURES):
        Image.new("L", (64, 48), 128).save(tmp_path / f"private-{number}.png")
    result = bench(tmp_path)
    assert result.exit_code == 0, result.output
    for expected in (
        f"Pictures: {MAX_PICTURES}",
        "throttling under-voltage earlier",
        "p99 ms",
        "| 160x120 |",
    ):
        assert expected in result.stdout
    assert "private" not in result.stdout


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["--size", "640"], 2, "such as 640x480"),
        (["--size", "0x10"], 2, "such as 640x480"),
        (["--seconds", "nan"], 2, "--seconds"),
        (["--threads", "0"], 2, "--threads"),
        (["--min-size", "-1"], 2, "--min-size"),
        (["absent.jpg"], 1, "absent.jpg"),
        (["--model", "absent.onnx"], 1, "absent.onnx"),
    ],
)
def test_bad_arguments_are_named(arguments, status, cause):
    result = bench(*arguments)
    assert result.exit_code == status
    assert cause in result.stderr


@pytest.mark.parametrize("kind", ["format 1", "without its list of stages"])
def test_other_models_on_a_picture_without_faces(tmp_path, format_1, kind):
    model = onnx.load(format_1 / "detector.onnx" if kind == "format 1" else SHIPPED_MODEL)
    if kind != "format 1":
        metadata = {entry.key: entry.value for entry in model.metadata_props}
        onnx.helper.set_model_props(model, {k: v for k, v in metadata.items() if k != "edgeface.stages"})
    onnx.save(model, tmp_path / "model.onnx")
    Image.new("L", (64, 48), 128).save(tmp_path / "blank.png")
    result = bench(tmp_path / "blank.png", "--model", tmp_path / "model.onnx")
    assert result.exit_code == 0, result.output
    assert ("windows alive" if kind == "format 1" else "whole graph") in result.stdout
