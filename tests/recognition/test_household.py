import shutil
import stat

import pytest
from PIL import Image

from edgeface import Detector
from edgeface.errors import DataError, SettingError
from edgeface.images.albums import CACHE
from edgeface.recognition.household import update
from edgeface.recognition.samples import Sampler


@pytest.fixture
def gallery(folder):
    update(folder, folder.parent / "people.onnx")
    return folder.parent / "people.onnx"


@pytest.fixture
def read(monkeypatch):
    """The files that are read from now on."""
    files, original = [], Sampler.read
    monkeypatch.setattr(Sampler, "read", lambda self, file: files.append(file) or original(self, file))
    return files


def names(gallery, picture):
    return [face.name for face in sorted(Detector(gallery=gallery).detect(picture), key=lambda f: f.box[0])]


def test_only_new_and_changed_files_are_read(folder, gallery, read, portraits, pilots):
    (folder / "Cy").mkdir()
    portraits[2][0].save(folder / "Cy" / "0.jpg")
    portraits[0][2].save(folder / "Ada" / "1.jpg")
    (folder / "Ben").rename(folder / "Bo")
    assert update(folder, gallery, rename={"Ben": "Bo"}).names == ("Ada", "Bo", "Cy")
    assert read == [folder / "Ada" / "1.jpg", folder / "Cy" / "0.jpg"]
    assert names(gallery, pilots) == ["Ada", "Bo", "Cy"]
    assert {stat.S_IMODE(file.stat().st_mode) for file in (gallery, folder / "Cy" / CACHE)} == {0o600}


def test_a_cache_changes_nothing_even_if_damaged(folder, gallery):
    fresh = gallery.read_bytes()
    (folder / "Ada" / CACHE).write_bytes((folder / "Ada" / CACHE).read_bytes()[:200])
    update(folder, gallery)
    assert gallery.read_bytes() == fresh


def test_people_without_a_folder_stay_until_they_are_removed(folder, gallery, pilots):
    shutil.rmtree(folder / "Ada")
    assert update(folder, gallery, rename={"Ada": "Augusta"}).names == ("Ben", "Augusta")
    assert names(gallery, pilots) == ["Augusta", "Ben", None]
    shutil.rmtree(folder)
    assert update(folder, gallery, remove=["Augusta"]).names == ("Ben",)
    assert names(gallery, pilots) == [None, "Ben", None]
    assert b"Augusta" not in gallery.read_bytes()
    assert update(folder, gallery, remove=["Ben"]).names == ()
    assert not gallery.exists()


def test_people_who_cannot_be_carried_over_are_not_lost(folder, format_1, tmp_path):
    gallery = tmp_path / "old.onnx"
    shutil.copy(format_1 / "gallery.onnx", gallery)
    with pytest.raises(DataError, match="Zoë, 李明"):
        update(folder, gallery)
    assert gallery.read_bytes() == (format_1 / "gallery.onnx").read_bytes()
    assert update(folder, gallery, remove=["Zoë"], rename={"李明": "Ben"}).names == ("Ada", "Ben")


def test_another_file_is_not_deleted_as_an_empty_gallery(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(SettingError, match="not a gallery"):
        update(tmp_path / "people", tmp_path / "notes")


def test_someone_without_a_usable_face_is_left_out_with_the_reasons(folder, gallery):
    for file in (folder / "Ada").glob("*.jpg"):
        Image.new("L", (99, 99)).save(file)
    (folder / "Ada" / "2.jpg").write_bytes(b"")
    report = update(folder, gallery)
    assert report.names == ("Ben",)
    assert list(report.skipped.values()) == ["no face", "no face", "the file is empty"]
    assert not (folder / "Ada" / CACHE).exists()
