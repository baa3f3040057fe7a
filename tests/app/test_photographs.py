"""What would not fit in memory is refused from its header."""

import io
import shutil
import struct
import time

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from edgeface.app import photographs
from edgeface.errors import ImageError
from edgeface.images import SAMPLE, heif, load_picture
from edgeface.recognition.samples import Sampler
from tests.recognition.test_external import save_network


def read(path, longest=1280):
    with photographs.reduced(path, longest) as picture:
        return picture


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_huge_progressive_jpeg_is_refused_though_it_would_be_decoded_small(tmp_path, free):
    free(200)
    Image.new("RGB", (16, 16)).save(buffer := io.BytesIO(), "JPEG", progressive=True)
    small, huge = (b"\xff\xc2\0\x11\x08" + struct.pack(">HH", *size) for size in ((16, 16), (9000, 12_000)))
    (tmp_path / "huge.jpg").write_bytes(buffer.getvalue().replace(small, huge))
    with pytest.raises(ImageError, match=r"at 12000x9000 it would take 3\d\d MB"):
        read(tmp_path / "huge.jpg")


@pytest.fixture
def free(monkeypatch):
    def set_free(megabytes):
        for module in ("app.photographs", "app.builder", "watch.service"):
            monkeypatch.setattr(f"edgeface.{module}.free_memory", lambda: 1e6 * megabytes)
        monkeypatch.setattr("edgeface.watch.budget.spare_heaps", lambda: None)  # it would slow later tests

    return set_free


def test_the_limit_is_the_memory_that_is_free(tmp_path, free):
    for name in ("a.jpg", "a.png", "a.webp"):
        Image.new("RGB", (2560, 1600)).save(tmp_path / name, method=0, compress_level=1)
    free(26)
    assert read(tmp_path / "a.jpg").width == 1280
    for name in ("a.png", "a.webp"):
        with pytest.raises(ImageError, match="10 MB can be spared; use a smaller copy"):
            read(tmp_path / name)
    free(100)
    assert read(tmp_path / "a.png").size == read(tmp_path / "a.webp").size == (1280, 800)


def save_heic(picture, path, orientation=1, **options):
    pillow_heif.register_heif_opener()
    exif = Image.Exif()
    exif[0x0112] = orientation
    picture.save(path, exif=exif.tobytes(), enc_params={"preset": "ultrafast"}, **options)


@pytest.mark.parametrize(("orientation", "tile"), [(6, 0), (1, 256), (3, 256), (6, 256), (8, 256), (2, 256)])
def test_a_heic_is_reduced_upright(tmp_path, orientation, tile):
    path = tmp_path / "a.heic"
    save_heic(load_picture(SAMPLE).resize((608, 448)), path, orientation, tile_size=tile, thumbnails=[100])
    if tile and orientation != 2:
        assert heif.load_by_tiles(path, heif.grid_of(path), 152)
    assert np.abs(np.asarray(read(path, 152), float) - load_picture(path).reduce(4)).mean() < 3


def test_a_cut_heic_is_refused(tmp_path):
    save_heic(load_picture(SAMPLE), path := tmp_path / "a.heic", tile_size=256)
    whole = path.read_bytes()
    for length in (20, 300, 900, len(whole) // 2):
        path.write_bytes(whole[:length])
        with pytest.raises(ImageError):
            read(path)
        with pytest.raises(ImageError):
            load_picture(path)


def test_an_album_is_enrolled_without_a_worker_where_memory_is_short(
    start, scenes, videos, folder, free, monkeypatch, until
):
    free(26)
    monkeypatch.delattr("edgeface.app.builder._start_worker")
    (album := folder / "people" / "Ada").mkdir(parents=True)
    large = scenes["woman"].resize((2880, 1620))
    large.save(album / "a.jpg")
    large.save(album / "b.png", compress_level=1)
    save_heic(large.reduce(2), album / "c.heic", tile_size=512)
    shutil.copy(videos / "head-turn.mp4", album / "d.mp4")
    home = start(storage__clips=True)
    home.knows("Ada")
    assert until(lambda: home.app.health()["problems"].get("pictures")).endswith("not used: 1")
    remarks = [picture["remark"] for picture in home.ok("GET", "/api/person", name="Ada")["pictures"]]
    assert [bool(remark) for remark in remarks] == [False, True, False, False]
    assert "at 2880x1620 it would take 24 MB of memory" in remarks[1]
    visit, health = home.visit("woman"), home.ok("GET", "/health")
    assert (visit.name, visit.clip, health["ok"]) == ("Ada", None, True)
    assert "frames of 480x270 need about 33 MB more" in health["problems"]["memory"]
    assert "no clips are recorded" in health["problems"]["memory"]


def test_a_long_album_does_not_keep_the_page_from_reading_photographs(
    start, scenes, folder, free, monkeypatch, until
):
    free(100)
    (album := folder / "people" / "Ada").mkdir(parents=True)
    scenes["woman"].resize((1920, 1080)).save(album / "0.jpg")
    for number in range(1, 500):
        (album / f"{number}.jpg").symlink_to(album / "0.jpg")
    read_so_far = []

    def read_slowly(_sampler, file):
        read_so_far.append(file)
        time.sleep(0.2)
        return "no face"

    monkeypatch.setattr(Sampler, "read", read_slowly)
    home = start()
    until(lambda: read_so_far)
    picture = home.app.store.people.pictures("Ada")[0]
    assert home.ok("GET", "/api/person/picture", name="Ada", file=picture.key).startswith(b"\xff\xd8")
    assert len(read_so_far) < 400
    home.stop()
    assert len(read_so_far) < 500


def test_an_album_that_is_linked_in_later_is_enrolled_at_the_next_start_only(
    start, scenes, photograph, folder, tmp_path, until
):
    (album := tmp_path / "Holidays").mkdir()
    scenes["man"].save(album / "1.jpg")
    home = start()
    home.ok("POST", "/api/person/picture", photograph("woman"), name="Ada")
    home.knows("Ada")
    home.stop()
    (folder / "people" / "Ben").symlink_to(album)
    home = start()
    home.knows("Ada", "Ben")
    until(lambda: home.app.store.gallery_job() is None)
    home.stop()
    built, home = (folder / "people.onnx").stat(), start()
    home.frames(30)
    assert (home.app.store.gallery_job(), (folder / "people.onnx").stat().st_ino) == (None, built.st_ino)


def test_a_missing_network_is_reported_at_the_start(start, format_1, folder, tmp_path, until):
    shutil.copytree(format_1.with_name("history-1") / "recordings", folder)
    home = start(detection__features=tmp_path / "typo.onnx")
    assert "typo.onnx" in until(lambda: home.app.health()["problems"].get("enrolment"))
    assert "Anne-Marie" in home.app.gallery.names


def test_a_stream_that_does_not_fit_is_watched_at_a_smaller_size(start, scenes, free, until):
    free(100)
    home = start()
    home.scenes = scenes | {"woman": scenes["woman"].resize((2560, 1440))}
    home.show("woman")
    until(home.here)
    health = home.ok("GET", "/state")
    assert (health["ok"], health["size"]) == (True, [854, 480])
    assert "frames of 2560x1440 need about 34 MB more memory" in health["problems"]["memory"]
    home.show("nobody")
    until(lambda: not home.app.health()["problems"])


def test_a_user_s_network_names_people_and_without_room_for_it_they_can_still_be_forgotten(
    start, photograph, folder, tmp_path, free, traces
):
    home = start(detection__features=save_network(tmp_path / "network.onnx"))
    for name, scene in (("Adalind", "woman"), ("Ben", "man")):
        home.ok("POST", "/api/person/picture", photograph(scene), name=name)
    home.knows("Adalind", "Ben")
    assert home.app.gallery.current.features != home.app.household.features
    assert home.visit("woman").name == "Adalind"

    free(100)
    home.ok("POST", "/api/person/rename", name="Ben", to="Bob")
    assert "and 100 MB is free" in home.ok("GET", "/health")["problems"]["enrolment"]
    assert home.ok("DELETE", "/api/person", name="Adalind") == {"notes": []}
    assert (home.app.gallery.names, traces("Adalind", folder)) == (("Bob",), [])
    assert (home.visit("woman").name, home.visit("man").name) == (None, "Bob")
