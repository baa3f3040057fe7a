import av
import numpy as np
import pytest
from PIL import Image

from edgeface.errors import ImageError, SettingError
from edgeface.images.layouts import Channels, unpack

RAMPS = np.dstack(np.broadcast_arrays(np.arange(64) * 3 + 30, np.arange(42)[:, None] * 4 + 40, 90))
RGB = RAMPS.astype(np.uint8)
FFMPEG_NAMES = {
    "RGB": "rgb24",
    "bgr": "bgr24",
    "RGBA": "rgba",
    "BGRA": "bgra",
    "ARGB": "argb",
    "ABGR": "abgr",
    "RGB888": "bgr24",
    "BGR888": "rgb24",
    "XBGR8888": "rgba",
    "XRGB8888": "bgra",
    "I420": "yuv420p",
    "YUV420": "yuv420p",
    "NV12": "nv12",
    "YUYV": "yuyv422",
}


def converted(layout):
    return av.VideoFrame.from_ndarray(RGB, "rgb24").to_ndarray(format=FFMPEG_NAMES[layout])


@pytest.mark.parametrize("layout", FFMPEG_NAMES)
def test_each_layout_gives_views_of_the_picture_that_ffmpeg_put_in(layout):
    array = converted(layout)
    parts = unpack(array, layout)
    if isinstance(parts, Channels):
        assert np.array_equal(parts.rgb, RGB)
        assert np.array_equal(parts.picture(), RGB)
        assert np.shares_memory(parts.rgb, array)
    else:
        assert np.abs(np.asarray(parts.picture(), int) - RGB).max() < 20  # FFmpeg's range is 16 to 235
        assert all(np.shares_memory(plane, array) for plane in (parts.luma, *parts.chroma))


@pytest.mark.parametrize("layout", ["RGB", "bgr", "RGBA", "ARGB", "ABGR"])
def test_a_cut_is_mirrored_in_its_own_colours(layout):
    cut = unpack(converted(layout), layout).cut(3, 5, 40, 30)
    assert np.array_equal(unpack(*cut.mirrored()).picture(), RGB[5:30, 3:40][:, ::-1])


def test_a_padded_i420_array_keeps_its_colour_unless_it_is_cut():
    padded = converted("I420")
    assert unpack(padded, "I420").chroma[0].shape == (21, 32)
    luma, chroma = unpack(padded[:, :60], "I420")
    assert (luma.shape, chroma) == ((42, 60), None)


@pytest.mark.parametrize(
    ("array", "layout", "message"),
    [
        (RGB, "I420", r"height \* 3 / 2.*not \(42, 64, 3\)"),
        (RGB[:41, :, 0], "NV12", "even height"),
        (RGB, "XBGR8888", r"\(height, width, 4\)"),
        (RGB[:, :63, :2], "YUYV", "even width"),
        (RGB.ravel(), "YUYV", "shape"),
        (RGB, "GREY", r"\(height, width\)"),
        (RGB[:0], "BGR", "empty"),
        (RAMPS, "BGR", "uint8, not an array of int64"),
        (Image.fromarray(RGB), "BGR", "not Image"),
        (None, "BGR", "not NoneType"),
    ],
)
def test_an_array_that_does_not_fit_its_layout_is_refused(array, layout, message):
    with pytest.raises(ImageError, match=message):
        unpack(array, layout)


def test_an_unknown_layout_lists_the_known_ones():
    with pytest.raises(SettingError, match=r"'MJPEG'.*NV12"):
        unpack(RGB, "MJPEG")
