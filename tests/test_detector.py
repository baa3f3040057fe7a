import json
import pickle
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from edgeface import Detector, Face, Match
from edgeface.device.profiling import profile_stages
from edgeface.errors import SettingError
from edgeface.images import load_grey


def portrait(rgb, face, height, margin):
    """The face, `height` pixels high, in a square with `margin` heights around it."""
    x, y, w, h = face.box
    reach, side = h * (0.5 + margin), round(height * (1 + 2 * margin))
    around = (x + w / 2 - reach, y + h / 2 - reach, x + w / 2 + reach, y + h / 2 + reach)
    return (
        Image.fromarray(load_grey(rgb))
        .crop(tuple(map(round, around)))
        .resize((side, side), Image.Resampling.LANCZOS)
    )


def test_results_are_plain_values_best_first(detector, pilots):
    faces = detector.detect(pilots, threshold=0.001)
    assert [face.score for face in faces] == sorted((face.score for face in faces), reverse=True)
    assert pickle.loads(pickle.dumps(faces)) == faces
    for face in faces:
        x, y, width, height = face.box
        assert {type(value) for value in (*face.box, face.score, face.yaw)} == {float}
        assert 0 <= x < x + width <= 600 and 0 <= y < y + height <= 471
        assert 0 < face.score <= 1 and -90 <= face.yaw <= 90
        assert face.name is face.match is face.track is face.facing is None
        assert {type(value) for value in (face.pitch, face.roll, *sum(face.landmarks, ()))} == {float}


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (900, 1), (2, 3), (23, 23), (480, 640)])
@pytest.mark.parametrize("level", [0, 3, 128, 255])
def test_a_flat_picture_has_no_face(detector, shape, level):
    assert detector.detect(np.full(shape, level, np.uint8)) == []


@pytest.mark.parametrize("levels", [3, 256])
def test_noise_has_no_face(detector, levels):
    assert detector.detect(np.random.default_rng(0).integers(0, levels, (480, 640), np.uint8)) == []


@pytest.mark.parametrize("height", [60, 300, 1500])
def test_a_face_that_fills_the_frame(detector, rgb, reference, height):
    for face in reference:
        (found,) = detector.detect(portrait(rgb, face, height, 0))
        assert found.box[3] > 0.8 * height


def test_a_face_in_each_corner(detector, rgb, reference):
    x, y, width, height = map(round, reference[1].box)
    for rows in (slice(y, None), slice(y + height)):
        for columns in (slice(x, None), slice(x + width)):
            part = rgb[rows, columns]
            centre = (x - (columns.start or 0) + width / 2, y - (rows.start or 0) + height / 2)
            boxes = np.array([face.box for face in detector.detect(part)]).reshape(-1, 4)
            assert np.abs(boxes[:, :2] + boxes[:, 2:] / 2 - centre).max(axis=1).min() < 0.2 * height
            assert (boxes >= 0).all() and (boxes[:, :2] + boxes[:, 2:] <= part.shape[1::-1]).all()


def test_faces_of_24_pixels(detector, rgb, reference):
    scale = 24 / min(face.box[3] for face in reference)
    small = Image.fromarray(rgb).resize((round(600 * scale), round(471 * scale)), Image.Resampling.LANCZOS)
    assert len(detector.detect(small)) == 3


def test_a_fortieth_of_24_megapixels(detector, rgb, reference):
    canvas = Image.new("L", (6000, 4000), 120)
    for index, face in enumerate(reference):
        canvas.paste(portrait(rgb, face, 100, 0.6), (500 + 2111 * index, 300 + 1517 * index))
    assert len(detector.detect(canvas)) == 3


def test_a_crowd_loses_nobody_to_a_cap(detector, rgb, reference):
    tile = np.asarray(portrait(rgb, reference[1], 42, 0.26))
    crowd = np.tile(tile, (20, 30))
    seats = {
        (int(f.box[0] + f.box[2] / 2) // 64, int(f.box[1] + f.box[3] / 2) // 64)
        for f in detector.detect(crowd)
    }
    assert len(seats) == 600


def test_max_proposals_bounds_the_faces_of_a_crowd(detector, rgb, reference, overlap):
    crowd = np.tile(np.asarray(portrait(rgb, reference[1], 42, 0.26)), (5, 8))
    everybody, few = detector.detect(crowd), detector.detect(crowd, max_proposals=7)
    assert len(everybody) == 40 and len(few) == 7
    assert all(any(overlap(face.box, other.box) > 0.8 for other in everybody) for face in few)
    with pytest.raises(SettingError, match="max_proposals"):
        detector.detect(crowd, max_proposals=0)


@pytest.mark.parametrize("older", [False, True])
def test_every_order_of_colours_gives_the_same_faces(rgb, format_2, older):
    detector, spare = Detector(format_2 / "detector.onnx" if older else None), 0 * rgb[..., :1]
    wanted, bgr = detector.detect(rgb), rgb[..., ::-1].copy()
    assert len(wanted) == 3 and (wanted[0].landmarks is None) == older
    assert detector.detect(bgr[..., ::-1]) == wanted
    for layout, parts in {
        "RGB888": [bgr],
        "RGBX": [rgb, spare],
        "BGRA": [bgr, spare],
        "XBGR": [spare, bgr],
    }.items():
        assert detector.detect(np.dstack(parts), layout=layout) == wanted


@pytest.mark.parametrize("layout", ["I420", "NV12", "YUYV"])
def test_yuv_frames_keep_their_colour(detector, rgb, are_the_pilots, layout):
    y, cb, cr = np.moveaxis(np.asarray(Image.fromarray(rgb[:470]).convert("YCbCr")), 2, 0)
    cb, cr = cb[::2, ::2], cr[::2, ::2]
    pairs = np.dstack([cb, cr]).reshape(235, 600)
    frame = {
        "I420": np.vstack([y, np.array([cb, cr]).reshape(235, 600)]),
        "NV12": np.vstack([y, pairs]),
        "YUYV": np.dstack([y, pairs.repeat(2, axis=0)]),
    }[layout]
    found = detector.detect(frame, layout=layout)
    assert are_the_pilots(found) and found == detector.detect(
        y, chroma=np.array([cb, cr])
    ) != detector.detect(y)


def test_threads_share_one_detector(detector, rgb):
    pictures = [rgb[: 471 - 20 * step, 25 * step :] for step in range(8)] * 4
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(detector.detect, pictures)) == list(map(detector.detect, pictures))


def test_size_limits_and_threshold(detector, pilots, reference):
    heights = [face.box[3] for face in reference]
    assert Detector(min_size=2 * max(heights)).detect(pilots) == []
    assert Detector(max_size=min(heights) / 2).detect(pilots) == []
    assert len(Detector(min_size=min(heights), max_size=max(heights)).detect(pilots)) == 3
    assert len(Detector(threshold=0).detect(pilots)) >= 3
    assert Detector(threshold=0.25).threshold == 0.25 != detector.threshold


def test_keywords_hold_for_one_call(pilots, reference):
    detector = Detector(min_size=400)
    assert len(detector.detect(pilots, min_size=30)) == 3
    assert detector.detect(pilots, min_size=30, threshold=1) == []
    assert detector.detect(pilots) == []


@pytest.mark.parametrize(
    "settings",
    [
        {"min_size": 0},
        {"min_size": -5},
        {"min_size": float("nan")},
        {"min_size": "40"},
        {"max_size": 0},
        {"min_size": 50, "max_size": 40},
        {"threshold": 50},
        {"threshold": float("nan")},
        {"threads": 0},
        {"threads": 1.5},
    ],
    ids=str,
)
def test_a_wrong_setting_is_named(settings):
    with pytest.raises(SettingError, match=next(iter(settings))):
        Detector(**settings)


@pytest.mark.parametrize("settings", [{"min_size": 1e-60}, {"min_size": 1e60}, {"max_size": 1e-60}], ids=str)
@pytest.mark.filterwarnings("error")
def test_absurd_sizes_are_harmless(detector, settings):
    assert detector.detect(np.full((40, 50), 99, np.uint8), **settings) == []


@pytest.mark.parametrize("limit", ["min_size", "max_size"])
def test_enlarging_past_the_pixel_limit_is_refused(detector, limit):
    with pytest.raises(SettingError, match="10000x8000 pixels need a min_size and max_size of at least"):
        detector.detect(np.zeros((8000, 10000), np.uint8), **{limit: 5})


@pytest.mark.parametrize(
    ("yaw", "direction"), [(90, "left"), (23, "left"), (22, "front"), (-22, "front"), (-23, "right")]
)
def test_direction(yaw, direction):
    assert Face((0, 0, 1, 1), 1, yaw).direction == direction


def test_the_json_form_stays_inside_the_picture_and_keeps_scores_apart():
    face = Face((569.96, 0.0, 30.04, 40.0), 0.99999994, -30.004, "Zoë", Match("Zoë", 0.5), ((1.234, 2.0),))
    assert json.loads(json.dumps(face.as_dict())) == {
        "box": [570, 0, 30, 40],
        "score": 0.99999994,
        "yaw": -30,
        "direction": "right",
        "name": "Zoë",
        "match": {"name": "Zoë", "score": 0.5},
        "landmarks": [[1.23, 2]],
        "pitch": None,
        "roll": None,
    }


def test_the_profile_counts_windows_down_to_the_faces(detector, rgb):
    grey = load_grey(rgb)
    profile = profile_stages(None, [rgb] * 17 + [np.zeros_like(grey)] * 3)
    alive = list(profile.alive.values())
    assert list(profile.seconds) == json.loads(detector.metadata["edgeface.stages"])
    assert all(seconds > 0 for seconds in profile.seconds.values())
    assert alive == sorted(alive, reverse=True) and alive[0] > 100 * alive[-1]
    assert alive[-1] == pytest.approx(3 * 17 / 20)
    assert next(iter(profile_stages(None, [grey], min_size=48).alive.values())) < alive[0] / 2


def in_a_new_process(script):
    """What it prints as JSON. It has the sample as `picture`, and `faults` and `resident`."""
    start = """
import json, resource, numpy
from edgeface import Detector
from edgeface.images import SAMPLE, load_picture
picture = load_picture(SAMPLE)
faults = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_minflt
resident = lambda: int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
"""
    return json.loads(subprocess.check_output([sys.executable, "-c", start + textwrap.dedent(script)]))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's memory is read")
def test_working_memory_is_kept_between_frames_but_not_after_a_huge_search():
    taken, left = in_a_new_process("""
        detector, frame = Detector(), numpy.asarray(picture.resize((1280, 720)))
        counts = [(detector.detect(frame), faults())[1] for _ in range(13)]
        before = resident()
        detector.detect(frame, min_size=4)
        print(json.dumps([counts[-1] - counts[2], resident() - before]))
    """)
    assert taken < 100  # pages in ten frames; mapped afresh, they are ten thousand
    assert left < 30e6  # of over 150 MB


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's memory is read")
def test_little_free_memory_gives_the_same_faces_and_keeps_none():
    roomy, tight, left = in_a_new_process("""
        from edgeface.common.memory import limit_memory, trim_heaps
        frame = numpy.asarray(picture.resize((1920, 1080)))
        roomy = Detector().detect(frame, min_size=8)
        limit_memory(400e6)
        detector = Detector()
        trim_heaps()
        before = resident()
        tight = detector.detect(frame, min_size=8)
        detector.detect(frame)
        trim_heaps()
        print(json.dumps([repr(roomy), repr(tight), resident() - before]))
    """)
    assert roomy == tight != "[]"
    assert left < 5e6
