import hashlib
import json

import onnx
import pytest
from click.testing import CliRunner

from edgeface.cli import main
from edgeface.comparison import SHIPPED_FEATURES
from edgeface.detector import SHIPPED_MODEL


def info(*arguments):
    return CliRunner().invoke(main, ["info", *map(str, arguments)])


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("detector.onnx", "detector"),
        ("gallery.onnx", "gallery"),
        ("detector.npz", "detector"),
        ("filters.npz", "filters"),
        (SHIPPED_FEATURES, "features"),
    ],
)
def test_every_kind_of_file_gives_its_kind_and_digest(format_1, name, kind):
    facts = json.loads(info(format_1 / name, "--json").output)
    digest = hashlib.sha256((format_1 / name).read_bytes()).hexdigest()[:12]
    assert (facts["kind"], facts["digest"]) == (kind, digest)


def test_without_a_file_it_is_the_shipped_model(detector):
    rows = dict(line.partition(" ")[::2] for line in info().output.splitlines())
    assert rows["digest"].strip() == detector.digest
    assert float(rows["threshold"]) == detector.threshold


def test_a_gallery_lists_its_people(format_1):
    assert "Zoë, 李明" in info(format_1 / "gallery.onnx").output


def test_a_name_and_a_parent_stay_text(tmp_path):
    model = onnx.load(SHIPPED_MODEL)
    stated = {"edgeface.name": "porch\x1b[2J", "edgeface.parent": "123456789e12"}
    onnx.helper.set_model_props(model, {entry.key: entry.value for entry in model.metadata_props} | stated)
    onnx.save(model, tmp_path / "model.onnx")
    assert json.loads(info(tmp_path / "model.onnx", "--json").output)["parent"] == "123456789e12"
    assert "\x1b" not in CliRunner().invoke(main, ["info", str(tmp_path / "model.onnx")], color=True).output


@pytest.mark.parametrize(
    ("name", "length", "message"),
    [
        ("detector.onnx", 0, "the file is empty"),
        ("detector.onnx", 5000, "truncated"),
        ("detector.npz", 5000, "truncated"),
        ("faces.json", None, "not a model or gallery"),
    ],
)
def test_any_other_file_is_refused_with_the_cause(format_1, tmp_path, name, length, message):
    (tmp_path / name).write_bytes((format_1 / name).read_bytes()[:length])
    result = info(tmp_path / name)
    assert result.exit_code == 1
    assert f"{name}: {message}" in result.output
