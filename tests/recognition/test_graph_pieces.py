from functools import partial

import numpy as np
import pytest
from PIL import Image
from spox import Tensor

from edgeface.comparison import Comparer
from edgeface.images import load_grey
from edgeface.recognition import classifier, graph
from edgeface.recognition.components.locator import CROPS, FRAMING, LANDMARKS, SIDE
from edgeface.recognition.components.patches import COMPONENTS, centring, describe_graph, sample_graph
from edgeface.recognition.crop import frames
from edgeface.recognition.enrolment import shipped_features
from edgeface.recognition.quantised import quantise
from export.recognition.compiled import compiled, cropper
from export.recognition.components.augmentation import tilt
from export.recognition.components.model import PATCHES

UPRIGHT = np.float32([[-0.25, -0.1, 0.25, -0.1, 0, 0.15, -0.2, 0.4, 0.2, 0.4]])
ROWS = Tensor(np.float32, (None, 6))


@pytest.fixture(scope="module")
def crop():
    return cropper(FRAMING)


@pytest.mark.parametrize("box", [(120, 160, 30, 35), (126.3, 164.6, 48, 67), (200, 100, 140, 190)])
def test_a_crop_equals_pillows_resize(crop, pilots, box):
    grey, boxes = load_grey(pilots), np.float32([box])
    centres, half_sides = frames(boxes, FRAMING)
    corners = (*(centres - half_sides).ravel().tolist(), *(centres + half_sides).ravel().tolist())
    expected = Image.fromarray(grey).convert("F").resize((SIDE, SIDE), Image.Resampling.BILINEAR, corners)
    np.testing.assert_allclose(crop(grey, boxes)[0, 0], expected, atol=0.05)


def test_skipping_pixels_of_a_huge_face_changes_its_crop_little(crop, pilots):
    small = Image.open(pilots).convert("L").crop((90, 130, 210, 270))
    large = small.resize((2400, 2800), Image.Resampling.BILINEAR)
    box = np.float32([[36, 34, 48, 67]])
    assert np.abs(crop(np.asarray(small), box) - crop(np.asarray(large), 20 * box)).mean() < 2


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (50, 40)])
def test_boxes_beyond_the_image_repeat_its_edge(crop, shape):
    boxes = np.float32([[0, 0, 40, 50], [-500, 30, 60, 80], [0, 0, 0, 0], [-100, -100, 4000, 4000]])
    np.testing.assert_allclose(crop(np.full(shape, 77, np.uint8), boxes), 77, atol=1e-3)


def test_there_are_fourteen_components_in_their_places():
    where = dict(
        zip(COMPONENTS, np.tensordot(UPRIGHT[0], centring(PATCHES["components"].places), 1), strict=True)
    )
    assert len(where) == 14
    np.testing.assert_allclose(where["left eyebrow"], (-0.3, -0.275), atol=1e-6)
    np.testing.assert_allclose(where["chin"], (0, 0.625), atol=1e-6)


def test_patches_follow_a_tilted_face():
    y, x = np.mgrid[:SIDE, :SIDE].astype(np.float32)
    ramp = (x + 2 * y)[None]
    turned, landmarks = tilt(ramp, UPRIGHT[0], 25)
    sample = compiled(partial(sample_graph, patches=PATCHES["components"]), CROPS, LANDMARKS)
    np.testing.assert_allclose(sample(turned[None], landmarks[None]), sample(ramp[None], UPRIGHT), atol=0.01)


def test_brightness_and_contrast_barely_change_a_description(crop, pilots):
    first, second = crop(load_grey(pilots), np.float32([[126, 164, 48, 67], [268, 78, 45, 63]]))
    describe = compiled(partial(describe_graph, patches=PATCHES["face"]), CROPS, LANDMARKS)
    face, faded, other = describe(np.array([first, first / 2 + 60, second]), UPRIGHT.repeat(3, 0))[:, 0]
    assert face @ faded > 0.99 > 0.9 > face @ other


@pytest.mark.parametrize(
    ("space", "degrees"), [*(("face", d) for d in (0, -25, 25)), *(("learned", d) for d in (0, -60, 30, 60))]
)
def test_the_locator_finds_landmarks_from_rough_boxes(pilots, space, degrees):
    truth = np.float32([[279, 104], [300, 103], [290, 116], [281, 124], [300, 123]]) - (290, 110)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    grey = np.asarray(
        Image.open(pilots).convert("L").rotate(degrees, Image.Resampling.BICUBIC, center=(290, 110))
    )
    boxes = np.float32([[268, 78, 45, 63], [264, 81, 47, 66], [272, 76, 42, 59]])
    errors = np.linalg.norm(
        Comparer(model=shipped_features(space).model).landmarks(grey, boxes)
        - (290, 110)
        - truth @ [[cos, -sin], [sin, cos]],
        axis=2,
    )
    assert errors.mean(axis=1).max() < 3


def test_quantising_twice_changes_nothing():
    matrix = np.random.default_rng(0).normal(size=(3, 20, 5)).astype(np.float32)
    once = quantise(matrix)
    np.testing.assert_allclose(once.expanded(), matrix, atol=0.02)
    np.testing.assert_array_equal(quantise(once.expanded()).values, once.values)


@pytest.mark.parametrize("reduced", [0, 3])
def test_the_graphs_margins_equal_numpys(reduced):
    draw = partial(np.random.default_rng(0).random, dtype=np.float32)
    machines = classifier.Machines(draw((4, 6)), draw((4, reduced, 6)), draw((4, reduced)) - 0.5)
    fitted, rows = classifier.Classifier(machines, draw(4), np.array([[0, 1, 2], [3, 3, 3]])), draw((9, 6))
    found = compiled(partial(graph.classify_graph, classifier=fitted), ROWS)(rows)
    np.testing.assert_allclose(found, classifier.margins(rows, fitted), atol=1e-5)


@pytest.mark.parametrize("people", [2, 3, 5, 6])
def test_the_pairwise_tree_finds_whoever_beats_all_others(people):
    rows = np.random.default_rng(0).random((50, 6), np.float32)
    first, second = np.triu_indices(people, 1)
    pairs = np.eye(7, dtype=np.float32)[:, first] - np.eye(7, dtype=np.float32)[:, second]
    found = compiled(partial(graph.winners_graph, pairs=pairs, people=people), ROWS)(rows)
    np.testing.assert_array_equal(found[:, 0], rows[:, :people].argmax(axis=1))
    np.testing.assert_array_equal(found, classifier.winners(rows, pairs, people))
