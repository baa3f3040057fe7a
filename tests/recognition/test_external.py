"""`enroll --features`, with the shipped network dressed as a published one."""

import shutil

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from spox import Tensor, argument

from edgeface import Detector
from edgeface.cli import main
from edgeface.comparison import SHIPPED_FEATURES
from edgeface.detector import SHIPPED_MODEL
from edgeface.graphs.opset import build, op
from edgeface.recognition.household import is_outdated, update
from edgeface.recognition.learned.alignment import ARCFACE_TEMPLATE, pairs, placement
from edgeface.recognition.learned.embedding import PLACES, WINDOW
from edgeface.recognition.learned.network import network_graph
from edgeface.recognition.values import floats, integers, reshape
from export.recognition.checkpoint import load_networks


def save_network(path, shape=(None, 3, 112, 112), levels=(-1, 1)):
    """Like a real one, it sees little or nothing in a picture of another range."""
    picture = argument(Tensor(np.float32, shape))
    planes = picture if shape[1] == 3 else op.transpose(picture, perm=(0, 3, 1, 2))
    grey = op.sub(op.reduce_mean(planes, integers(1)), floats(levels[0]))
    grey = op.clip(op.mul(grey, floats(255 / (levels[1] - levels[0]))), floats(0), floats(255))
    a, b = placement(ARCFACE_TEMPLATE[None] / 56)
    face = op.grid_sample(grey, floats(pairs(a * PLACES + b)[None]), padding_mode="border")
    vector = network_graph(face, load_networks(SHIPPED_FEATURES)[1], WINDOW)
    onnx.save(build({"data": picture}, {"fc1": vector}), path)
    return path


def save_pixel_network(path, shape=(1, 3, 112, 112), gain=1.0):
    """Its vector is the picture itself, shrunk and centred."""
    picture = argument(Tensor(np.float32, shape))
    small = reshape(op.average_pool(picture, kernel_shape=[8, 8], strides=[8, 8]), 1, -1)
    vector = op.mul(op.sub(small, op.reduce_mean(small)), floats(gain))
    onnx.save(build({"input": picture}, {"output": vector}), path)


def enroll(folder, network, *options):
    arguments = ["enroll", folder, "-o", folder / "people.onnx", "--features", network, *options]
    return CliRunner().invoke(main, list(map(str, arguments)))


def names(gallery, picture):
    return [face.name for face in sorted(Detector(gallery=gallery).detect(picture), key=lambda f: f.box[0])]


@pytest.mark.parametrize(
    ("shape", "levels"),
    [((None, 3, 112, 112), (-1, 1)), ((1, 3, 112, 112), (0, 255)), ((1, 112, 112, 3), (0, 1))],
)
def test_a_network_of_any_range_and_layout_names_people(folder, pilots, tmp_path, shape, levels):
    network = save_network(tmp_path / "network.onnx", shape, levels)
    result = enroll(folder, network)
    assert result.exit_code == 0, result.output
    network.unlink()
    assert names(folder / "people.onnx", pilots) == ["Ada", "Ben", None]


def test_a_network_as_old_exporters_write_it_is_run(folder, tmp_path):
    """Opset 11 in IR 3, with its weights among its inputs."""
    model = onnx.parser.parse_model("""
        <ir_version: 3, opset_import: ["" : 11]>
        old (float[1, 3, 112, 112] data, float[1] gain) => (float[1, 3] fc1) <float[1] gain = {1.0}> {
            mean = ReduceMean <axes = [2, 3], keepdims = 0> (data)
            kept = Dropout <ratio = 0.4> (mean)
            fc1 = PRelu(kept, gain)
        }""")
    onnx.save(model, tmp_path / "old.onnx")
    assert "does not tell faces apart" in enroll(folder, tmp_path / "old.onnx").stderr


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (save_pixel_network, "does not tell faces apart"),
        (lambda path: save_pixel_network(path, gain=np.nan), "does not tell faces apart"),
        (lambda path: save_pixel_network(path, (1, 3, 160, 160)), "this one takes 1x3x160x160"),
        (lambda path: shutil.copy(SHIPPED_MODEL, path), "takes one face of 3x112x112"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"), "not an ONNX file"),
        (lambda path: path.touch(), "not an ONNX file"),
        (lambda path: None, "No such file"),
    ],
)
def test_an_unfit_file_is_refused_with_the_cause(folder, tmp_path, make, cause):
    make(tmp_path / "network.onnx")
    result = enroll(folder, tmp_path / "network.onnx")
    assert (result.exit_code, (folder / "people.onnx").exists()) == (1, False)
    assert f"{tmp_path / 'network.onnx'}: " in result.stderr
    assert cause in result.stderr


def test_a_network_goes_with_the_default_method_only(folder):
    assert enroll(folder, "network.onnx", "--method", "global").exit_code == 2


def test_a_household_changes_networks_and_keeps_those_without_pictures(folder, pilots, tmp_path):
    network, gallery = save_network(tmp_path / "network.onnx"), tmp_path / "people.onnx"
    update(folder, gallery, features=network)
    assert (is_outdated(gallery), is_outdated(gallery, network)) == (True, False)
    shutil.rmtree(folder / "Ada")
    update(folder, gallery)
    assert (is_outdated(gallery), is_outdated(gallery, network)) == (False, True)
    assert names(gallery, pilots) == ["Ada", "Ben", None]
