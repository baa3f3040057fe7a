import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from edgeface.errors import ImageError
from edgeface.images.colour import planes


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (3, 7), (4, 4), (6, 9), (41, 50)])
def test_an_array_and_its_picture_give_the_same_planes(shape):
    rgb = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    for from_array, from_picture in zip(planes(rgb), planes(Image.fromarray(rgb)), strict=True):
        assert_array_equal(from_array, from_picture)


@pytest.mark.parametrize("shape", [(8, 12), (6, 9), (41, 50)])
def test_chroma_is_centred_so_that_it_turns_with_the_picture(shape):
    rgb = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    assert_allclose(planes(rgb[::-1, ::-1])[1].astype(int), planes(rgb)[1][:, ::-1, ::-1], atol=1)


@pytest.mark.parametrize("colour", [(0, 0, 255), (255, 0, 0), (0, 255, 0), (255, 255, 0), (200, 150, 120)])
def test_chroma_is_that_of_jpeg(colour):
    picture = Image.new("RGB", (8, 8), colour)
    assert_allclose(planes(picture)[1][:, 0, 0], picture.convert("YCbCr").getpixel((0, 0))[1:], atol=1)


def test_grey_stored_as_colour_is_itself_without_chroma():
    grey = np.arange(256, dtype=np.uint8).repeat(4)[None].repeat(4, axis=0)
    brightness, chroma = planes(np.dstack([grey] * 3))
    assert_array_equal(brightness, grey)
    assert (chroma == 128).all()


@pytest.mark.parametrize(
    "chroma", [np.zeros((2, 4, 4)), np.zeros((4, 4, 2), np.uint8), np.zeros((2, 0, 4), np.uint8)]
)
def test_wrong_chroma_is_told_what_is_accepted(detector, grey, chroma):
    with pytest.raises(ImageError, match=r"chroma must be uint8 of shape \(2, height, width\)"):
        detector.detect(grey, chroma=chroma)
