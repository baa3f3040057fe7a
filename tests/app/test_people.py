import io
import shutil
import socket
import subprocess
import time
from contextlib import closing
from datetime import datetime

import pytest
from click.testing import CliRunner
from paho.mqtt import subscribe
from PIL import Image

from edgeface import Detector
from edgeface.cli import main
from edgeface.gallery import Gallery
from edgeface.storage import Sighting, Visit, read_history
from edgeface.storage.changes import Journal, Rename
from edgeface.storage.names import make_stem

ADA = "Ádalind"  # not to be found in a picture's bytes by chance


def pictures(folder):
    return {person.name: len(list(person.glob("*.jpg"))) for person in folder.glob("people/*/")}


def test_one_tap_names_a_repeat_stranger_who_is_then_known_at_every_camera(start, two_cameras, folder):
    home = start(cameras=two_cameras)
    first, man, second = (home.visit(scene) for scene in ("woman", "man", "woman"))
    (group,) = home.ok("GET", "/api/people")["strangers"]
    assert (group["visit"]["id"], group["visits"]) == (second.id, 2)
    alike = [key for key, sure in home.offers(second).items() if sure]
    assert alike == [first.id]

    assert home.name(second, " Ada  L. ", alike).body == {"name": "Ada L.", "visits": 2, "notes": []}
    assert [visit.name for visit in home.history.find()] == ["Ada L.", None, "Ada L."]
    assert "Ada-L" in home.history.get(first.id).snapshot
    home.knows("Ada L.")
    known = home.visit("woman", "garden")
    assert (known.name, known.match > 0.5) == ("Ada L.", True)
    (person,) = home.ok("GET", "/api/people")["people"]
    assert person["seen"]["camera"] == "garden"
    assert home.ask("GET", person["picture"]).status == 200

    # A wrong name is questioned, and can be taken back.
    assert home.name(man, "ada l.").body["question"]["key"] == "sure"
    assert (home.history.get(man.id).name, pictures(folder)) == (None, {"Ada L.": 2})
    assert home.name(man, "ada l.", sure=1).status == 200
    assert pictures(folder) == {"Ada L.": 3}
    assert home.name(man, "Ben").status == 200
    assert pictures(folder) == {"Ada L.": 2, "Ben": 1}
    home.knows("Ada L.", "Ben")

    result = CliRunner().invoke(main, ["enroll", str(folder / "people"), "-o", str(folder.parent / "g.onnx")])
    assert result.exit_code == 0, result.output
    assert Gallery(folder.parent / "g.onnx").names == ("Ada L.", "Ben")


def test_photographs_renaming_and_removing(start, photograph, folder, traces, monkeypatch):
    home = start()
    home.ok("POST", "/api/person/picture", photograph("woman"), name=ADA)
    assert traces("taken at home", folder) == []
    monkeypatch.setattr("edgeface.app.photographs.free_memory", lambda: 100e6)
    huge = io.BytesIO()
    Image.new("1", (9500, 9000)).save(huge, "PNG")
    for body, reason in (
        (photograph("three"), "several faces"),
        (photograph("nobody"), "no face"),
        (photograph("man"), "does not look like"),
        (b"<svg onload=x>", "not a picture"),
        (b"", "empty"),
        (huge.getvalue(), "MB can be spared"),
    ):
        assert reason in home.ask("POST", "/api/person/picture", body, name=ADA).body["error"]
    home.knows(ADA)
    visit = home.visit("woman")

    odd = "<i>Robert'); DROP TABLE visits;-- #+"
    assert home.ok("POST", "/api/person/rename", name=ADA, to=odd) == {"name": odd}
    assert (home.app.gallery.names, home.history.get(visit.id).name) == ((odd,), odd)
    assert home.ask("GET", f"/visits/{visit.id}/snapshot.jpg").status == 200

    (picture,) = home.ok("GET", "/api/person", name=odd)["pictures"]
    home.ok("DELETE", "/api/person/picture", name=odd, file=picture["file"])
    assert (home.app.gallery.names, pictures(folder)) == ((), {})
    assert home.ok("GET", "/api/person", name=odd)["visits"] == 1


def test_the_face_is_cut_from_a_snapshot_of_the_whole_frame(start, folder, until):
    home = start(storage__whole_frame=True)
    home.show("three")
    visit = until(lambda: next((visit for visit in home.history.find() if visit.snapshot), None))
    assert home.name(visit, "Ada").body["notes"] == []
    home.stop()
    with closing(read_history(folder)) as history:
        assert history.get(visit.id).name == "Ada"  # though it was in progress
    assert Image.open(next(folder.glob("people/Ada/*.jpg"))).width < 240


def test_a_gallery_from_elsewhere_keeps_its_people(start, format_1, photograph, tmp_path, until):
    gallery = shutil.copy(format_1 / "gallery.onnx", tmp_path / "people.onnx")
    home = start(detection__gallery=gallery)
    home.ok("POST", "/api/person/picture", photograph("woman"), name="Ada")
    assert "Zoë" in until(lambda: home.ok("GET", "/api/people")["problem"])
    assert gallery.read_bytes() == (format_1 / "gallery.onnx").read_bytes()
    assert "still knows" in home.ok("DELETE", "/api/person", name="Zoë")["notes"][0]
    assert gallery.read_bytes() == (format_1 / "gallery.onnx").read_bytes()


def test_visits_of_the_first_release_are_grouped_by_their_pictures(start, folder, scenes, until):
    (folder / "snapshots").mkdir(parents=True)
    for number, scene in enumerate(("woman", "man", "woman")):
        scenes[scene].save(folder / "snapshots" / f"{make_stem(datetime.now(), f'visit{number}')}.jpg")
    home = start()
    (group,) = until(lambda: home.ok("GET", "/api/people")["strangers"])
    assert group["visits"] == 2


@pytest.fixture
def broker(program, tmp_path_factory, until):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    config = tmp_path_factory.mktemp("broker") / "mosquitto.conf"
    config.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")

    def listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program("mosquitto"), "-c", config], stderr=subprocess.DEVNULL) as process:
        until(listening)
        yield port
        process.terminate()


def retained(port):
    """All that the broker keeps, by topic."""
    kept = {}

    def collect(client, _data, message):
        if message.topic == "end":
            client.disconnect()
        elif message.retain:
            kept[message.topic] = message.payload
            client.publish("end")

    subscribe.callback(collect, "#", hostname="127.0.0.1", port=port)
    return kept


def mentions(port):
    forms = (ADA.encode(), rb"\u00c1dalind", b"dalind")
    return [
        topic
        for topic, payload in retained(port).items()
        if any(f in topic.encode() + payload for f in forms)
    ]


@pytest.mark.parametrize("how", ["page", "command"])
def test_forgetting_leaves_the_name_nowhere(start, broker, photograph, folder, traces, until, how, tmp_path):
    home = start(storage__clips=True, mqtt__host="127.0.0.1", mqtt__port=broker)
    home.ok("POST", "/api/person/picture", photograph("woman"), name=ADA)
    home.ok("POST", "/api/person/picture", photograph("man"), name="Ben")
    home.knows(ADA, "Ben")
    ben, ada = home.visit("man"), home.visit("woman")
    assert (ada.name, ben.name) == (ADA, "Ben")
    until(lambda: mentions(broker))
    assert {path.suffix for path in traces(ADA, folder)} >= {".jpg", ".mp4", ".onnx", ".sqlite-wal"}

    if how == "page":
        assert home.ok("DELETE", "/api/person", name=ADA) == {"notes": []}
    else:
        config = tmp_path / "door.toml"
        config.write_text(f"storage.folder = '{folder}'\nmqtt = {{ host = '127.0.0.1', port = {broker} }}")
        assert CliRunner().invoke(main, ["forget", ADA, "--config", str(config)], "n").exit_code == 1
        assert home.history.get(ada.id)
        result = CliRunner().invoke(main, ["forget", ADA.lower(), "--config", str(config)], "y")
        assert (result.exit_code, "visits 1, pictures 1" in result.output) == (0, True), result.output
    assert traces(ADA, folder) == []
    assert mentions(broker) == []
    assert home.history.find() == [ben]
    assert sorted(folder.glob("*/2*")) == [folder / ben.clip, folder / ben.snapshot]
    home.knows("Ben")
    assert home.visit("woman").name is None


def test_a_sideways_photograph_is_kept_upright_and_counts_once(start, scenes, folder):
    home = start()
    scenes["woman"].rotate(90, expand=True).save(sideways := io.BytesIO(), "JPEG")
    replies = [home.ok("POST", "/api/person/picture", sideways.getvalue(), name="Ada") for _ in range(2)]
    assert [reply["added"] for reply in replies] == [True, False]
    (kept,) = map(Image.open, folder.glob("people/Ada/*.jpg"))
    (face,) = Detector().detect(kept)
    assert face.box[2] < face.box[3]
    assert face.box[0] + face.box[2] / 2 == pytest.approx(kept.width / 2, rel=0.15)


def test_a_poor_picture_teaches_nothing(start, scenes, folder, monkeypatch):
    monkeypatch.setattr("edgeface.comparison.View.poor", True)
    home = start()
    scenes["woman"].save(jpeg := io.BytesIO(), "JPEG")
    assert "blurred" in home.ask("POST", "/api/person/picture", jpeg.getvalue(), name="Ada").body["error"]
    visit = Visit("0" * 16, "face", "camera", time.time(), time.time(), track=1)
    home.app.store.record(Sighting(visit, jpeg=jpeg.getvalue()))
    assert "blurred" in home.name(visit, "Ada").body["notes"][0]
    assert (home.history.get(visit.id).name, pictures(folder)) == ("Ada", {})


@pytest.mark.parametrize("state", ["empty", "cut", "from an earlier release"])
def test_a_damaged_or_outdated_gallery_is_built_again_while_watching_goes_on(
    start, format_1, folder, until, state
):
    shutil.copytree(format_1.with_name("history-1") / "recordings", folder)
    gallery = folder / "people.onnx"
    if state == "from an earlier release":
        shutil.copyfile(format_1 / "gallery.onnx", gallery)
        (folder / "people" / "Anne-Marie").rename(folder / "people" / "Zoë")
    else:
        gallery.write_bytes(gallery.read_bytes()[: 0 if state == "empty" else 100_000])
    home = start()
    until(
        lambda: home.app.gallery.current and home.app.gallery.current.features == home.app.household.features
    )
    assert home.visit("woman").name in ("Anne-Marie", "Zoë")
    expected = set() if state == "from an earlier release" else {"damage"}
    assert home.ok("GET", "/health")["problems"].keys() == expected
    gallery.write_bytes(b"junk")
    until(lambda: "gallery" in home.ok("GET", "/health")["problems"])


def test_a_rename_that_a_kill_cut_short_is_finished_and_forgetting_is_then_final(
    start, format_1, folder, traces
):
    shutil.copytree(format_1.with_name("history-1") / "recordings", folder)
    Journal(folder).add(Rename("Anne-Marie", "Eveline"))
    (folder / "people" / "Anne-Marie").rename(folder / "people" / "Eveline")
    result = CliRunner().invoke(main, ["forget", "Eveline", "--folder", str(folder), "--yes"])
    assert (result.exit_code, "visits 2, pictures 1" in result.output) == (0, True), result.output
    assert traces("Anne-Marie", folder) == traces("Eveline", folder) == []
    assert start().visit("woman").name is None


def test_an_upload_that_a_forget_overtakes_does_not_bring_the_person_back(
    start, photograph, folder, monkeypatch
):
    home = start()
    home.ok("POST", "/api/person/picture", photograph("woman"), name="Ada")
    faces = home.app.household.faces

    def read_while_she_is_forgotten(path, read=faces.in_photograph):
        assert CliRunner().invoke(main, ["forget", "Ada", "--folder", str(folder), "--yes"]).exit_code == 0
        return read(path)

    monkeypatch.setattr(faces, "in_photograph", read_while_she_is_forgotten)
    assert home.ask("POST", "/api/person/picture", photograph("man"), name="Ada").status == 409
    assert (home.app.household.names(), home.app.gallery.names) == ([], ())


def test_someone_who_was_enrolled_elsewhere_is_known_under_a_new_name(start, format_1, tmp_path):
    gallery = shutil.copy(format_1.with_name("history-1") / "recordings" / "people.onnx", tmp_path)
    home = start(detection__gallery=gallery)
    home.ok("POST", "/api/person/rename", name="Anne-Marie", to="Eve")
    assert (sorted(home.app.gallery.names), home.visit("woman").name) == (["Eve", "李明"], "Eve")
