import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from edgeface.cli import main
from edgeface.images.video import read_frames
from edgeface.orientation import rotation_to_upright


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("box", [(0, 0, 600, 471), (90, 120, 210, 280)], ids=["group", "portrait"])
def test_the_turn_that_undoes_it_is_found(detector, rgb, degrees, box):
    stored = Image.fromarray(rgb).crop(box).rotate(-degrees, expand=True)
    assert rotation_to_upright(detector, stored, detector.detect(stored)) == degrees


def test_pictures_without_faces_are_left_as_they_are(detector, videos):
    pictures = [frame for _, frame in read_frames(videos / "no-faces.mp4", 10)]
    pictures += [Image.new("RGB", size) for size in [(1, 1), (3000, 2)]]
    assert {rotation_to_upright(detector, picture) for picture in pictures} == {0}


def test_detect_says_which_picture_looks_turned(tmp_path, rgb):
    Image.fromarray(np.rot90(rgb)).resize((1413, 1800)).save(tmp_path / "sideways.jpg")
    Image.fromarray(rgb).save(tmp_path / "upright.jpg")
    for limit in ([], ["--min-size", "300"]):
        result = CliRunner().invoke(main, ["detect", str(tmp_path), "--json", *limit])
        assert (result.exit_code, len(result.stdout.splitlines())) == (0, 2)
        (note,) = result.stderr.splitlines()
        assert "sideways.jpg looks turned" in note and "a quarter turn clockwise" in note
