"""Naming and correcting through the page's requests, and what is offered with each."""

import io
import json

import pytest
from PIL import Image, ImageOps


def albums(folder):
    return {album.name: len(list(album.glob("*.jpg"))) for album in folder.glob("people/*/")}


def upload(home, picture, name, **query):
    return home.ask("POST", "/api/person/picture", picture, name=name, **query)


def test_a_correction_takes_all_that_came_with_the_mistake_and_holds(start, folder):
    home = start()
    first, man, second = (home.visit(scene) for scene in ("woman", "man", "woman"))
    (group,) = home.ok("GET", "/api/people")["strangers"]
    assert (group["visit"]["id"], group["visits"]) == (second.id, 2)
    assert home.offers(second) == {first.id: True}
    home.name(second, "Cleo", [first.id])
    home.knows("Cleo")
    recognised = home.visit("woman")
    assert recognised.name == "Cleo"

    assert home.offers(first) == {second.id: True, recognised.id: True}
    assert home.name(first, "Dana", [second.id, recognised.id, man.id]).body["visits"] == 3
    assert albums(folder) == {"Dana": 3}
    home.knows("Dana")
    assert [home.visit("woman").name, home.history.get(man.id).name] == ["Dana", None]


def test_correcting_a_wrong_tick_leaves_the_right_visits_unticked(start, folder):
    home = start()
    woman, man = home.visit("woman"), home.visit("man")
    home.name(woman, "Cleo", [man.id])
    assert home.offers(man) == {woman.id: False}
    assert home.ok("POST", f"/api/visits/{man.id}/name", {"also": []})["name"] is None
    assert (albums(folder), [visit.name for visit in home.history.find()]) == ({"Cleo": 1}, [None, "Cleo"])


def test_a_photograph_that_caused_the_mistake_is_offered_and_moves(start, photograph, folder):
    home = start()
    upload(home, photograph("woman"), "Ben")
    home.knows("Ben")
    visit = home.visit("woman")
    (picture,) = home.ok("GET", "/api/person", name="Ben")["pictures"]
    assert home.offers(visit) == {picture["file"]: False}
    home.name(visit, "Ada", [picture["file"]])
    assert albums(folder) == {"Ada": 2}


def test_a_name_is_neither_joined_nor_recreated_by_accident(start):
    home = start()
    man, woman = home.visit("man"), home.visit("woman")
    home.name(man, "Ben")
    found = home.ok("GET", "/api/name", name=" ben")
    assert (found["name"], found["taken"], found["free"]) == ("Ben", True, "Ben 2")
    assert home.name(woman, "ben", expect="new").body["stale"]
    assert home.name(woman, "ben", expect="existing").body["question"]["key"] == "sure"
    home.ok("POST", "/api/person/rename", name="Ben", to="Benjamin")
    assert home.name(woman, "Ben", expect="existing").body["stale"]
    assert home.ask("DELETE", "/api/person", name="Benjamin", visits=0).body["stale"]
    assert [visit.name for visit in home.history.find()] == [None, "Benjamin"]
    assert home.ask("GET", "/api/name", name="\u200b").status == 422


def test_naming_a_visit_in_progress_reaches_live_state_and_files(start, folder, until):
    home = start(storage__clips=True)
    home.show("woman")
    visit = until(lambda: next((visit for visit in home.history.find() if visit.snapshot), None))

    def live_names():
        details = home.ask("GET", "/api/cameras/camera/live").headers["Edgeface-Live"]
        return [face["name"] for face in json.loads(details)["faces"]] if details else None

    for name in ("Cleo", "Dana"):
        assert home.name(visit, name).status == 200
        until(lambda name=name: live_names() == [name])
        state = until(lambda: (state := home.ok("GET", "/state"))["faces"] and state)
        assert [state["faces"][0]["name"], state["visits"][0]["name"]] == [name, name]
    home.stop()
    files = [path for kind in ("snapshots", "clips") for path in (folder / kind).rglob("*.*")]
    assert sorted((path.suffix, "Dana" in path.name) for path in files) == [(".jpg", True), (".mp4", True)]


@pytest.mark.parametrize("then", ["name", "forget"])
def test_earlier_visits_as_a_stranger_are_offered(start, photograph, then):
    home = start()
    woman, man = home.visit("woman"), home.visit("man")
    assert [upload(home, photograph("woman"), "Ada").body["added"] for _ in range(2)] == [True, False]
    offers = home.ok("GET", "/api/person/visits", name="Ada")["offers"]
    assert [(offer["id"], offer["sure"]) for offer in offers] == [(woman.id, True)]
    if then == "name":
        home.ok("POST", "/api/person/visits", {"also": [woman.id]}, name="Ada")
        assert home.history.get(woman.id).name == "Ada"
    else:
        home.ok("DELETE", "/api/person", {"also": [woman.id]}, name="Ada", visits=0)
        assert home.history.find() == [man]


def test_a_photograph_replaces_someone_enrolled_elsewhere_only_if_the_user_agrees(start, photograph, folder):
    home = start()
    upload(home, photograph("woman"), "Ada")
    home.knows("Ada")
    home.stop()
    (folder / "people").rename(folder.with_name("elsewhere"))
    home = start()
    assert upload(home, photograph("man"), "Ada").body["question"]["key"] == "replace"
    assert albums(folder) == {}
    assert upload(home, photograph("man"), "Ada", replace=1).body["added"]


@pytest.mark.parametrize(("kind", "degrees"), [("JPEG", 90), ("JPEG", 270), ("HEIF", 0)])
def test_photographs_as_phones_save_them_are_kept_upright(start, scenes, detector, folder, kind, degrees):
    pytest.importorskip("pillow_heif").register_heif_opener()
    ImageOps.scale(scenes["woman"], 2).rotate(degrees, expand=True).save(file := io.BytesIO(), kind)
    assert upload(start(), file.getvalue(), "Ada").body["added"]
    kept = Image.open(next(folder.glob("people/Ada/*.jpg")))
    (face,) = detector.detect(kept)
    assert face.score > 0.9
    assert face.box[0] < kept.width / 2 < face.box[0] + face.box[2]
