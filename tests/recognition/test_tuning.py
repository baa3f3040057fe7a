from functools import partial

import numpy as np
import pytest
from spox import Tensor

torch = pytest.importorskip("torch")

from edgeface import Face
from edgeface.comparison import Comparer, unit
from edgeface.graphs import store
from edgeface.images.labelled import Picture
from edgeface.recognition.calibration import TailRule, fit_classifier
from edgeface.recognition.classifier import margins
from edgeface.recognition.components.model import SHIPPED_COMPONENTS, ComponentModel
from edgeface.recognition.learned import alignment
from edgeface.recognition.learned.embedding import PLACES, WINDOW, Describer, embed, learned_model
from edgeface.recognition.learned.network import network_graph
from edgeface.recognition.methods import Method
from export.recognition import augmentation, embedding, locator, projection, thresholds
from export.recognition.compiled import batched
from export.recognition.faces import cut_faces, sample
from export.recognition.network import Twin, in_whole_numbers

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


def test_the_graph_equals_its_twin(faces, rng):
    twin = Twin(((8, 2), (8, 1), (16, 2)), WINDOW, 12)
    pictures = embedding.views(faces[np.arange(12) % 3], rng)
    for _ in range(30):
        twin(pictures)
    twin.modules.eval()
    expected, floating = twin(pictures).detach().numpy(), twin.network()
    for network, tolerance in (floating, 0.05), (in_whole_numbers(floating, WINDOW, pictures), 0.2):
        piece = batched(
            partial(network_graph, network=network, window=WINDOW), Tensor(np.float32, (None, 1, 56, 48))
        )
        np.testing.assert_allclose(piece(pictures[:, None]), expected, atol=tolerance * expected.std())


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


def test_training_gives_features_that_tell_its_people_apart(faces, grey, rng, monkeypatch):
    for name, value in {"SHAPES": ((8, 2), (16, 2), (16, 2)), "KNOWN": 16, "STRANGERS": 1}.items():
        monkeypatch.setattr(embedding, name, value)
    monkeypatch.setattr(locator, "BATCH", 12)
    monkeypatch.setattr(locator, "SHAPES", ((8, 2), (16, 2), (16, 2)))
    finder = locator.train_locator(faces, np.arange(300) / 300, rng)
    assert locator.landmark_errors(faces, finder).mean() < 0.1
    network = embedding.train_embedding(faces[np.arange(2)], faces[np.arange(2, 3)], np.arange(40) / 40, rng)
    network = in_whole_numbers(network, WINDOW, embedding.views(faces[np.arange(30) % 3], rng))
    describer = Describer(
        finder, network, (store.load(ComponentModel, SHIPPED_COMPONENTS).reductions["face"],)
    )

    many = projection.varied(faces[np.arange(30) % 3], rng, 0.5, 0.2)
    described = projection.describe(many, describer)
    answers = unit(described[0])
    assert (answers[::3] @ answers[::3].T).mean() > (answers[::3] @ answers[1::3].T).mean() + 0.3

    fitted = projection.fit_embedding(described, many.persons, described, many.persons)
    people = thresholds.People(embed(described, fitted), many.persons)
    model = learned_model(describer, fitted, thresholds.choose_likeness(people, people))
    views = Comparer(model=model.SerializeToString()).views(grey, [Face(tuple(box), 1, 0) for box in BOXES])
    expected = embed(projection.describe(faces, describer), fitted)
    assert (np.array([view.vector for view in views]) * expected).sum(axis=1).min() > 0.95


def test_the_offset_holds_for_other_strangers(rng):
    def draw(count, pictures):
        return unit(rng.normal(size=(count, 1, 64)) + rng.normal(size=(count, pictures, 64))).reshape(-1, 64)

    people, background = thresholds.People(draw(100, 8), np.arange(100).repeat(8).astype(str)), draw(200, 1)
    offset, right = thresholds.choose_offset(people, background, 6, rng)
    home = np.split(draw(5, 5), 5)
    classifier = fit_classifier(home, [rows[:0] for rows in home], TailRule(background, offset), Method())
    assert right > 0.9
    assert 0.001 < (margins(draw(5000, 1), classifier).max(axis=1) > 0).mean() < 0.015
