"""Parts and small copies of a large frame have the colours of the whole."""

import weakref

import av
import numpy as np
import pytest

from edgeface.images import SAMPLE, load_picture
from edgeface.images.resizing import cropped, reduced, thumbnail
from edgeface.images.video import VideoReader

KINDS = {"HD": ("yuv420p", 1, 1), "SD": ("yuv420p", 5, 1), "JPEG": ("yuvj422p", 5, 2)}


@pytest.fixture(scope="module", params=KINDS.values(), ids=KINDS)
def frame(request, tmp_path_factory):
    picture, path = load_picture(SAMPLE).resize((1920, 1080)), tmp_path_factory.mktemp("hd") / "a.mkv"
    for index, colour in enumerate(("#d02020", "#20c020", "#2020d0")):
        picture.paste(colour, (0, 360 * index, 900, 360 * index + 360))
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", options={"preset": "ultrafast"})
        stream.width, stream.height = picture.size
        stream.pix_fmt, stream.codec_context.colorspace, stream.codec_context.color_range = request.param
        container.mux([*stream.encode(av.VideoFrame.from_image(picture)), *stream.encode(None)])
    return next(VideoReader().play(path))


def difference(first, second):
    return np.abs(np.asarray(first, float) - second).mean()


@pytest.mark.parametrize("turns", [0, 1])
def test_a_part_or_a_small_copy_looks_like_the_whole(frame, turns):
    frame, box = frame.rotated(turns, hflip=True), (301, 203, 1080, 1000)
    assert difference(cropped(frame, box), frame.picture().crop(box)) < 1.5
    assert difference(reduced(frame, 3).picture(), frame.picture().reduce(3)) < 2
    assert max(thumbnail(frame, 500).size) == 500


def test_a_small_copy_lets_go_of_the_frame(frame):
    large = frame.rotated(2)
    watched, small = weakref.ref(large.grey), reduced(large, 4)
    del large
    assert (watched(), small.rgb().shape) == (None, (270, 480, 3))
