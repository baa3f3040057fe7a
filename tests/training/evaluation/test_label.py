import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image, ImageOps

from edgeface import Detector
from edgeface.cli import main
from edgeface.training.datasets import read_dataset

NAMES = ["=cmd.jpg", "empty.png", "Ünï 顔/sideways.jpg"]


@pytest.fixture
def folder(tmp_path, pilots):
    (tmp_path / "Ünï 顔").mkdir()
    shutil.copy(pilots, tmp_path / NAMES[0])
    Image.new("RGB", (1, 300), "grey").save(tmp_path / NAMES[1])
    exif = Image.Exif()
    exif[0x0112] = 6
    with Image.open(pilots) as image:
        ImageOps.mirror(image).transpose(Image.Transpose.ROTATE_90).save(
            tmp_path / NAMES[2], exif=exif, quality=95
        )
    return tmp_path


def label(*arguments):
    return CliRunner().invoke(main, ["label", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize("options", [[], ["--coco"]])
def test_the_labels_read_back_as_what_the_detector_finds(folder, options):
    assert label(folder, *options).exit_code == 0
    pictures = read_dataset(folder)
    assert [picture.name for picture in pictures] == NAMES  # and no contact sheet
    assert [int((~picture.ignore).sum()) for picture in pictures] == [3, 0, 3]
    for picture in pictures[::2]:
        faces = Detector().detect(picture.path)
        np.testing.assert_allclose(picture.boxes[~picture.ignore], [face.box for face in faces], atol=0.06)
        np.testing.assert_allclose(picture.yaw[~picture.ignore], [face.yaw for face in faces], atol=0.06)


def test_landmarks_lie_in_their_face_from_the_eyes_down(folder):
    label(folder)
    picture = read_dataset(folder)[0]
    for box, points in zip(picture.boxes[:3], picture.landmarks[:3], strict=True):
        assert ((box[:2] < points) & (points < box[:2] + box[2:])).all()
        assert points[:2, 1].max() < points[2, 1] < points[3:, 1].min()


def test_coco_has_what_editors_need(folder):
    label(folder, "--coco")
    document = json.loads((folder / "faces.coco.json").read_text())
    assert "Model-labelled" in document["info"]["description"]
    assert [(image["width"], image["height"]) for image in document["images"]] == [
        (600, 471),
        (1, 300),
        (600, 471),
    ]
    assert [category["name"] for category in document["categories"]] == ["face", "ignore"]
    assert [each["id"] for each in document["annotations"]] == list(
        range(1, len(document["annotations"]) + 1)
    )


def test_a_doubtful_face_is_ignored_and_old_sheets_go(folder):
    def sheets():
        return sorted(path.name for path in (folder / "contact-sheets").iterdir())

    label(folder)
    assert {"faces-0001.jpg", "pictures-0001.jpg"} <= set(sheets())
    with Image.open(folder / "contact-sheets/faces-0001.jpg") as sheet:
        assert sheet.width // 128 == 6
    shutil.copy(folder / NAMES[0], folder / "contact-sheets/ignored-0001.jpg")  # the user's own
    (folder / "contact-sheets/notes.jpg").write_text("mine")
    label(folder, "--force", "--threshold", 1)
    assert read_dataset(folder)[0].ignore.tolist()[:3] == [True] * 3
    assert sheets() == ["ignored-0001.jpg", "ignored-0002.jpg", "notes.jpg", "pictures-0001.jpg"]
    assert (folder / "contact-sheets/ignored-0001.jpg").read_bytes() == (folder / NAMES[0]).read_bytes()


@pytest.mark.parametrize("name", ["faces.csv", "Faces.CSV"])
def test_corrections_are_not_overwritten(folder, name):
    (folder / name).write_text("corrected")
    result = label(folder)
    assert result.exit_code == 1 and "--force" in result.output
    assert (folder / name).read_text() == "corrected"


def faces_of(folder):
    return {picture.name: int((~picture.ignore).sum()) for picture in read_dataset(folder) if picture.listed}


def test_adding_keeps_corrections_and_deleted_rows_stay_deleted(folder, pilots):
    label(folder)
    table = folder / "faces.csv"
    table.write_bytes(b"".join(line for line in table.read_bytes().splitlines(True) if b"cmd" not in line))
    corrected = table.read_bytes()
    shutil.copy(pilots, folder / "new.jpg")
    shutil.copy(pilots, folder / "empty.png")  # another picture under an old name
    assert faces_of(folder) == {NAMES[0]: 0, NAMES[2]: 3}
    assert "faces-0002.jpg" in label(folder, "--add").stderr
    assert table.read_bytes().startswith(corrected)
    assert faces_of(folder) == {NAMES[0]: 0, NAMES[1]: 3, NAMES[2]: 3, "new.jpg": 3}
    added = table.read_bytes()
    assert "no new picture" in label(folder, "--add").stderr and table.read_bytes() == added


def test_added_rows_follow_a_spreadsheet_s_columns(folder):
    (folder / "faces.csv").write_bytes(b"Door\nnote;Height;Width;Y;X;File\nmine;40,5;30;2;1;empty.png")
    assert label(folder, "--add").exit_code == 0
    text = (folder / "faces.csv").read_bytes().decode("utf-8-sig")
    assert text.startswith("Door\nnote;Height;Width;Y;X;File;ignore\nmine;40,5;30;2;1;empty.png\n;")
    assert faces_of(folder) == dict(zip(NAMES, [3, 1, 3], strict=True))
    first, edited, _ = read_dataset(folder)
    assert edited.boxes.tolist() == [[1, 2, 30, 40.5]]
    np.testing.assert_allclose(first.boxes[0], Detector().detect(first.path)[0].box, atol=0.51)


def test_adding_to_an_editor_s_coco_uses_its_class(folder):
    mine = {"id": 7, "image_id": 3, "category_id": 1, "bbox": [0, 2, 1, 40], "note": "mine"}
    document = {"images": [{"id": 3, "file_name": "empty.png"}], "annotations": [mine]}
    (folder / "faces.coco.json").write_text(json.dumps(document | {"categories": [{"id": 1, "name": "0"}]}))
    assert label(folder, "--add").exit_code == 0
    assert faces_of(folder) == dict(zip(NAMES, [3, 1, 3], strict=True))
    first, second, *_ = json.loads((folder / "faces.coco.json").read_text())["annotations"]
    assert (first, second["id"], second["image_id"]) == (mine, 8, 4)


def test_other_formats_are_not_added_to(folder):
    (folder / "empty.txt").write_text("0 .5 .5 .1 .1")
    assert "has YOLO labels" in label(folder, "--add").stderr and not (folder / "faces.csv").exists()


def test_a_broken_picture_is_named_and_the_rest_are_labelled(folder):
    (folder / "broken.jpg").write_text("not a picture")
    result = label(folder)
    assert result.exit_code == 1 and "broken.jpg" in result.output
    assert sum(int((~picture.ignore).sum()) for picture in read_dataset(folder)) == 6


def test_nothing_is_written_without_pictures(tmp_path):
    assert "has no pictures" in label(tmp_path).output
    assert label(tmp_path / "typo").exit_code == 1
    assert label(tmp_path, "--threshold", 2).exit_code == 2
    assert not list(tmp_path.iterdir())


def test_a_video_is_labelled_in_a_folder_of_its_frames(tmp_path, videos):
    video = shutil.copy(videos / "signer.mkv", tmp_path / "door.mkv")
    result = label(video, "--every", 0.7)
    assert (result.exit_code, result.stdout) == (0, f"{video}-frames/faces.csv\n")
    pictures = read_dataset(f"{video}-frames")
    assert [picture.name[:7] for picture in pictures[:3]] == ["00000.0", "00000.7", "00001.4"]
    assert {int((~picture.ignore).sum()) for picture in pictures} == {1}
    assert "may hold corrections" in label(video).stderr


def test_videos_join_a_folder_once_and_a_broken_one_is_named(folder, videos):
    label(folder)
    shutil.copy(videos / "signer.mkv", folder / "door.MKV")
    (folder / "broken.mp4").write_text("not a video")
    result = label(folder, "--add")
    assert result.exit_code == 1
    assert "broken.mp4: cannot be read as a video" in result.stderr
    (folder / "broken.mp4").unlink()
    first, *others = sorted((folder / "door.MKV-frames").iterdir())
    assert {picture.path for picture in read_dataset(folder)} > {first, *others}
    assert "no new picture" in label(folder, "--add").stderr
    assert not [path for path in folder.iterdir() if path.name.startswith((".", "broken"))]


def test_a_still_scene_gives_one_frame(tmp_path, pilots):
    (tmp_path / "still.mjpeg").write_bytes(pilots.read_bytes() * 60)
    assert label(tmp_path).exit_code == 0
    assert [picture.name for picture in read_dataset(tmp_path)] == ["still.mjpeg-frames/00000.000s.jpg"]
