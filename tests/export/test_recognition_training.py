"""The scripts that rebuild the recogniser, and their parts. Needs the tune extra."""

import csv
import shutil
import sys
from functools import partial

import numpy as np
import onnx
import pytest
from PIL import Image
from spox import Tensor, argument

torch = pytest.importorskip("torch")

from edgeface import Face
from edgeface.comparison import SHIPPED_FEATURES, Comparer, unit
from edgeface.graphs import store
from edgeface.graphs.opset import build, op
from edgeface.images.labelled import Picture
from edgeface.recognition.calibration import TailRule, fit_classifier
from edgeface.recognition.classifier import margins
from edgeface.recognition.components.model import ComponentModel, component_model
from edgeface.recognition.learned import alignment
from edgeface.recognition.learned.background import Background
from edgeface.recognition.learned.embedding import PLACES, WINDOW, embed
from edgeface.recognition.learned.locator import locate_graph
from edgeface.recognition.learned.network import network_graph
from edgeface.recognition.methods import Method
from export import component_model as component_script
from export import features_model
from export.recognition import augmentation, distillation, locator, splits, thresholds
from export.recognition.checkpoint import load_networks
from export.recognition.compiled import batched
from export.recognition.faces import cut_faces, sample
from export.recognition.network import TorchNetwork, to_int8
from export.recognition.projection import network_outputs

BOXES = np.float32([[126, 164, 48, 67], [268, 78, 45, 63], [411, 171, 48, 65]])


@pytest.fixture(autouse=True)
def rng():
    torch.set_num_threads(1)
    torch.manual_seed(0)
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def faces(pilots, grey):
    landmarks, zero = Comparer().landmarks(grey, BOXES), np.zeros(1, np.float32)
    return cut_faces(
        [
            Picture(pilots, "pilots.jpg", box[None], zero, zero, zero > 0, points[None], (name,))
            for box, points, name in zip(BOXES, landmarks, "abc", strict=True)
        ]
    )


@pytest.fixture(scope="module")
def sets(tmp_path_factory, pilots, grey):
    """Every set in its own layout. Each has six people, who are the pilots twice, in nine pictures each."""
    folder, landmarks = tmp_path_factory.mktemp("sets"), Comparer().landmarks(grey, BOXES)
    points = [f"{name}_{axis}" for name in ("eye1", "eye2", "nose", "mouth1", "mouth2") for axis in "xy"]
    for name, plan in splits.SETS.items():
        root, rows = folder / ("data" if name == "london" else name), []
        for person, number in np.ndindex(6, 9):
            box, file = BOXES[person % 3], f"{name}{person}/a/{number}.png"
            file = f"london/{file}" if name == "london" else file
            corner = box[:2] - (3 if plan.box else 30 + number)
            size = box[2:] + (6 if plan.box else 70)
            (root / file).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(grey).crop((*corner, *(corner + size))).save(root / file)
            who = "" if name == "fairface" else f"{name}{person}"
            rows.append([file, *(box[:2] - corner), *box[2:], who, *(landmarks[person % 3] - corner).ravel()])
        if plan.landmarks:
            with (root / "faces.csv").open("w", newline="") as table:
                csv.writer(table).writerows([["file", "x", "y", "width", "height", "person", *points], *rows])
    return folder


def run(script, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [script.__name__, *map(str, arguments)])
    script.main()


def test_the_graph_equals_the_torch_network(faces, rng):
    model = TorchNetwork(((8, 2), (8, 1), (16, 2)), WINDOW, 12)
    pictures = distillation.views(faces[np.arange(12) % 3], rng)
    for _ in range(30):
        model(pictures)
    model.modules.eval()
    expected, floating = model(pictures).detach().numpy(), model.network()
    for network, tolerance in (floating, 0.05), (to_int8(floating, WINDOW, pictures), 0.2):
        graph = batched(
            partial(network_graph, network=network, window=WINDOW), Tensor(np.float32, (None, 1, 56, 48))
        )
        np.testing.assert_allclose(graph(pictures[:, None]), expected, atol=tolerance * expected.std())


def test_training_starts_from_just_what_the_shipped_file_computes(faces, grey, rng):
    finder, network = load_networks(SHIPPED_FEATURES)
    views = Comparer().views(grey, [Face(tuple(box), 1, 0) for box in BOXES])
    vectors, quality = embed(network_outputs(faces, finder, network))
    np.testing.assert_allclose(vectors, [view.vector for view in views], atol=0.03)
    np.testing.assert_allclose(quality, [view.quality for view in views], atol=0.03)

    pictures = distillation.views(faces[np.arange(48) % 3], rng)
    model = TorchNetwork(distillation.SHAPES, WINDOW, len(network.bias), network.layers[:2])
    model.load(network, pictures)
    graph = batched(
        partial(network_graph, network=network, window=WINDOW), Tensor(np.float32, (None, 1, 56, 48))
    )
    assert (unit(model(pictures).detach().numpy()) * unit(graph(pictures[:, None]))).sum(axis=1).min() > 0.99


def test_the_graph_aligns_as_training_does(faces):
    a, b = alignment.placement(faces.landmarks)
    piece = batched(
        lambda crops, points: alignment.sample_graph(crops, alignment.placement_graph(points), PLACES),
        alignment.CROPS,
        Tensor(np.float32, (None, 5, 2)),
    )
    found = piece(faces.crops[:, None], alignment.pairs(faces.landmarks))[:, 0]
    np.testing.assert_allclose(found, sample(faces.crops, a[..., None] * PLACES + b[..., None]), atol=0.1)
    np.testing.assert_allclose((faces.landmarks - b) / a - alignment.TEMPLATE, 0, atol=4)


def test_dark_glasses_cover_the_eyes_and_leave_the_mouth(rng):
    pictures = np.full((20, *PLACES.shape), 200, np.float32)
    for face in pictures:
        augmentation.add_glasses(face, PLACES, alignment.TEMPLATE, rng, dark=True)
    assert np.median(pictures[:, 23, [14, 33]]) < 70
    assert (pictures[:, 40:] == 200).all()


def test_the_locator_learns_its_faces(faces, rng, monkeypatch):
    monkeypatch.setattr(locator, "BATCH", 12)
    monkeypatch.setattr(locator, "SHAPES", ((8, 2), (16, 2), (16, 2)))
    finder = locator.train_locator(faces, np.arange(300) / 300, rng)
    found = batched(partial(locate_graph, network=finder), alignment.CROPS)(faces.crops[:, None])
    assert np.linalg.norm(found - alignment.pairs(faces.landmarks), axis=2).mean() < 0.13


def test_the_student_learns_the_teachers_embeddings(faces, rng, monkeypatch):
    monkeypatch.setattr(distillation, "BATCH", 12)
    monkeypatch.setattr(distillation, "SHAPES", ((8, 2), (16, 2), (16, 2)))
    targets = distillation.make_targets(10 * np.eye(3, 8, dtype=np.float32), faces.persons)
    stage, schedule = distillation.Stage(0, 0.5), np.arange(60) / 60
    network = distillation.distil(faces, targets, np.ones(3), None, stage, schedule, rng)
    outputs = network_outputs(faces, load_networks(SHIPPED_FEATURES)[0], network)
    assert (unit(outputs[:, :-1]) * targets.embeddings).sum(axis=1).min() > 0.7


def test_a_family_is_held_out_whole():
    persons = [f"family{n % 10}/member{n % 3}" for n in range(90)]
    training, held_out = splits.split(persons, splits.FaceSet(((4, 1, 100),), most_each=2))
    ours, theirs = ({persons[index].split("/")[0] for index in part} for part in (training, held_out))
    assert (len(ours), len(theirs), ours & theirs) == (6, 4, set())
    assert (len(training), len(held_out)) == (6 * 3 * 2, 4 * 9)


def test_the_features_script_runs_at_tiny_effort(sets, tmp_path, grey, monkeypatch):
    picture = argument(Tensor(np.float32, (None, 3, 112, 112)))
    pooled = op.flatten(op.average_pool(picture, kernel_shape=[16, 16], strides=[16, 16]))
    onnx.save(build({"input": picture}, {"embedding": pooled}), tmp_path / "teacher.onnx")
    for module, name, value in (
        (distillation, "BATCH", 8),
        (distillation, "READOUT_BATCHES", 4),
        (features_model, "HOUSEHOLDS", 2),
        (thresholds, "HOUSEHOLD", 2),
        (thresholds, "GOOD_QUALITY", 0),
    ):
        monkeypatch.setattr(module, name, value)
    arguments = sets, sets / "data", tmp_path / "teacher.onnx", tmp_path / "work", "-o", tmp_path
    run(features_model, monkeypatch, *arguments, "--start", SHIPPED_FEATURES, "--effort", 0.001)

    comparer = Comparer(model=tmp_path / "features.onnx")
    assert store.load(Background, tmp_path / "background.npz").features == comparer.features
    first, shifted, other = comparer.views(
        grey, [Face(tuple(b), 1, 0) for b in (BOXES[0], BOXES[0] + 2, BOXES[1])]
    )
    assert first.direction @ shifted.direction > first.direction @ other.direction + 0.2


def test_the_component_script_runs_on_a_few_faces(sets, tmp_path, grey, monkeypatch):
    table = (sets / "lfw" / "faces.csv").read_text()
    (tmp_path / "faces.csv").write_text(table.replace(",lfw4,", ",,").replace(",lfw5,", ",,"))
    for person in (sets / "lfw").glob("lfw*"):
        shutil.copytree(person, tmp_path / person.name)
    run(component_script, monkeypatch, tmp_path, "-o", tmp_path / "components.npz")
    model = component_model(store.load(ComponentModel, tmp_path / "components.npz"), "combined")
    found = Comparer(model=model.SerializeToString()).landmarks(grey, BOXES)
    assert np.abs(found - Comparer().landmarks(grey, BOXES)).mean() < 3


def test_the_offset_holds_for_other_strangers(rng):
    def draw(count, pictures):
        return unit(rng.normal(size=(count, 1, 64)) + rng.normal(size=(count, pictures, 64))).reshape(-1, 64)

    people, background = (
        thresholds.People(draw(100, 8), np.ones(800), np.arange(100).repeat(8).astype(str)),
        draw(200, 1),
    )
    offset, right = thresholds.choose_offset(people, background, 6, rng)
    home = np.split(draw(5, 5), 5)
    classifier = fit_classifier(home, [rows[:0] for rows in home], TailRule(background, offset), Method())
    assert right > 0.9
    assert 0.0003 < (margins(draw(20000, 1), classifier).max(axis=1) > 0).mean() < 0.005
