"""No command replaces one of its inputs, or a file of another kind than it writes."""

import shutil

import numpy as np
import pytest
from click.testing import CliRunner

from edgeface.cli import main
from edgeface.graphs import store
from edgeface.runtime.overwriting import check_output


@pytest.fixture
def folder(tmp_path, format_1, pilots, monkeypatch):
    for name in ("detector.npz", "detector.onnx", "gallery.onnx", "filters.npz"):
        shutil.copy(format_1 / name, tmp_path)
    (tmp_path / "data/Ada").mkdir(parents=True)
    shutil.copy(pilots, tmp_path / "data/Ada/1.jpg")
    (tmp_path / "data/faces.csv").write_text("file,x,y,width,height\nAda/1.jpg,1,2,30,40\n")
    (tmp_path / "report.html").write_text("<!DOCTYPE html><title>My holiday</title>")
    (tmp_path / "notes.onnx").write_text("my notes")
    np.savez(tmp_path / "arrays.npz", values=np.ones(3))
    (tmp_path / "link.onnx").symlink_to("detector.npz")
    (tmp_path / "twin.npz").hardlink_to(tmp_path / "detector.npz")
    for name in ("loop", "loop.npz", "loop.onnx"):
        (tmp_path / name).symlink_to(name)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("export detector.npz -o gallery.onnx", "not a detector but a gallery"),
        ("export detector.npz -o notes.onnx", "not a detector"),
        ("export detector.npz -o link.onnx", "also an input"),
        ("export detector.onnx -o data/../detector.onnx", "also an input"),
        ("export detector.npz -o loop.onnx", "symbolic links"),
        ("export detector.npz -o loop/new.onnx", "symbolic links"),
        ("export detector.npz -o notes.onnx/new.onnx", "Not a directory"),
        ("train data --from detector.onnx -o detector.onnx", "must end in .npz"),
        ("train data --from detector.npz -o detector.npz", "also an input"),
        ("train data --from detector.npz -o twin.npz", "also an input"),
        ("train data -o filters.npz", "not a trained model"),
        ("train data -o arrays.npz", "not a trained model"),
        ("train data -o loop.npz", "symbolic links"),
        ("enroll data -o detector.onnx", "not a gallery"),
        ("enroll data -o data/Ada/1.jpg", "not replaced"),
        ("evaluate data --report .", "not a report"),
        ("evaluate data --report loop", "symbolic links"),
        ("detect data -o loop", "symbolic links"),
    ],
)
def test_the_command_is_refused_and_nothing_changes(folder, command, cause):
    before = contents(folder)
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code in (1, 2) and cause in result.stderr
    assert contents(folder) == before


def test_an_earlier_result_of_any_release_may_be_replaced(folder, shipped):
    store.save(shipped, folder / "new.npz")
    (folder / "empty.onnx").touch()
    for name, kind in [
        ("detector.npz", "trained model"),
        ("new.npz", "trained model"),
        ("detector.onnx", "detector"),
        ("gallery.onnx", "gallery"),
        ("empty.onnx", "gallery"),
    ]:
        assert check_output(name, kind, ["absent", None]) is None
