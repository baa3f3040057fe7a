import base64
import shutil
import stat
import subprocess
import sys

import numpy as np
import onnx
import pytest
from PIL import Image

from edgeface import Detector
from edgeface.errors import DataError, SettingError
from edgeface.images.albums import CACHE
from edgeface.recognition.enrolment import fit_people, load_features
from edgeface.recognition.graph import gallery_model
from edgeface.recognition.household import is_outdated, update
from edgeface.recognition.methods import Method
from edgeface.recognition.reading import Reader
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


def test_people_of_the_last_release_stay_named_by_their_own_features(folder, detector, pilots, tmp_path):
    """That release wrote every gallery through `gallery_model`, with its people in the metadata."""
    method, gallery = Method(), tmp_path / "old.onnx"
    features = load_features(Method("combined"))
    albums = [(subfolder, sorted(subfolder.iterdir())) for subfolder in folder.iterdir()]
    people = Reader(features.sampler(detector), print, cache=False).read_people(albums)
    classifier, _ = fit_people(people, method, features)
    old = onnx.load_from_string(gallery_model(list(people), features.model, classifier, method))
    rows = np.column_stack([classifier.machines.weights, classifier.thresholds]).astype("<f4")
    old.metadata_props.add(key="edgeface.people", value=base64.b64encode(rows.tobytes()))
    onnx.save(old, gallery)
    assert is_outdated(gallery)

    shutil.rmtree(folder / "Ada")
    for _ in range(2):
        assert update(folder, gallery).names == ("Ben", "Ada")
        assert names(gallery, pilots) == ["Ada", "Ben", None]
    assert not is_outdated(gallery)
    assert rows[1, :8].tobytes() not in gallery.read_bytes()  # Ben's earlier SVM
    with_both = gallery.stat().st_size
    update(folder, gallery, remove=["Ada"])
    assert names(gallery, pilots) == [None, "Ben", None]
    assert gallery.stat().st_size < with_both - 0.9 * len(features.model)


def test_a_missing_or_damaged_gallery_is_not_outdated(tmp_path):
    (tmp_path / "junk.onnx").write_text("junk")
    assert not is_outdated(tmp_path / "junk.onnx")
    assert not is_outdated(tmp_path / "gone.onnx")


def test_updating_loads_only_the_libraries_that_it_needs(folder):
    code = (
        "import sys, pathlib; from edgeface.recognition.household import update;"
        "assert 'onnx' not in sys.modules;"
        "assert update(pathlib.Path(sys.argv[1]), pathlib.Path(sys.argv[1], 'people.onnx')).names;"
        "assert not {'sklearn', 'scipy', 'spox'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, folder], check=True)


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
