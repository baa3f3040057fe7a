from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from edgeface import Detector, Tracker
from edgeface.comparison import Comparer
from edgeface.detector import SHIPPED_MODEL
from edgeface.images import SAMPLE, load_grey
from edgeface.images.frame import Frame
from edgeface.images.video import read_frames


@pytest.fixture(scope="session")
def pilots():
    """A 600x471 photograph of three people who face the camera."""
    return SAMPLE


@pytest.fixture(scope="session")
def videos():
    """The folder of signer.mkv, head-turn.mp4, two-people.mp4, walk-up.mp4 and no-faces.mp4."""
    return Path(__file__).parent / "data" / "videos"


@pytest.fixture(scope="session")
def format_1():
    """The folder of files that version 0.1.0 wrote."""
    return Path(__file__).parent / "data" / "format-1"


@pytest.fixture(scope="session")
def format_2(format_1):
    """The folder of the first detector and filters that were written at format 2."""
    return format_1.with_name("format-2")


@pytest.fixture(scope="session")
def detector():
    return Detector()


@pytest.fixture(scope="session")
def rgb(pilots):
    """The sample's pixels, read-only."""
    with Image.open(pilots) as image:
        return np.asarray(image)


@pytest.fixture(scope="session")
def reference(detector, pilots):
    """The sample's three faces from left to right."""
    faces = sorted(detector.detect(pilots), key=lambda face: face.box[0])
    assert len(faces) == 3
    return faces


@pytest.fixture(scope="session")
def overlap():
    def intersection_over_union(first, second):
        a, b = np.array(first, float), np.array(second, float)
        shared = (np.minimum(a[:2] + a[2:], b[:2] + b[2:]) - np.maximum(a[:2], b[:2])).clip(0).prod()
        return shared / (a[2:].prod() + b[2:].prod() - shared)

    return intersection_over_union


@pytest.fixture(scope="session")
def are_the_pilots(reference, overlap):
    def check(faces):
        boxes = sorted(face.box for face in faces)
        return len(boxes) == 3 and all(overlap(a, b.box) > 0.7 for a, b in zip(boxes, reference, strict=True))

    return check


@pytest.fixture(scope="session")
def shipped():
    from edgeface.detection.storage import load_model  # the rigs lack the train extra

    return load_model(SHIPPED_MODEL)


@pytest.fixture(scope="session")
def grey():
    return load_grey(SAMPLE)


CLIP_FPS, CLIP_SIZE = 12.5, (480, 270)


@pytest.fixture(scope="session")
def clip(videos):
    """RGB frames at 480x270 and 12.5 a second: a clip with people, or the first 8 s of `no-faces`."""

    @cache
    def read(name):
        frames = []
        for seconds, picture in read_frames(next(videos.glob(f"{name}.*")), every=1 / CLIP_FPS):
            if seconds >= 8:
                break
            top = picture.crop((0, 0, picture.width, picture.width * 9 // 16))
            frames.append(np.asarray(top.resize(CLIP_SIZE, Image.Resampling.BILINEAR)))
        return frames

    return lambda name, seconds=None: read(name)[: seconds and round(seconds * CLIP_FPS)]


@pytest.fixture(scope="session")
def one_face(clip):
    """A woman who looks at the camera, with her face about 80 px high near the middle."""
    return clip("head-turn")[-4]


@pytest.fixture(scope="session")
def nobody(clip):
    return clip("no-faces")[0]


@pytest.fixture(scope="session")
def comparer():
    return Comparer()


@pytest.fixture
def play(detector, comparer):
    """The events that frames give, as dictionaries."""

    def play(frames, fps=CLIP_FPS, fresh=False, **settings):
        tracker = Tracker(detector, comparer=comparer, **settings)
        frames = (Frame.of(Image.fromarray(rgb), index / fps) for index, rgb in enumerate(frames))
        events = [event for frame in frames for event in tracker.step(frame, fresh)]
        return [event.as_dict() for event in events + tracker.close()]

    return play


@pytest.fixture
def film(tmp_path):
    """Writes frames as an H.264 file."""
    import av  # the rigs may lack the camera extra

    def write(frames, name="film.mp4", **container_options):
        path = tmp_path / name
        with av.open(str(path), "w", **container_options) as container:
            stream = container.add_stream("h264", 25, options={"preset": "ultrafast", "crf": "20"})
            stream.height, stream.width = frames[0].shape[:2]
            for index, rgb in enumerate(frames):
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), format="rgb24")
                frame.pts = 2 * index
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
        return path

    return write
