"""Real Home Assistant and mosquitto: tests/rigs/home-assistant pytest tests/rig_home_assistant"""

import base64
import getpass
import io
import json
import os
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.request
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

from edgeface.face import Face
from edgeface.images.frame import Frame
from edgeface.tracking.events import Event
from edgeface.tracking.portrait import Portrait
from edgeface.tracking.scene import Scene
from edgeface.watch.config import MqttConfig
from edgeface.watch.outputs.mqtt import Mqtt
from edgeface.watch.status import Status

HTTP, BROKER = 8123, 1883  # the rig's network is its own
BLUEPRINT = Path(__file__).parents[2] / "firmware_scripts" / "edgeface-blueprint.yaml"
# The second automation is the one that version 0.1.0 documented.
CONFIGURATION = """
http: {server_host: 127.0.0.1, server_port: 8123}
api:
automation:
  - use_blueprint:
      path: edgeface/visit.yaml
      input: {notify: notify.slow_phone, events: [enter, identified, motion]}
  - mode: queued
    triggers:
      - trigger: mqtt
        topic: edgeface/front_door/event
        value_template: "{{ value_json.event }}"
        payload: enter
    actions:
      - action: notify.mobile_app_your_phone
        data:
          message: "{{ trigger.payload_json.name or 'Someone' }} is at the front door"
          data:
            image: /api/image_proxy/image.front_door_snapshot
"""
DOOR = MqttConfig("127.0.0.1", device_id="front_door", name="Front door")
NAME = "Zoë {{ 6 * 7 }}/#"


def until(condition):
    deadline = time.monotonic() + 180
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.25)
    return result


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class House:
    def __init__(self, folder):
        self.folder, self.processes = folder, {}
        (folder / "configuration.yaml").write_text(CONFIGURATION)
        (folder / "blueprints/automation/edgeface").mkdir(parents=True)
        shutil.copy(BLUEPRINT, folder / "blueprints/automation/edgeface/visit.yaml")
        lines = [f"user {getpass.getuser()}", f"listener {BROKER} 127.0.0.1", "allow_anonymous true", ""]
        (folder / "mosquitto.conf").write_text("\n".join(lines))

    def start_broker(self):
        program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        self.processes["broker"] = subprocess.Popen([program, "-c", self.folder / "mosquitto.conf"])
        until(lambda: listening(BROKER))

    def start_home_assistant(self):
        (self.folder / "token").unlink(missing_ok=True)
        launch = [os.environ["HOME_ASSISTANT_PYTHON"], "-I", Path(__file__).with_name("launch.py")]
        process = self.processes["hass"] = subprocess.Popen([*launch, self.folder, str(HTTP), str(BROKER)])
        until(lambda: process.poll() is not None or (self.folder / "token").exists())
        assert process.poll() is None

    def stop(self, name):
        with self.processes.pop(name) as process:
            process.terminate()

    def get(self, path):
        headers = {"Authorization": f"Bearer {(self.folder / 'token').read_text()}"}
        try:
            with urllib.request.urlopen(
                urllib.request.Request(f"http://127.0.0.1:{HTTP}{path}", None, headers)
            ) as r:
                return r.read()
        except urllib.error.URLError:
            return None

    def state(self, entity):
        return json.loads(self.get(f"/api/states/{entity}") or "{}").get("state")

    def people(self):
        states = json.loads(self.get("/api/states"))
        return [state for state in states if state["attributes"].get("device_class") == "timestamp"]

    def notifications(self, phone, count):
        log = self.folder / f"{phone}.jsonl"
        until(lambda: log.exists() and log.read_text().count("\n") >= count)
        received = [json.loads(line) for line in log.read_text().splitlines()]
        log.unlink()
        return [{**one, "picture": visit_in(base64.b64decode(one["picture"]))} for one in received]


def frame_of(visit):
    return Frame.of(Image.new("RGB", (64, 64), (20 * visit,) * 3), 1000.0 * visit)


def visit_in(jpeg):
    return jpeg and round(Image.open(io.BytesIO(jpeg)).convert("L").getpixel((0, 0)) / 20)


def event(kind, visit, name=None):
    portrait = Portrait(frame_of(visit), Face((20, 20, 20, 20), 0.9, 0.0))
    details, url = {"name": name, "match": name and 0.8}, f"http://door.local:8080/visits/{visit}"
    return Event(kind, 1, visit, None, details, portrait, id=f"{visit:016x}", url=url)


@pytest.fixture(scope="module")
def house(tmp_path_factory):
    house = House(tmp_path_factory.mktemp("house"))
    try:
        house.start_broker()
        house.start_home_assistant()  # which adds the MQTT integration; automations find it on a restart
        house.stop("hass")
        house.start_home_assistant()
        house.gallery = SimpleNamespace(names=(NAME, "Ben"))
        house.door = Mqtt(DOOR, house.gallery, status=Status(model="0123456789ab"))
        until(lambda: house.state("binary_sensor.front_door_presence") == "off")
        until(lambda: house.state("image.edgeface_front_door_visit_8"))
        time.sleep(2)  # it subscribes to an entity's topics after it has made the entity
        yield house
        house.door.close()
        assert house.door.join(60)
    finally:
        for name in list(house.processes)[::-1]:
            house.stop(name)


def test_two_who_arrive_together_each_get_their_own_picture_and_address(house):
    for happening in (event("enter", 1), event("enter", 2), event("identified", 1, NAME)):
        house.door.publish(happening)
    assert [one["picture"] for one in house.notifications("mobile_app_your_phone", 2)] == [1, 2]
    first, second, named = house.notifications("slow_phone", 3)
    assert [one["picture"] for one in (first, second, named)] == [1, 2, 1]
    assert second["data"]["url"] == second["data"]["clickAction"] == "http://door.local:8080/visits/2"
    assert second["message"].startswith("Someone at Front door, ")
    assert named["message"].startswith(f"{NAME} at Front door, ")
    assert named["data"]["tag"] == first["data"]["tag"] != second["data"]["tag"]
    assert (first["data"]["priority"], first["data"]["ttl"]) == ("high", 0)
    assert [one["data"]["push"]["sound"] for one in (first, second, named)] == ["default", "default", "none"]


def test_a_movement_sounds_once_and_gains_its_best_picture(house):
    house.door.publish(event("motion", 9))
    house.door.publish(replace(event("motion_end", 10), id=event("motion", 9).id))
    start, end = house.notifications("slow_phone", 2)
    assert start["message"].startswith("Movement at Front door, ")
    assert (start["data"]["tag"], end["picture"]) == (end["data"]["tag"], 10)
    assert [one["data"]["push"]["interruption-level"] for one in (start, end)] == ["active", "passive"]


def test_the_digests_are_diagnostics(house):
    until(lambda: house.state("sensor.front_door_model") == "0123456789ab")
    assert house.state("sensor.front_door_gallery") == "none"


def test_the_camera_entity_shows_the_view(house):
    house.door.observe(Scene(frame_of(3), (), True))
    until(lambda: visit_in(house.get("/api/camera_proxy/camera.front_door_camera")) == 3)


def test_a_dead_camera_is_a_problem_and_no_empty_doorstep(house):
    house.door.publish(Event("source_lost", 0))
    until(lambda: house.state("binary_sensor.front_door_problem") == "on")
    for entity in (
        "binary_sensor.front_door_presence",
        "sensor.front_door_count",
        "camera.front_door_camera",
    ):
        until(lambda: house.state(entity) == "unavailable")  # noqa: B023
    house.door.publish(Event("source_restored", 0))
    until(lambda: house.state("binary_sensor.front_door_problem") == "off")
    until(lambda: house.state("binary_sensor.front_door_presence") == "off")


def test_events_that_waited_for_the_broker_arrive_once_with_their_own_pictures(house):
    house.stop("broker")
    until(lambda: house.door.problem)
    for visit in (4, 5, 6):
        house.door.publish(event("enter", visit))
    house.start_broker()
    for phone in ("slow_phone", "mobile_app_your_phone"):
        assert [one["picture"] for one in house.notifications(phone, 3)] == [4, 5, 6]


def test_the_picture_is_back_after_a_restart_even_of_both(house):
    house.door.publish(event("leave", 7))
    until(lambda: visit_in(house.get("/api/image_proxy/image.front_door_snapshot")) == 7)
    house.stop("hass")
    house.door.close()
    assert house.door.join(60)
    house.door = Mqtt(DOOR, house.gallery)
    house.start_home_assistant()
    until(lambda: visit_in(house.get("/api/image_proxy/image.front_door_snapshot")) == 7)


def test_each_person_has_a_sensor_until_they_are_forgotten(house):
    house.door.publish(event("identified", 8, NAME))
    until(lambda: house.state("sensor.front_door_last_person") == NAME)
    (seen,) = until(lambda: [state for state in house.people() if state["state"] != "unknown"])
    assert seen["attributes"].items() >= {"where": "Front door", "name": NAME, "match": 0.8}.items()
    assert len(house.people()) == 2
    house.gallery.names = ("Ben",)
    until(lambda: len(house.people()) == 1 and house.state("sensor.front_door_last_person") != NAME)
    until(lambda: not house.get("/api/image_proxy/image.front_door_snapshot"))
