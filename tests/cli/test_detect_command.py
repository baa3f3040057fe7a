import csv
import io
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from edgeface import Face, Match
from edgeface.cli import main
from edgeface.cli.layouts import LAYOUTS, Result
from edgeface.drawing import COLOURS, draw_faces
from edgeface.images.video import read_frames

EDGEFACE = [sys.executable, "-m", "edgeface"]


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch, pilots):
    monkeypatch.chdir(tmp_path)
    Path("photos/sub").mkdir(parents=True)
    shutil.copyfile(pilots, "photos/a.jpg")
    Image.new("RGB", (40, 30), "grey").save("photos/sub/wall.png")


def detect(*arguments, status=0):
    result = CliRunner().invoke(main, ["detect", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def records(*arguments, status=0):
    return [json.loads(line) for line in detect(*arguments, "--json", status=status).stdout.splitlines()]


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


def test_json_has_a_line_a_picture(detector):
    faces = [face.as_dict() for face in detector.detect("photos/a.jpg")]
    assert records("photos") == [
        {"file": "photos/a.jpg", "width": 600, "height": 471, "faces": faces},
        {"file": "photos/sub/wall.png", "width": 40, "height": 30, "faces": []},
    ]
    assert records("photos", "--output", "marked") == records("photos")
    assert records("--sample")[0]["faces"] == faces


def test_the_table_the_csv_and_the_list_agree_with_json():
    faces = records("photos")[0]["faces"]
    table = [line.split() for line in detect("photos").stdout.splitlines()]
    assert table[0] == ["x", "y", "width", "height", "score", "yaw", "direction", "file"]
    assert np.array([row[:4] for row in table[1:4]], float) == pytest.approx(
        np.array([f["box"] for f in faces]), abs=0.7
    )
    assert table[4][-3:] == ["no", "face", "photos/sub/wall.png"]

    rows = list(csv.DictReader(io.StringIO(detect("photos", "--csv").stdout)))
    assert [(row["file"], float(row["x"]), float(row["yaw"]), row["direction"]) for row in rows] == [
        ("photos/a.jpg", face["box"][0], face["yaw"], face["direction"]) for face in faces
    ]
    assert [[float(row[key]) for key in ("pitch", "roll", "eye1_x", "mouth2_y")] for row in rows] == [
        [face["pitch"], face["roll"], face["landmarks"][0][0], face["landmarks"][4][1]] for face in faces
    ]
    assert detect("photos", "--list").stdout == "photos/a.jpg\n"


@pytest.mark.parametrize("name", ["=1+1.jpg", "@a.jpg", "-a.jpg", "007", 'a,"b";\n=c.jpg', "写真 é.jpg"])
def test_a_file_name_stays_text_in_a_spreadsheet_and_still_opens(name):
    shutil.copyfile("photos/a.jpg", name)
    cells = {row["file"] for row in csv.DictReader(io.StringIO(detect("--csv", "--", name).stdout))}
    assert cells <= {name, f"./{name}"} and cells.pop()[0] not in "=+-@0"


def test_a_name_is_no_formula_and_no_escape_sequence():
    name = "=A1\x1b[2J\n"
    result = Result(Path("a\n.jpg"), 9, 9, [Face((0, 0, 5, 5), 0.5, -40, name, Match(name, 1))])
    row = next(csv.reader(io.StringIO(LAYOUTS["csv"].lines(result).decode())))
    assert (row[6], row[8]) == ("-40.0", f"'{name}")
    assert LAYOUTS["table"].lines(result).decode().removesuffix("\n").isprintable()


def test_a_name_that_is_not_utf8():
    name = os.fsdecode(b"caf\xe9.jpg")
    shutil.copyfile("photos/a.jpg", name)
    assert records(name, "--output", "marked")[0]["file"] == name
    assert b"caf\xe9.jpg" in detect(name, "--csv").stdout_bytes
    assert "caf" in detect(name).stdout
    assert list(contents("marked")) == [name]


def test_direction_and_yaw_filters(videos, detector):
    frames = [frame for _, frame in read_frames(videos / "head-turn.mp4", 0.25)]
    turned = max(frames, key=lambda frame: max((abs(face.yaw) for face in detector.detect(frame)), default=0))
    turned.save("photos/one way.bmp")
    turned.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save("photos/other way.bmp")

    def yaws(*options):
        return sorted(face["yaw"] for record in records("photos", *options) for face in record["faces"])

    every = yaws()
    left, front, right = (yaws("--direction", side) for side in ("left", "front", "right"))
    assert left and front and right and right + front + left == every
    assert yaws("--direction", "left", "--direction", "RIGHT") == right + left
    assert yaws("--min-yaw", every[1] - 0.01, "--max-yaw", every[-2] + 0.01) == every[1:-1]


def test_a_video_gives_a_result_a_step(videos):
    found = records(videos / "walk-up.mp4", "--every", 2, "--output", "marked")
    assert [record["position"] for record in found] == [0, 2]
    assert sorted(contents("marked")) == ["walk-up-00000.000s.jpg", "walk-up-00002.000s.jpg"]


def test_a_gallery_names_the_faces(reference, rgb):
    x, y, width, height = reference[1].box
    Path("people/Zoë").mkdir(parents=True)
    Image.fromarray(rgb).crop((x - width, y - height / 2, x + 2 * width, y + 1.5 * height)).save(
        "people/Zoë/a.png"
    )
    assert CliRunner().invoke(main, ["enroll", "people", "-o", "people.onnx"]).exit_code == 0
    options = ("photos/a.jpg", "--gallery", "people.onnx")
    faces = sorted(records(*options, "--output", "marked")[0]["faces"], key=lambda face: face["box"])
    assert faces[1]["name"] == "Zoë"
    assert all(face["match"]["name"] == "Zoë" and len(face["landmarks"]) == 5 for face in faces)
    assert "(Zoë)" in detect(*options).stdout and '"Zoë"' in detect(*options, "--csv").stdout


def test_broken_files_are_named_and_the_rest_processed():
    Path("photos/0.jpg").write_bytes(Path("photos/a.jpg").read_bytes()[:30_000])
    result = detect("missing.jpg", "photos", "--json", status=1)
    assert [json.loads(line)["file"] for line in result.stdout.splitlines()] == [
        "photos/a.jpg",
        "photos/sub/wall.png",
    ]
    assert [line.split(": ")[1] for line in result.stderr.splitlines()] == ["missing.jpg", "photos/0.jpg"]


def test_a_folder_without_pictures_and_a_bad_model_are_one_line():
    Path("empty").mkdir()
    assert detect("empty", status=1).stderr == "Error: no pictures in empty\n"
    assert len(detect("photos", "--model", "photos/a.jpg", status=1).stderr.splitlines()) == 1


@pytest.mark.parametrize(
    "options",
    [
        "--min-size 0",
        "--max-size -1",
        "--threshold 2",
        "--json --csv",
        "--min-yaw 9 --max-yaw 8",
        "--every -1",
    ],
)
def test_wrong_usage(options):
    assert (
        options.split()[0].lstrip("-") in detect("photos", *options.split(), status=2).stderr.splitlines()[-1]
    )


def test_output_mirrors_the_folder_and_a_second_run_adds_nothing():
    detect("photos", "--output", "marked")
    first = contents("marked")
    detect("photos", "--output", "marked")
    assert sorted(first) == ["a.jpg", "sub/wall.png"] and contents("marked") == first


def test_output_never_replaces_an_input():
    before = contents("photos")
    Path("link").symlink_to("photos")
    detect("photos", "--output", "link")
    after = contents("photos")
    assert before.items() <= after.items() and "a-2.jpg" in after


def test_output_never_replaces_another_result():
    shutil.copyfile("photos/a.jpg", "a.jpg")
    Image.new("L", (9, 9)).save("a.tif")
    detect("photos/a.jpg", "a.jpg", "a.tif", "--output", "marked")
    assert sorted(contents("marked")) == ["a-2.jpg", "a-3.jpg", "a.jpg"]


def test_output_stays_in_its_folder(monkeypatch):
    monkeypatch.chdir("photos/sub")
    detect(".", "../a.jpg", "--output", "../../marked")
    assert sorted(contents("../../marked")) == ["a.jpg", "wall.png"]


def test_one_result_that_cannot_be_written_does_not_stop_the_rest():
    shutil.copyfile("photos/a.jpg", "photos/z.jpg")
    Path("marked").mkdir()
    Path("marked/sub").write_text("in the way")
    assert "photos/sub/wall.png" in detect("photos", "--output", "marked", status=1).stderr
    assert Path("marked/z.jpg").exists()


def test_output_is_upright_marked_and_without_metadata(rgb, reference):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "camera maker"
    Image.fromarray(np.rot90(rgb)).save("phone.png", exif=exif, compress_level=1)
    detect("phone.png", "--output", "marked")
    with Image.open("marked/phone.png") as marked:
        assert marked.size == (600, 471) and not marked.getexif()
        for face in reference:
            x, y, _, height = face.box
            assert marked.getpixel((int(x), int(y + height / 2))) == COLOURS[face.direction]


@pytest.mark.parametrize(("yaw", "side"), [(60, -1), (-60, 1)])
def test_the_arrow_points_where_the_nose_does(yaw, side):
    blank = Image.new("RGB", (200, 200))
    drawn = np.asarray(draw_faces(blank, [Face((60, 40, 80, 100), 1, yaw, name="李\nZoë")]))
    _, columns = drawn[145:].any(axis=2).nonzero()
    assert side * (columns.mean() - 100) > 10
    assert not blank.getbbox()


@pytest.mark.parametrize(
    ("ending", "status", "message"), [("pipe", 141, b""), ("ctrl-c", 130, b"Interrupted.\n")]
)
def test_an_early_end_has_no_traceback(ending, status, message):
    for number in range(400):  # more output than a pipe holds, so the command cannot finish first
        os.link("photos/a.jpg", f"photos/{number}.jpg")
    with subprocess.Popen(
        [*EDGEFACE, "detect", "photos", "--json"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits "ignore"
    ) as process:
        process.stdout.readline()
        if ending == "pipe":
            process.stdout.close()
        else:
            process.send_signal(signal.SIGINT)
            process.stdout.read()
        assert (process.stderr.read(), process.wait()) == (message, status)


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [("--help", "onnxruntime numpy PIL"), ("detect --sample", "onnx scipy sklearn spox av cv2 matplotlib")],
)
def test_only_what_is_needed_is_imported(arguments, unwanted):
    command = [sys.executable, "-X", "importtime", *EDGEFACE[1:], *arguments.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in imported and not imported & set(unwanted.split())


def test_telemetry_is_off_before_onnxruntime_loads():
    code = (
        "import os, sys, edgeface; print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    )
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == b"1 False\n"
