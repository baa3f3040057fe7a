"""The scripts that rebuild the recogniser, and their parts. Needs the tune extra."""

import csv
import shutil
import sys
from functools import partial

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image
from spox import Tensor

torch = pytest.importorskip("torch")

from edgeface import Face
from edgeface.comparison import SHIPPED_FEATURES, Comparer, unit
from edgeface.graphs import store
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
from export.recognition import augmentation, batches, distillation, lessons, locator, splits, thresholds
from export.recognition.batches import tensor
from export.recognition.checkpoint import load_networks
from export.recognition.compiled import batched
from export.recognition.faces import cut_faces
from export.recognition.morphing import morph
from export.recognition.network import TorchNetwork
from export.recognition.projection import network_outputs
from export.recognition.rounding import to_int8
from export.recognition.teacher import Teacher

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
            box, file = BOXES[person % 3], f"{name}{person // 2}/{person}/{number}.png"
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


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    """Random, with each of MobileFaceNet's operators."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 18]>
        teacher (float[n, 3, 112, 112] input) => (float[n, 32] embedding) {
            floats = Cast <to = 1> (bytes)
            filters = Mul (floats, step)
            a = Conv <group = 1, kernel_shape = [16, 16], pads = [0, 0, 0, 0], strides = [16, 16]>
                (input, filters)
            b = PRelu (a, slopes)
            c = Conv <group = 4, kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [1, 1]> (b, each)
            d = Add (b, c)
            flat = Flatten (d)
            embedding = Gemm <transB = 1> (flat, weights, bias)
        }""")
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("teacher") / "teacher.onnx"
    shapes = {"slopes": (4, 1, 1), "each": (4, 1, 3, 3), "weights": (32, 196), "bias": (32,)}
    arrays = {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    arrays |= {"bytes": rng.integers(-9, 99, (4, 3, 16, 16), np.int8), "step": np.array(1e-4, np.float32)}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in arrays.items()
    )
    onnx.save(model, path)
    return path


@pytest.fixture
def small_batches(monkeypatch):
    for module, name, value in (
        (distillation, "BATCH", 12),
        (distillation, "RIVALS", 16),
        (distillation, "SHAPES", ((8, 2), (16, 2), (16, 2))),
        (lessons, "MORPHS_KEPT", 8),
    ):
        monkeypatch.setattr(module, name, value)


def views(faces, count):
    rows = np.arange(count) % len(faces)
    return distillation.views(tensor(faces.crops[rows]), tensor(faces.landmarks[rows]))


def run(script, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [script.__name__, *map(str, arguments)])
    script.main()


def test_the_graph_equals_the_torch_network(faces):
    model = TorchNetwork(((8, 2), (8, 1), (16, 2)), WINDOW, 12)
    pictures = views(faces, 12)
    for _ in range(30):
        model(pictures)
    model.modules.eval()
    expected, floating, pictures = model(pictures).detach().numpy(), model.network(), pictures.numpy()
    for network, tolerance in (floating, 0.05), (to_int8(floating, WINDOW, pictures), 0.2):
        graph = batched(
            partial(network_graph, network=network, window=WINDOW),
            Tensor(np.float32, (None, 1, *PLACES.shape)),
        )
        np.testing.assert_allclose(graph(pictures[:, None]), expected, atol=tolerance * expected.std())


def test_the_networks_are_read_back_from_the_shipped_file(faces, grey):
    finder, network = load_networks(SHIPPED_FEATURES)
    views = Comparer().views(grey, [Face(tuple(box), 1, 0) for box in BOXES])
    vectors, quality = embed(network_outputs(faces, finder, network))
    np.testing.assert_allclose(vectors, [view.vector for view in views], atol=0.03)
    np.testing.assert_allclose(quality, [view.quality for view in views], atol=0.03)


def test_the_teacher_answers_in_torch_as_in_onnxruntime(teacher):
    pictures = torch.rand(3, 3, 112, 112) * 2 - 1
    (expected,) = onnxruntime.InferenceSession(teacher).run(None, {"input": pictures.numpy()})
    np.testing.assert_allclose(Teacher(teacher).run(pictures), expected, atol=1e-3)


def test_a_morph_is_new_and_keeps_the_first_faces_landmarks(faces):
    crops, points = tensor(faces.crops), tensor(faces.landmarks)
    morphs = morph(crops, points, crops.roll(1, 0), points.roll(1, 0)).numpy()
    assert np.abs(morphs - faces.crops.astype(float)).mean() > 8
    find = batched(partial(locate_graph, network=load_networks(SHIPPED_FEATURES)[0]), alignment.CROPS)
    assert np.linalg.norm(find(morphs[:, None]) - alignment.pairs(faces.landmarks), axis=2).mean() < 0.06


def test_the_graph_aligns_as_training_does(faces):
    a, b = alignment.placement(faces.landmarks)
    piece = batched(
        lambda crops, points: alignment.sample_graph(crops, alignment.placement_graph(points), PLACES),
        alignment.CROPS,
        Tensor(np.float32, (None, 5, 2)),
    )
    found = piece(faces.crops[:, None], alignment.pairs(faces.landmarks))[:, 0]
    expected = batches.sample(tensor(faces.crops), tensor(a[..., None] * PLACES + b[..., None]))
    np.testing.assert_allclose(found, expected, atol=0.1)
    np.testing.assert_allclose((faces.landmarks - b) / a - alignment.TEMPLATE, 0, atol=4)


def test_dark_glasses_cover_the_eyes_and_leave_the_mouth():
    skin, places = torch.full((20, *PLACES.shape), 200.0), tensor(PLACES).expand(20, -1, -1)
    pictures = augmentation.dark_glasses(
        skin, places, batches.TEMPLATE.expand(20, 5)[..., None, None]
    ).numpy()
    assert np.median(pictures[:, abs(PLACES - alignment.TEMPLATE[0]) < 2]) < 70
    assert (pictures[:, PLACES.imag > 12] == 200).all()


def test_the_locator_learns_its_faces(faces, monkeypatch):
    monkeypatch.setattr(locator, "BATCH", 12)
    monkeypatch.setattr(locator, "SHAPES", ((8, 2), (16, 2), (16, 2)))
    finder = locator.train_locator(faces, np.arange(300) / 300)
    found = batched(partial(locate_graph, network=finder), alignment.CROPS)(faces.crops[:, None])
    assert np.linalg.norm(found - alignment.pairs(faces.landmarks), axis=2).mean() < 0.13


def test_the_student_learns_the_teachers_embeddings(faces, teacher, small_batches, monkeypatch):
    monkeypatch.setattr(lessons, "DIMENSIONS", 2)  # all that three faces span
    taught = lessons.Lessons(faces, np.ones(3), Teacher(teacher))
    network = distillation.distil(taught, np.arange(80) / 80, lambda *_: None)
    outputs = network_outputs(faces, load_networks(SHIPPED_FEATURES)[0], network)
    assert (unit(outputs[:, :-1]) * taught.targets[:3].numpy()).sum(axis=1).min() > 0.7


def test_a_family_is_held_out_whole():
    persons = [f"family{n % 10}/member{n % 3}" for n in range(90)]
    training, held_out = splits.split(persons, splits.FaceSet(((4, 1, 100),)))
    ours, theirs = ({persons[index].split("/")[0] for index in part} for part in (training, held_out))
    assert (len(ours), len(theirs), ours & theirs) == (6, 4, set())
    assert (len(training), len(held_out)) == (6 * 9, 4 * 9)


def test_the_features_script_runs_at_tiny_effort(sets, teacher, small_batches, tmp_path, grey, monkeypatch):
    for module, name, value in (
        (features_model, "HOUSEHOLDS", 2),
        (thresholds, "HOUSEHOLD", 2),
        (thresholds, "GOOD_QUALITY", 0),
    ):
        monkeypatch.setattr(module, name, value)
    arguments = sets, sets / "data", teacher, tmp_path / "work", "-o", tmp_path
    run(features_model, monkeypatch, *arguments, "--landmarks", SHIPPED_FEATURES, "--minutes", 0.01)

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
    offset = thresholds.offset_for_strangers(people, background, 6, rng)
    home = np.split(draw(5, 5), 5)
    classifier = fit_classifier(home, [rows[:0] for rows in home], TailRule(background, offset), Method())
    assert (margins(np.vstack(home), classifier).max(axis=1) > 0).all()
    assert 0.0003 < (margins(draw(20000, 1), classifier).max(axis=1) > 0).mean() < 0.005
