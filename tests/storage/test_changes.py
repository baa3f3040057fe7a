"""Naming, deleting and forgetting take all that they should, and nothing else."""

import time
from contextlib import closing
from datetime import datetime

import pytest
from PIL import Image

from edgeface.app import forgetting
from edgeface.storage import FaceData, Sighting, StorageError, Store, Visit
from edgeface.watch.reloading import GalleryFile


@pytest.mark.parametrize(("gone", "stays"), [("Mum 👵", "Mum"), ("Anne-Marie", "Anne Marie"), ("🐈", None)])
def test_forgetting_takes_exactly_that_name(bench, gone, stays):
    store = bench.start()
    bench.visit(gone)
    other = bench.visit(stays)
    store.forget(gone)
    assert (store.history.find(), bench.files()) == ([other], [other.snapshot])


def test_deleting_a_visit_spares_the_clip_of_someone_who_is_still_there(bench, traces):
    store = bench.start()
    first, second = bench.begin("Ádalind"), bench.begin("Ben")
    clip = bench.clip(first, second)
    store.delete_visits([bench.end(first).id])
    assert store.is_recording(bench.end(second))
    clip.finish()
    (visit,) = store.history.find()
    assert store.path(visit.clip).read_bytes() == b"film"
    assert "Ádalind" not in visit.clip
    store.delete_visits([second.id])
    assert bench.files() == []


def test_a_deleted_visit_leaves_no_row_in_the_log_and_no_learned_picture(bench, traces):
    store = bench.start()
    visit = bench.visit(camera="by-the-shed")
    store.name_visits([visit.id], "Ada", {visit.id: b"face"})
    bench.build_gallery()
    store.delete_visits([visit.id])
    assert traces("by-the-shed", bench.folder) == []
    assert (store.people.names(), store.gallery_job().remove) == (set(), ["Ada"])


def test_a_visit_that_is_deleted_in_progress_does_not_come_back(bench):
    store = bench.start()
    visit = bench.begin()
    store.delete_visits([visit.id])
    bench.clip(visit).finish()
    assert (bench.end(visit, jpeg=b"better"), bench.files()) == (None, [])


def test_a_correction_reaches_a_visit_in_progress_and_holds(bench):
    store = bench.start()
    visit = bench.begin("Cleo")
    clip = bench.clip(visit)
    store.name_visits([visit.id], "Dana")
    assert "Dana" in store.history.get(visit.id).snapshot
    assert bench.end(visit, jpeg=b"better").name == "Dana"
    clip.finish()
    assert ["Dana" in file for file in bench.files()] == [True, True]


def test_a_correction_moves_the_learned_pictures_and_the_photographs(bench):
    store = bench.start()
    ids = [bench.visit().id for _ in range(3)]
    store.name_visits(ids, "Cleo", dict.fromkeys(ids[:2], b"face"))
    assert [store.add_picture("Cleo", b"photograph") for _ in range(2)] == [True, False]
    assert len(store.history.in_batch(store.history.get(ids[0]).batch)) == 3
    store.name_visits(ids, "Dana", pictures=[p for p in store.people.pictures("Cleo") if not p.visit])
    assert {name: len(album) for name, album in store.people.albums().items()} == {"Dana": 3}
    assert store.gallery_job().remove == ["Cleo"]


def test_undoing_a_mark_brings_back_the_name_and_the_learned_picture(bench):
    store = bench.start()
    visit = bench.visit()
    store.name_visits([visit.id], "Ada", {visit.id: b"face"})
    named, mark = store.history.get(visit.id), store.add_mark(visit.id)
    assert (bench.names(), store.people.names()) == ([], set())
    store = bench.start()
    store.remove_marks([mark.id])
    assert store.history.find() == [named]
    assert [picture.path.read_bytes() for picture in store.people.pictures("Ada")] == [b"face"]


def test_forgetting_reaches_open_clips_drafts_whole_frames_and_samples(bench, traces):
    store, frame, head = bench.start(), bench.jpeg((64, 48)), (8, 8, 24, 28)
    elsewhere = bench.begin("Cy", "garden", frame, head)
    movement = bench.begin(kind="motion", jpeg=frame)
    ada, ben = (
        bench.begin("Ádalind", jpeg=frame, crop=(40, 8, 56, 28)),
        bench.begin("Ben", jpeg=frame, crop=head),
    )
    bench.end(ada)
    for camera, seconds in (("camera", 2), ("camera", 99), ("garden", 2)):
        store.save_sample(camera, datetime.fromtimestamp(ada.start + seconds), seconds, b"sample")
    bens = bench.clip(ben)
    with bens.rewrite() as draft:
        draft.write_bytes(b"film")
        store.forget("Ádalind")
        assert list(bench.folder.glob("clips/*")) == []
    bens.finish()
    ben = bench.end(ben, face=FaceData(head), jpeg=frame)  # his best frame is still the one with her
    bench.build_gallery()
    assert traces("Ádalind", bench.folder) == []
    assert (ben.clip, Image.open(store.path(ben.snapshot)).size) == (None, (16, 20))
    assert store.history.get(movement.id).snapshot is None
    assert Image.open(store.path(bench.end(elsewhere).snapshot)).size == (64, 48)
    assert [path.name.split("_")[1] for path in sorted(bench.folder.glob("samples/*"))] == [
        "garden-sample2",
        "sample99",
    ]


def test_events_that_were_queued_before_a_change_follow_it(bench):
    store, earlier = bench.start(), time.monotonic()
    store.rename("Ada", "Eve")
    store.forget("Ben")
    bench.build_gallery()
    for number, name in enumerate(("Ada", "Ben")):
        visit = Visit(f"{number:016x}", "face", f"camera{number}", bench.clocks.wall, name=name, track=1)
        store.record(Sighting(visit, jpeg=b"picture", made=earlier))
    assert (bench.names(), len(bench.files())) == (["Eve"], 1)


def test_a_name_is_given_away_only_once_the_gallery_has_let_go_of_it(bench):
    store, jobs = bench.start(), []
    for old, new in ("AB", "BC", "DA"):
        store.rename(old, new, enrolled_elsewhere=True)
    while job := store.gallery_job():
        jobs.append(job.rename)
        store.gallery_built(job, {})
    assert jobs == [{"A": "C", "B": "C"}, {"D": "A"}]


def test_remarks_outlast_a_restart(bench):
    store = bench.start()
    store.add_picture("Ada", b"wall")
    (picture,) = store.people.pictures("Ada")
    store.gallery_built(store.gallery_job(), {picture.path: "Not used: no face"})
    assert bench.start().remarks[picture.key] == "Not used: no face"


@pytest.mark.parametrize("kind", ["linked album", "linked subfolder", "own album"])
@pytest.mark.parametrize("change", ["remove a picture", "add", "join", "be joined", "forget"])
def test_originals_and_other_files_are_never_deleted(bench, tmp_path, kind, change):
    store, album = bench.start(), bench.folder / "people" / "Ada"
    store.add_picture("Eve", b"eve")
    source = album if kind == "own album" else tmp_path / "Holidays"
    contents = {"1.jpg": b"1", "2026/2.jpg": b"2", "passport.pdf": b"%PDF", "3.nef": b"II*\0", ".notes": b"n"}
    for name, data in contents.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_bytes(data)
    if source != album:
        link = album if kind == "linked album" else album / "more"
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(source)

    act, expected = {
        "remove a picture": (lambda: store.remove_picture("Ada", store.people.pictures("Ada")[1]), [1, 1]),
        "add": (lambda: store.add_picture("Ada", b"new"), [3, 1]),
        "join": (lambda: store.rename("Ada", "Eve"), [0, 3]),
        "be joined": (lambda: store.rename("Eve", "Ada"), [3, 0]),
        "forget": (lambda: store.forget("Ada"), [0, 1]),
    }[change]
    act()
    assert [len(store.people.pictures(name)) for name in ("Ada", "Eve")] == expected
    assert all(p.path.read_bytes() for pictures in store.people.albums().values() for p in pictures)
    if source == album:
        assert {path.name for path in bench.folder.glob("people/*/*")} >= {"passport.pdf", "3.nef", ".notes"}
    else:
        for name in ("Ada", "Eve"):
            store.forget(name)
        assert {
            str(p.relative_to(source)): p.read_bytes() for p in source.rglob("*") if p.is_file()
        } == contents
        assert list(album.parent.iterdir()) == []


@pytest.mark.parametrize("link", ["Ada", "Ada/more"])
def test_an_album_on_an_absent_disk_does_not_bring_a_name_back(bench, tmp_path, link):
    store, disk, people = bench.start(), tmp_path / "usb", bench.folder / "people"
    store.add_picture("Ben", b"ben")
    (people / link).parent.mkdir(exist_ok=True)
    (people / link).symlink_to(disk)
    if link == "Ada":
        for refused in (lambda: store.add_picture("Ada", b"new"), lambda: store.rename("Ada", "Ben")):
            with pytest.raises(StorageError, match="Is its disk mounted"):
                refused()
    store.rename("Ada", "Eve")
    assert sorted(path.name for path in people.iterdir()) == ["Ben", "Eve"]
    store.forget("Eve")
    disk.mkdir()
    (disk / "1.jpg").write_bytes(b"1")
    assert ([path.name for path in people.iterdir()], store.problems()) == (["Ben"], {})


def test_a_folder_of_people_on_an_absent_disk_is_neither_written_nor_called_empty(tmp_path, monkeypatch):
    (disk := tmp_path / "usb").mkdir()
    (fstab := tmp_path / "fstab").write_text(f"/dev/sda1 {disk} ext4 nofail 0 0")
    monkeypatch.setattr("edgeface.storage.ownership.FSTAB", fstab)
    with closing(Store(tmp_path / "recordings", people=disk / "people")) as store:
        store.open()
        with pytest.raises(StorageError, match="not mounted"):
            store.add_picture("Ada", b"new")
        gallery = GalleryFile(tmp_path / "people.onnx", optional=True)
        assert "not mounted" in forgetting.traces("Ada", store.people, gallery, None, False)[0]
    assert list(disk.iterdir()) == []
