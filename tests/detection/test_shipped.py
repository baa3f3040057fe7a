"""What the shipped model finds with default settings."""

from itertools import islice

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from edgeface.detector import SHIPPED_MODEL
from edgeface.images.video import read_frames


@pytest.fixture(scope="module")
def faces(detector, grey):
    return sorted(detector.detect(grey), key=lambda face: face.box)


def resized(grey, scale):
    image = Image.fromarray(grey)
    return image.resize((round(image.width * scale), round(image.height * scale)), Image.Resampling.LANCZOS)


def test_a_mirrored_picture_gives_the_opposite_yaw(detector, videos):
    frames = [np.asarray(frame) for _, frame in read_frames(videos / "head-turn.mp4", 0.3)]
    yaws = np.array([[detector.detect(view)[0].yaw for view in (frame, frame[:, ::-1])] for frame in frames])
    assert np.abs(yaws).max() > 15
    assert np.abs(yaws.sum(axis=1)).max() < 8


def test_a_face_cut_by_the_border(detector, grey, faces):
    x, _, width, _ = map(round, faces[0].box)
    found = detector.detect(grey[:, x + width // 5 :])
    assert min(face.box[0] for face in found) < 3
    assert len(found) == 3


def test_a_class_photograph_of_24_megapixels(detector, rgb, faces):
    large, group = Image.new("RGB", (6000, 4000), "gray"), resized(rgb, 65 / max(f.box[3] for f in faces))
    for left in range(10, 5400, 1070):
        for top in 1500, 3400:
            large.paste(group, (left, top))
    assert len(detector.detect(large)) == 36


@pytest.mark.parametrize("degrees", [-60, -45, 45, 60])
def test_rolled_heads(detector, rgb, degrees):
    assert len(detector.detect(Image.fromarray(rgb).rotate(degrees, Image.BILINEAR, expand=True))) == 3


@pytest.mark.parametrize("gain", [1, 0.3])
def test_small_tight_portraits(detector, rgb, faces, gain):
    for face in faces:
        x, y, width, height = face.box
        square = x + (width - height) / 2, y, x + (width + height) / 2, y + height
        portrait = Image.fromarray(rgb).resize((64, 64), box=square).point(lambda value: int(gain * value))
        assert len(detector.detect(ImageOps.expand(portrait, 32, "gray"))) == 1


@pytest.mark.parametrize("colour", ["lightblue", "white", "black"])
def test_faces_behind_masks(detector, rgb, faces, are_the_pilots, colour):
    picture = Image.fromarray(rgb)
    for x, y, width, height in (face.box for face in faces):
        ImageDraw.Draw(picture).chord((x, y + 0.2 * height, x + width, y + height), -5, 185, colour)
    assert are_the_pilots(detector.detect(picture))


def hubcap(draw):
    draw.ellipse((60, 60, 240, 240), "silver")
    for angle in np.radians(range(54, 414, 72)):
        x, y = 150 + 52 * np.cos(angle), 150 + 52 * np.sin(angle)
        draw.ellipse((x - 17, y - 17, x + 17, y + 17), "#222")
    draw.ellipse((138, 138, 162, 162), "gray")


def skull(draw):
    draw.ellipse((90, 70, 210, 195), "ivory")
    draw.rounded_rectangle((117, 170, 183, 228), 12, "ivory")
    for left in 108, 160:
        draw.ellipse((left, 122, left + 32, 156), "#222")
    draw.polygon([(150, 158), (140, 180), (160, 180)], "#222")
    for left in range(128, 175, 11):
        draw.line((left, 196, left, 218), "#222", 2)


@pytest.mark.parametrize("thing", [hubcap, skull])
def test_a_lookalike_is_no_face(detector, thing):
    picture = Image.new("RGB", (300, 300), "#222")
    thing(ImageDraw.Draw(picture))
    assert detector.detect(picture.filter(ImageFilter.GaussianBlur(1))) == []


@pytest.mark.parametrize("min_size", [23, 24, 41, 42, 44])
def test_a_coarse_search_of_rgb_gives_the_same_faces(detector, rgb, are_the_pilots, min_size):
    odd = rgb[:, :-1]
    found = detector.detect(odd, min_size=min_size, max_size=120)
    assert are_the_pilots(found)
    assert detector.detect(Image.fromarray(odd), min_size=min_size, max_size=120) == found
    assert detector.detect(odd, min_size=min_size, max_size=44) == []


def test_nothing_much_taller_than_the_picture_is_reported(detector, videos):
    """Three bottles in a row look like the eyes and nose of a face twice as high as the frame."""
    frames = islice(read_frames(videos / "no-faces.mp4"), 25, 190)
    assert all(face.box[2] < 480 for _, frame in frames for face in detector.detect(frame, threshold=0.7))


def test_size_limits(detector, grey, faces):
    heights = [face.box[3] for face in faces]
    assert len(detector.detect(grey, min_size=min(heights), max_size=max(heights))) == 3
    assert detector.detect(grey, min_size=1.5 * max(heights)) == []
    assert detector.detect(grey, max_size=min(heights) / 1.5) == []


@pytest.mark.parametrize(
    ("gains", "glare"),
    [((1.25, 0.72, 0.22), 0), ((1, 0.05, 0.05), 0), ((1.9, 1.8, 1.3), (50, 45, 15)), (0.06, 0), (0.12, 130)],
    ids=["sodium", "red", "burnt out", "dark", "fog"],
)
def test_hard_light(detector, rgb, are_the_pilots, gains, glare):
    assert are_the_pilots(detector.detect((rgb * np.array(gains) + glare).clip(0, 255).astype(np.uint8)))


@pytest.mark.parametrize("degrees", [0, 35, -50])
def test_roll_and_landmarks_follow_the_picture(detector, rgb, reference, degrees):
    picture, middle = Image.fromarray(rgb), complex(300, 235.5)
    found = detector.detect(picture.rotate(-degrees, Image.BILINEAR))
    assert len(found) == 3
    for face in reference:
        wanted = (np.ravel(face.landmarks).view(complex) - middle) * np.exp(1j * np.radians(degrees)) + middle
        errors = [np.abs(np.ravel(each.landmarks).view(complex) - wanted).mean() for each in found]
        same = found[np.argmin(errors)]
        assert min(errors) < 0.04 * face.box[3]
        assert same.roll - degrees == pytest.approx(face.roll, abs=7)
        assert same.pitch == pytest.approx(face.pitch, abs=10)


def test_landmarks_lie_on_the_eyes_nose_and_mouth(reference):
    """Against the positions that YuNet gives for the middle pilot."""
    wanted = (279, 104), (300, 103), (289, 116), (283, 125), (300, 124)
    assert np.abs(np.subtract(reference[1].landmarks, wanted)).max() < 0.06 * reference[1].box[3]


def test_plain_onnxruntime_finds_the_same_faces(detector, rgb):
    session = onnxruntime.InferenceSession(SHIPPED_MODEL)
    grain = np.random.default_rng(0).normal(20, 6, (*rgb.shape[:2], 1))
    for pixels in rgb, rgb[..., 1].copy(), rgb // 12, (rgb / 4 + grain).clip(0, 255).astype(np.uint8):
        boxes, scores = (part.tolist() for part in session.run(["boxes", "scores"], {"image": pixels}))
        assert len(boxes) == 3
        assert [(list(face.box), face.score) for face in detector.detect(pixels)] == list(
            zip(boxes, scores, strict=True)
        )


def test_scores_do_not_tie(faces):
    assert len({face.score for face in faces}) == 3
    assert all(0 < face.score < 1 for face in faces)
