import shutil
import stat
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from PIL import Image, ImageFilter

from edgeface import Detector, Face
from edgeface.cli import main
from edgeface.detector import SHIPPED_MODEL
from edgeface.errors import DataError
from edgeface.gallery import Gallery
from edgeface.images.video import read_frames
from edgeface.recognition import coverage, enrolment, samples
from edgeface.recognition.methods import Method


def enroll(folder, *options, output=None):
    output = output or folder.parent / "people.onnx"
    return CliRunner().invoke(main, ["enroll", str(folder), "-o", str(output), *options]), output


def names(gallery, picture):
    return [face.name for face in sorted(Detector(gallery=gallery).detect(picture), key=lambda f: f.box[0])]


@pytest.fixture(scope="module")
def sampler(detector):
    return samples.Sampler(detector)


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--kernel polynomial",
        "--pairwise",
        "--method combined",
        "--method components",
        "--method clustered",
        "--method global",
        "--method global --kernel polynomial",
        "--method global --pairwise",
    ],
)
def test_each_method_names_the_enrolled_and_not_the_stranger(folder, pilots, options):
    result, gallery = enroll(folder, *options.split())
    assert result.exit_code == 0, result.output
    assert names(gallery, pilots) == ["Ada", "Ben", None]


def test_forgetting_someone_leaves_one_person_in_a_private_file(folder, pilots):
    _, gallery = enroll(folder)
    gallery.chmod(0o644)
    shutil.rmtree(folder / "Ada")
    (folder / "Ben").rename(folder / "Zoe\u0308 李 O'Neil")
    result, _ = enroll(folder)
    assert "Zoë 李 O'Neil" in result.stdout
    assert names(gallery, pilots) == [None, "Zoë 李 O'Neil", None]
    assert stat.S_IMODE(gallery.stat().st_mode) == 0o600
    assert b"Ada" not in str(onnx.load(gallery).metadata_props).encode()


def test_a_gallery_does_not_grow_with_the_pictures(folder):
    _, gallery = enroll(folder)
    size = gallery.stat().st_size
    for file in list(folder.glob("*/*.jpg")):
        Image.open(file).rotate(3).save(file.with_suffix(".png"))
    enroll(folder)
    assert gallery.stat().st_size == size
    assert str(folder).encode() not in gallery.read_bytes()


def test_each_file_left_out_is_named_with_its_reason(folder, pilots, portraits):
    ada = folder / "Ada"
    Image.new("RGB", (200, 200), "grey").save(ada / "wall.png")
    shutil.copy(pilots, ada / "group.jpg")
    portraits[0][1].resize((48, 56), Image.Resampling.LANCZOS).save(ada / "far.png")
    portraits[2][0].save(folder / "loose.jpg")
    (folder / "Nobody").mkdir()
    for junk in (".DS_Store", "Ada/._0.jpg", "Ada/notes.txt", "contact-sheets/1.jpg", "__MACOSX/Ada/0.jpg"):
        (folder / junk).parent.mkdir(parents=True, exist_ok=True)
        (folder / junk).write_text("junk")
    result, gallery = enroll(folder)
    assert result.exit_code == 0, result.output
    skipped = dict(line.removeprefix("Skipped ").split(": ") for line in result.stderr.splitlines()[:-1])
    assert {Path(file).name: reason for file, reason in skipped.items()} == {
        "wall.png": "no face",
        "group.jpg": "several faces",
        "far.png": samples.TOO_SMALL,
        "loose.jpg": "not in a person's folder",
        "Nobody": "no pictures or videos",
    }
    assert Gallery(gallery).names == ("Ada", "Ben")
    assert result.stdout.splitlines()[1].split()[:3] == ["Ada", "3", "3"]


def test_broken_files_are_named_and_the_rest_enrolled(folder, pilots):
    (folder / "Ada" / "cut.jpg").write_bytes(pilots.read_bytes()[:300])
    (folder / "Ben" / "clip.mp4").write_text("not a video")
    result, gallery = enroll(folder)
    assert result.exit_code == 1
    assert "cut.jpg" in result.stderr
    assert "clip.mp4" in result.stderr
    assert names(gallery, pilots) == ["Ada", "Ben", None]


def test_the_old_gallery_survives_a_person_without_a_face(folder):
    _, gallery = enroll(folder)
    before = gallery.read_bytes()
    (folder / "Cy").mkdir()
    Image.new("L", (99, 99)).save(folder / "Cy" / "dark.png")
    result, _ = enroll(folder)
    assert result.exit_code == 1
    assert "no usable face of Cy" in result.stderr
    assert gallery.read_bytes() == before


@pytest.mark.parametrize(
    ("given", "cause"), [("Ada", "no subfolder with pictures"), ("gone", "No such file")]
)
def test_a_wrong_folder_is_explained(folder, given, cause):
    result, gallery = enroll(folder / given)
    assert (result.exit_code, gallery.exists()) == (1, False)
    assert cause in result.stderr


def test_only_a_gallery_is_replaced(folder, tmp_path):
    for output in (folder / "Ada" / "0.jpg", Path(shutil.copy(SHIPPED_MODEL, tmp_path))):
        before = output.read_bytes()
        result, _ = enroll(folder, output=output)
        assert "is not a gallery" in result.stderr
        assert output.read_bytes() == before


def test_limits_and_impossible_options_are_refused(folder, tmp_path):
    assert enroll(folder, "--method", "clustered", "--pairwise")[0].exit_code == 2
    with pytest.raises(DataError, match="limit of 1000"):
        enrolment.check_plan(1001, Method(), tmp_path / "people.onnx")
    (folder / "two\nlines").mkdir()
    assert "control characters" in enroll(folder)[0].stderr


def test_a_picture_in_the_wrong_folder_is_pointed_out(folder, portraits):
    portraits[1][0].rotate(4).save(folder / "Ada" / "misfiled.jpg")
    doubts = [line for line in enroll(folder)[0].stderr.splitlines() if line.startswith("Check")]
    assert doubts == [f"Check {folder / 'Ada' / 'misfiled.jpg'}: it looks as much like Ben as like Ada"]


def test_a_picture_of_somebody_else_is_pointed_out(folder, videos):
    next(read_frames(videos / "signer.mkv"))[1].save(folder / "Ada" / "other.jpg")
    doubts = [line for line in enroll(folder, "--cache")[0].stderr.splitlines() if line.startswith("Check")]
    assert doubts == [
        f"Check {folder / 'Ada' / 'other.jpg'}: it does not look like the other pictures of Ada"
    ]


def test_a_person_is_enrolled_from_a_video(tmp_path, videos, pilots):
    (tmp_path / "people" / "Signer").mkdir(parents=True)
    shutil.copy(videos / "signer.mkv", tmp_path / "people" / "Signer" / "CLIP.MKV")
    shutil.copy(videos / "two-people.mp4", tmp_path / "people" / "Signer")
    result, gallery = enroll(tmp_path / "people")
    assert "two-people.mp4: several faces" in result.stderr
    _, frame = list(read_frames(videos / "signer.mkv", 0.7))[1]
    assert "Signer" in names(gallery, frame)
    for _, frame in [*read_frames(videos / "walk-up.mp4", 1), (0, pilots)]:
        assert set(names(gallery, frame)) == {None}


def test_a_person_is_named_in_other_clips_where_whole_face_edges_fail(tmp_path, videos):
    """The woman who turns her head in daylight also walks up a dim hall, and later stands by a man."""
    (tmp_path / "people" / "Her").mkdir(parents=True)
    shutil.copy(videos / "head-turn.mp4", tmp_path / "people" / "Her")
    frames = [frame for _, frame in read_frames(videos / "walk-up.mp4", 0.5)][2:]
    frames.append(next(read_frames(videos / "two-people.mp4"))[1])
    named = {}
    for method in "learned", "global":
        detector = Detector(gallery=enroll(tmp_path / "people", "--method", method)[1])
        scores = [[face.match.score for face in detector.detect(frame)] for frame in frames]
        assert all(len(each) > 1 and sorted(each)[-2] < 0.5 for each in scores)
        named[method] = sum(max(each) >= 0.5 for each in scores)
    assert named["learned"] >= len(frames) - 1
    assert named["global"] <= len(frames) // 2


def at_night(picture, rng):
    """A face of about 46 px, out of focus and grainy."""
    small = picture.convert("L").resize((84, 98)).filter(ImageFilter.GaussianBlur(2))
    return Image.fromarray((0.5 * np.asarray(small) + rng.normal(20, 4, (98, 84))).astype(np.uint8))


def test_poor_pictures_teach_no_name(folder, portraits, pilots):
    before, rng = enroll(folder)[1].read_bytes(), np.random.default_rng(0)
    for number in range(6):
        at_night(portraits[0][number % 3], rng).save(folder / "Ada" / f"night{number}.png")
    result, gallery = enroll(folder)
    assert result.stderr.count(samples.POOR) >= 4
    assert gallery.read_bytes() == before
    assert [names(gallery, at_night(picture, rng)) for picture in portraits[2]] == [[None]] * 3


def test_middling_pictures_count_only_for_someone_with_few_clear_ones():
    features, face = enrolment.load_features(Method()), Face((0, 0, 60, 80), 1.0, 0.0)
    rows = features.background[:5] * np.float32([[1], [1], [1], [0.9], [0.9]])
    own = [samples.Sample(Path(), face, row, row) for row in rows]
    three, with_three, two, with_two = (
        enrolment.enroll({"Ada": some}, Method(), features).model
        for some in (own[:3], own, own[1:3], own[1:])
    )
    assert (with_three == three, with_two == two) == (True, False)


def test_a_long_video_gives_a_bounded_number_of_faces(sampler, videos, monkeypatch):
    monkeypatch.setattr(samples, "MOST_FROM_VIDEO", 4)
    assert 2 <= len(sampler.read(videos / "signer.mkv")) <= 4


def test_sideways_16_bit_and_tight_pictures_give_the_same_face(sampler, portraits, pilots, tmp_path):
    upright = portraits[1][0].convert("L")
    upright.save(tmp_path / "plain.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "phone.JPG", "JPEG", exif=exif, quality=95)
    Image.fromarray(np.asarray(upright).astype(np.uint16) * 257).save(tmp_path / "deep.tif")
    Image.open(pilots).crop((266, 76, 315, 143)).resize((98, 134)).save(tmp_path / "tight.pgm")
    (plain,) = sampler.read(tmp_path / "plain.png")
    for name in ("phone.JPG", "deep.tif"):
        (sample,) = sampler.read(tmp_path / name)
        assert sample.face.box == pytest.approx(plain.face.box, abs=4)
    assert sampler.read(tmp_path / "tight.pgm")[0].face.box[3] > 90


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_picture_stored_turned_is_turned_back(sampler, portraits, degrees):
    upright, turned = (sampler.read_picture(portraits[1][0].rotate(d, expand=True)) for d in (0, degrees))
    assert upright.vector @ turned.vector > 0.99


@pytest.mark.parametrize(("suffix", "scale"), [(".jpg", 8), (".bmp", 8), (".jpg", 1)])
def test_a_large_photograph_gives_the_face_in_its_own_pixels(sampler, portraits, tmp_path, suffix, scale):
    head = portraits[1][0].convert("L")
    picture = Image.new("L", (1700, 2600), "grey")
    picture.paste(head.resize((scale * head.width, scale * head.height)))
    exif = Image.Exif()
    exif[0x0112] = 6
    (picture.rotate(90, expand=True) if suffix == ".jpg" else picture).save(
        tmp_path / f"1{suffix}", exif=exif
    )
    (large,), small = sampler.read(tmp_path / f"1{suffix}"), sampler.read_picture(head)
    assert np.divide(large.face.box, scale) == pytest.approx(small.face.box, abs=12)
    assert large.vector @ small.vector > 0.8


def test_a_portrait_gets_a_second_look(portraits, tmp_path):
    portraits[1][0].save(tmp_path / "portrait.png")
    strict = Detector(threshold=1.0, min_size=200)
    assert strict.detect(tmp_path / "portrait.png") == []
    (sample,) = samples.Sampler(strict).read(tmp_path / "portrait.png")
    assert sample.face.box == pytest.approx((57, 58, 68, 95), abs=12)


def test_a_small_bystander_is_ignored(sampler, portraits, tmp_path):
    picture = Image.new("RGB", (520, 420), "grey")
    picture.paste(portraits[1][0].crop((45, 40, 135, 160)).resize((270, 360)))
    picture.paste(portraits[2][1].resize((72, 84)), (420, 40))
    picture.save(tmp_path / "street.png")
    (sample,) = sampler.read(tmp_path / "street.png")
    assert sample.face.box[3] > 150


@pytest.mark.parametrize(
    ("yaws", "height", "length", "expected"),
    [
        ((0, 0, 5, 30, -40), 90, 1, "good"),
        ((0, 0, 5, 30, -40), 90, 0.9, "add clearer pictures"),
        ((0,), 90, 1, "add more pictures, turned views"),
        ((40, 50, 60, 70, 80), 40, 1, "add a frontal view, closer pictures"),
    ],
)
def test_coverage_says_what_to_add(yaws, height, length, expected):
    faces = [
        samples.Sample(Path(), Face((0, 0, 30, height), 1.0, yaw), *np.full((2, 1), length)) for yaw in yaws
    ]
    assert coverage.advice(faces) == expected
