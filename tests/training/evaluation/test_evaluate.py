import base64
import io
import json
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import onnx
import pytest
from click.testing import CliRunner
from PIL import Image

from edgeface import Detector
from edgeface.cli import main
from edgeface.detector import SHIPPED_MODEL
from edgeface.training.datasets import read_dataset, with_split

MARKUP = "<img src=x onerror=alert(1)>'&.jpg"


@pytest.fixture(scope="module")
def faces(pilots):
    return Detector().detect(pilots)


@pytest.fixture
def data(tmp_path, pilots, faces):
    """Two faces labelled with yaw 12 degrees off, one face unlabelled, and one label on no face."""
    folder = tmp_path / "data"
    folder.mkdir()
    shutil.copy(pilots, folder / MARKUP)
    Image.new("L", (64, 48)).save(folder / "empty.png")
    write_labels(folder, [(*face.box, face.yaw + 12) for face in faces[:2]] + [(560, 430, 60, 200, 80)])
    return folder


def write_labels(folder, rows, name=MARKUP):
    lines = [",".join(map(str, [name, *row])) for row in rows]
    (folder / "faces.csv").write_text("\n".join(["file,x,y,width,height,yaw", *lines]))


def evaluate(*arguments):
    return CliRunner().invoke(main, ["evaluate", *map(str, arguments)], catch_exceptions=False)


def figures(*arguments):
    (line,) = (line for line in evaluate(*arguments, "--json").stdout.splitlines() if line.startswith("{"))
    return json.loads(line, parse_constant=pytest.fail)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += f"{data}\n"


def test_the_figures_count_hits_misses_and_false_alarms(data):
    result = figures(data)
    assert (result["pictures"], result["faces"], result["false_positives"]) == (2, 3, 1)
    assert result["recall"] == result["recall_at"]["0.01"] == result["average_precision"] == 2 / 3
    assert result["yaw_error"]["mean"] == pytest.approx(12, abs=0.01)
    assert (result["yaw_error"]["within_10"], result["yaw_error"]["within_20"]) == (0, 1)
    assert result["recall_by_yaw"][-1] == {"from": 75, "to": 90, "faces": 1, "recall": 0}
    assert result["recall_by_size"][-1] == {"from": 160, "to": None, "faces": 1, "recall": 0}
    assert ["average", "precision", "0.667"] in map(str.split, evaluate(data).stdout.splitlines())


def test_threshold_and_min_size_reach_the_detector(data):
    strict = figures(data, "--threshold", 1)
    assert (strict["recall"], strict["recall_at"]["1"]) == (0, 2 / 3)
    assert figures(data, "--min-size", 300)["recall_at"]["1"] == 0


def test_boxes_are_adjusted_only_on_request(data, faces):
    write_labels(
        data, [(x - 0.3 * w, y - 0.3 * h, 1.6 * w, 1.6 * h) for x, y, w, h in (f.box for f in faces)]
    )
    assert figures(data)["recall"] == 0
    adjusted = figures(data, "--adjust-boxes")
    assert adjusted["recall"] == 1
    assert adjusted["box_adjustment"]["scale"] == pytest.approx([1.6, 1.6], abs=0.01)


def test_an_estimated_yaw_sorts_faces_but_gives_no_error(data, faces):
    write_labels(data, [face.box for face in faces])
    result = figures(data)
    assert (result["estimated_yaws"], result["yaw_error"]) == (3, None)
    assert sum(band["faces"] for band in result["recall_by_yaw"][:2]) == 3


def test_held_out_uses_the_pictures_that_training_leaves(data):
    for number in range(40):
        shutil.copy(data / "empty.png", data / f"{number}.png")
    held_out = sum(picture.held_out for picture in with_split(read_dataset(data)))
    assert 0 < figures(data, "--held-out")["pictures"] == held_out < 40


def test_a_broken_picture_is_named_and_left_out(data):
    (data / "broken.jpg").write_text("not a picture")
    result = evaluate(data)
    assert result.exit_code == 1 and "broken.jpg" in result.output
    result = figures(data, "--report", data / "out")
    assert (result["pictures"], [entry["file"] for entry in result["left_out"]]) == (2, ["broken.jpg"])
    assert "broken.jpg: cannot be read" in Page(data / "out/report.html").text


def test_a_picture_that_nobody_labelled_is_no_false_alarm(data, pilots, caplog):
    shutil.copy(pilots, data / "new.jpg")
    result = figures(data)
    assert (result["pictures"], result["false_positives"]) == (2, 1)
    assert [entry["file"] for entry in result["left_out"]] == ["new.jpg"] and "new.jpg" in caplog.text
    assert figures(data, "--nobody")["false_positives"] == 4


def test_the_report_names_every_mistake_and_may_be_written_again(data):
    for number in range(30):
        shutil.copy(data / "empty.png", data / f"missed-{number}.png")
    rows = [f"missed-{number}.png,1,2,30,40" for number in range(30)]
    (data / MARKUP).unlink()
    (data / "faces.csv").write_text("\n".join(["file,x,y,width,height,yaw", *(f"{row},0" for row in rows)]))
    for _ in range(2):
        assert evaluate(data, "--report", data / "out").exit_code == 0
    text = Page(data / "out/report.html").text
    assert "24 of 30" in text and all(f"missed-{number}.png" in text for number in range(30))


def test_the_report_is_one_page_in_which_names_stay_text(data, tmp_path):
    assert evaluate(data, "--report", tmp_path / "out").exit_code == 0
    (path,) = (tmp_path / "out").iterdir()
    page = Page(path)
    assert page.text.count(MARKUP) == 4  # the miss and the false alarm, under a close-up and in a table
    assert not {"script", "link", "a"} & {tag for tag, _ in page.tags}
    sources = [attributes["src"].split(",") for tag, attributes in page.tags if tag == "img"]
    assert [kind for kind, _ in sources] == 2 * ["data:image/svg+xml;base64"] + 2 * ["data:image/jpeg;base64"]
    assert Image.open(io.BytesIO(base64.b64decode(sources[-1][1]))).size == (160, 160)
    assert "Classification matrix" in page.text and "100%" in page.text


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_matrix_keeps_its_labels_in_view_on_a_phone(data):
    playwright = pytest.importorskip("playwright.sync_api")
    evaluate(data, "--report", data / "out")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": 360, "height": 240})
        page.goto((data / "out/report.html").as_uri())
        matrix = page.locator(".matrix")
        assert matrix.evaluate("m => (m.scrollTo(999, 999), Math.min(m.scrollLeft, m.scrollTop))") > 50
        frame, row, column = (
            each.bounding_box() for each in (matrix, *map(matrix.get_by_text, ("no face", "missed")))
        )
    assert (row["x"], column["y"]) == pytest.approx((frame["x"], frame["y"]), abs=1)


def test_a_site_without_faces_has_false_positives_but_no_recall(data, tmp_path):
    write_labels(data, [])
    result = figures(data, "--nobody", "--report", tmp_path / "out")
    assert (result["false_positives"], result["recall"], result["average_precision"]) == (3, None, None)
    assert "3 of 3" in Page(tmp_path / "out/report.html").text


def test_the_figures_need_no_training_library(data, faces):
    write_labels(data, [face.box for face in faces])
    absent = dict.fromkeys(["onnx", "spox", "sklearn", "scipy", "matplotlib"])
    code = f"import sys; sys.modules.update({absent}); from edgeface.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "evaluate", data, "--json"], capture_output=True, check=True
    )
    assert json.loads(done.stdout)["recall"] == 1
    assert b"'train' extra" in done.stderr


@pytest.fixture
def strict(tmp_path, faces):
    """The shipped model with a threshold that only the sample's best face reaches."""
    model = onnx.load(SHIPPED_MODEL)
    (threshold,) = (entry for entry in model.metadata_props if entry.key == "edgeface.threshold")
    threshold.value = str((faces[0].score + faces[1].score) / 2)
    onnx.save(model, tmp_path / "strict.onnx")
    return tmp_path / "strict.onnx"


def test_two_models_are_compared_on_the_same_pictures(data, strict):
    result = figures(data, "--against", strict)
    other = result["against"]
    assert (result["model"], other["model"]) == (Detector().digest, Detector(strict).digest)
    assert (result["recall"], other["recall"]) == (2 / 3, 1 / 3)
    assert min(result["median_ms"], other["median_ms"]) > 0
    assert result["differences"] == [
        {"file": MARKUP, "gained": 1, "lost": 0, "false_positives": 1, "other_false_positives": 0}
    ]
    lines = evaluate(data, "--model", strict, "--against", "shipped").stdout.splitlines()
    assert lines[-1].split()[-4:] == ["0", "1", "0", "1"]
    assert ["recall", "0.333", "0.667"] in [line.split() for line in lines]


def test_a_model_does_not_differ_from_itself(data):
    assert evaluate(data, "--against", SHIPPED_MODEL).stdout.endswith("Pictures on which they differ: 0\n")
