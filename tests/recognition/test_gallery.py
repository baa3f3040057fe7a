import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from edgeface import Detector, Face
from edgeface.detector import SHIPPED_MODEL
from edgeface.errors import ImageError, ModelError
from edgeface.gallery import Gallery
from edgeface.images import load_grey
from edgeface.recognition.household import update

# The left and the middle pilot, with shortened features. It stands for users' galleries: never rebuild it.
STORED = Path(__file__).parents[1] / "data" / "format-1" / "gallery.onnx"
FACES = [Face(box, 1.0, 0.0) for box in ((126, 164, 48, 67), (268, 78, 45, 63), (411, 171, 48, 65))]


@pytest.fixture(scope="module")
def gallery():
    return Gallery(STORED)


def test_a_stored_gallery_of_format_1_gives_the_same_answers(gallery, pilots):
    left, middle, right = gallery.identify(load_grey(pilots), FACES)
    assert gallery.names == ("Zoë", "李明")
    assert (left.name, middle.name, right.name) == ("Zoë", "李明", None)
    assert left.match == ("Zoë", pytest.approx(0.981, abs=0.01))
    assert right.match.name in gallery.names
    assert right.match.score < 0.01
    assert middle.landmarks[2] == pytest.approx((289.5, 116.1), abs=0.3)
    assert middle.box == FACES[1].box


@pytest.mark.parametrize("light", [1, 0.12])
@pytest.mark.parametrize("crop", [np.s_[:], np.s_[70:, 120:470]])
def test_a_colour_frame_is_named_as_its_whole_grey_picture_is(gallery, folder, pilots, light, crop):
    """Only the parts around faces are converted, for galleries old and new and faces at the border."""
    update(folder, folder.parent / "new.onnx")
    rgb = (np.asarray(Image.open(pilots))[crop] * light).astype(np.uint8)
    for each in gallery, Gallery(folder.parent / "new.onnx"):
        faces = Detector().detect(rgb)
        named = each.identify(load_grey(rgb), faces)
        assert len(named) == 3
        assert Detector(gallery=each).detect(rgb) == named
        assert Detector(gallery=each).detect(rgb[..., ::-1].copy(), layout="BGR") == named


def test_a_crowd_is_named_like_single_faces(gallery, pilots):
    grey = load_grey(pilots)
    alone = [gallery.identify(grey, [face])[0].match.score for face in FACES]
    assert [face.match.score for face in gallery.identify(grey, FACES * 23)] == pytest.approx(
        alone * 23, abs=1e-4
    )
    assert gallery.identify(grey, []) == []


def test_a_tiny_face_gets_a_match_but_no_name(gallery, pilots):
    # As wide as the face needs, so that the crop is the same and only the height decides.
    (face,) = gallery.identify(load_grey(pilots), [Face((122, 187.5, 56, 20), 1.0, 0.0)])
    assert face.match.score > gallery.threshold
    assert face.name is None


def test_a_blank_picture_has_finite_scores(gallery):
    (face,) = gallery.identify(np.zeros((100, 100), np.uint8), [Face((10, 10, 60, 80), 1.0, 0.0)])
    assert 0 <= face.match.score <= 1
    assert np.isfinite(face.landmarks).all()


def test_a_colour_array_is_refused(gallery):
    with pytest.raises(ImageError, match="2-D uint8"):
        gallery.identify(np.zeros((9, 9, 3), np.uint8), FACES)


def test_a_detector_is_not_a_gallery():
    with pytest.raises(ModelError, match="not a gallery"):
        Gallery(SHIPPED_MODEL)


@pytest.mark.parametrize("names", ["[", "3", '["only one"]', "[1, 2]"])
def test_damaged_names_are_explained(tmp_path, names):
    model = onnx.load(STORED)
    next(entry for entry in model.metadata_props if entry.key == "edgeface.names").value = names
    onnx.save(model, tmp_path / "bad.onnx")
    with pytest.raises(ModelError, match="damaged"):
        Gallery(tmp_path / "bad.onnx")


def test_naming_loads_no_training_library(pilots):
    code = (
        "import sys; from edgeface import Detector;"
        "assert 'Zo\\xeb' in [face.name for face in Detector(gallery=sys.argv[1]).detect(sys.argv[2])];"
        "assert not {'sklearn', 'scipy', 'onnx', 'spox'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, STORED, pilots], check=True)
