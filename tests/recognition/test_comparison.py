import subprocess
import sys
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from PIL import Image

from edgeface import Face
from edgeface.comparison import SHIPPED_FEATURES, Comparer, pooled
from edgeface.gallery import Gallery
from edgeface.graphs import store
from edgeface.images import load_grey
from edgeface.recognition.household import update
from edgeface.recognition.learned.background import SHIPPED_BACKGROUND, Background

FACES = [Face(box, 1.0, 0.0) for box in ((126, 164, 48, 67), (268, 78, 45, 63), (411, 171, 48, 65))]


@pytest.fixture(scope="module")
def comparer():
    return Comparer()


@pytest.fixture
def gallery(folder, detector):
    update(folder, folder / "people.onnx", detector=detector)
    return Gallery(folder / "people.onnx")


def test_one_person_is_the_same_and_others_are_not(comparer, detector, portraits, grey):
    scene = np.array([view.vector for view in comparer.views(grey, FACES)])
    assert np.linalg.norm(scene, axis=1) == pytest.approx(1, abs=1e-5)
    for person, pictures in enumerate(portraits):
        greys = [load_grey(picture) for picture in pictures]
        views = [comparer.views(picture, detector.detect(picture)[:1])[0] for picture in greys]
        assert (scene @ pooled(views) >= comparer.same).tolist() == [other == person for other in range(3)]
        assert not comparer.unlike(scene[person], [view.vector for view in views])


def test_a_blurred_face_has_a_lower_quality(comparer, grey):
    blurred = np.asarray(Image.fromarray(grey).reduce(8).resize(grey.shape[::-1]))
    sharp, soft = (np.mean([view.quality for view in comparer.views(g, FACES)]) for g in (grey, blurred))
    assert soft < 0.9 * sharp


def test_poor_faces_are_neither_the_same_nor_different(comparer, grey):
    blurred = np.asarray(Image.fromarray(grey).reduce(10).resize(grey.shape[::-1]))
    good, poor = (comparer.views(picture, FACES) for picture in (grey, blurred))
    assert [view.poor for view in (*good, *poor)] == [False] * 3 + [True] * 3
    assert max(np.linalg.norm(vector) for vector in (*(view.vector for view in poor), pooled(poor))) < 0.9
    assert [comparer.compare(*pair) for pair in combinations(poor, 2)] == [None] * 3
    assert comparer.compare(good[0], good[0]) is True
    assert {comparer.compare(*pair) for pair in combinations(good, 2)} - {None} == {False}


def test_blank_pictures_and_empty_boxes_give_finite_views(comparer):
    boxes = (10, 10, 60, 80), (0, 0, 0, 0), (-500, 30, 60, 80)
    for view in comparer.views(np.zeros((100, 100), np.uint8), [Face(box, 1.0, 0.0) for box in boxes]):
        assert np.isfinite([*view.vector, view.quality, *np.ravel(view.face.landmarks)]).all()


def test_any_gallery_leaves_the_vectors_as_they_are(comparer, gallery, format_1, grey):
    plain = [view.vector for view in comparer.views(grey, FACES)]
    for each in (gallery, Gallery(format_1 / "gallery.onnx")):
        views = comparer.views(grey, FACES, each)
        np.testing.assert_allclose([view.vector for view in views], plain, atol=1e-5)
        assert [view.face for view in views] == each.identify(grey, FACES)
        assert [each.decide([view] * 3)[0] for view in views] == [*each.names, None]


def test_a_name_goes_to_the_better_of_two_alike_faces(comparer, gallery, grey):
    blurred = np.asarray(Image.fromarray(grey).reduce(2).resize(grey.shape[::-1]))
    twice, copy = np.vstack([blurred, grey]), replace(FACES[0], box=(126, 164 + len(grey), 48, 67))
    assert gallery.identify(twice, FACES[:1])[0].name == "Ada"
    lower, higher = sorted(comparer.views(twice, [FACES[0], copy], gallery), key=lambda v: v.face.match.score)
    assert (lower.face.name, lower.face.match.name, higher.face.name) == (None, "Ada", "Ada")
    assert gallery.decide([lower] * 3)[0] is None


def test_a_decision_outweighs_a_bad_view_and_ignores_unusable_ones(comparer, gallery, folder, grey):
    good, _, stranger = comparer.views(grey, FACES, gallery)
    assert gallery.decide([good, good, good, good, stranger])[0] == "Ada"
    assert gallery.decide([good, *[stranger] * 4])[0] is None
    assert gallery.decide([good])[1] == ("Ada", pytest.approx(good.face.match.score, abs=1e-4))
    tiny = replace(good, face=replace(good.face, box=(0, 0, 15, 20)))
    assert gallery.decide([tiny, *comparer.views(grey, FACES)]) == (None, None)
    assert Gallery(folder / "people.onnx").decide([good]) == (None, None)


def test_comparing_loads_no_training_library(pilots):
    code = (
        "import sys, pathlib; from edgeface import Detector;"
        "from edgeface.recognition.samples import Sampler;"
        "assert Sampler(Detector()).read(pathlib.Path(sys.argv[1])) == 'several faces';"
        "assert not {'sklearn', 'scipy', 'onnx', 'spox'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, pilots], check=True)


def test_the_shipped_features_are_small_and_belong_together(comparer):
    assert store.load(Background, SHIPPED_BACKGROUND).features == comparer.features
    assert SHIPPED_FEATURES.stat().st_size + SHIPPED_BACKGROUND.stat().st_size < 4e6
