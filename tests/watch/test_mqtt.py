"""Against a real mosquitto on loopback."""

import getpass
import io
import json
import socket
import ssl
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client
from PIL import Image

from edgeface.errors import SettingError
from edgeface.images.frame import Frame
from edgeface.tracking.events import Event
from edgeface.tracking.portrait import Portrait
from edgeface.tracking.scene import Scene
from edgeface.watch.config import MqttConfig
from edgeface.watch.outputs import outbox
from edgeface.watch.outputs.base import OutputError
from edgeface.watch.outputs.mqtt import Mqtt, forget
from edgeface.watch.outputs.outbox import Message, Outbox


class Broker:
    def __init__(self, executable, folder, port, until):
        self.executable, self.folder, self.port, self.until = executable, folder, port, until
        self.process, self.clients = None, []

    def start(self, *lines):
        head = [f"user {getpass.getuser()}", "per_listener_settings true"]
        listener = [f"listener {self.port} 127.0.0.1", "allow_anonymous true"]
        (self.folder / "mosquitto.conf").write_text("\n".join([*head, *listener, *lines, ""]))
        self.process = subprocess.Popen(
            [self.executable, "-c", "mosquitto.conf"], cwd=self.folder, stderr=subprocess.DEVNULL
        )
        self.until(self._listening)

    def _listening(self):
        assert self.process.poll() is None, "mosquitto did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        for client in self.clients:
            client.disconnect()
            client.loop_stop()
        if self.process:
            self.process.terminate()
            self.process.wait()

    def subscribe(self):
        """A function from a topic to the payloads heard on it so far."""
        heard, subscribed = [], []
        client = Client(CallbackAPIVersion.VERSION2)
        client.on_message = lambda _client, _data, message: heard.append(message)
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.connect("127.0.0.1", self.port)
        client.subscribe("#")
        client.loop_start()
        self.clients.append(client)
        self.until(lambda: subscribed)
        return lambda topic=None: [m.payload if topic else m.topic for m in heard if topic in (None, m.topic)]

    def retained(self):
        heard = self.subscribe()
        self.clients[-1].publish("end", "of what was retained")
        self.until(lambda: heard("end"))
        return {topic: heard(topic)[0] for topic in heard() if topic != "end" and heard(topic)[0]}

    def config(self, **options):
        return MqttConfig(**{"host": "127.0.0.1", "port": self.port, "device_id": "door", **options})

    def connect(self, gallery=None, **options):
        return Mqtt(self.config(**options), gallery)


@pytest.fixture
def broker(program, tmp_path, free_port, until):
    broker = Broker(program("mosquitto"), tmp_path, free_port, until)
    yield broker
    broker.stop()


def test_a_visit_reaches_every_entity_that_discovery_announces(broker, make_event, finish, until):
    broker.start()
    heard = broker.subscribe()
    output = broker.connect(name="Front door")
    until(lambda: heard("edgeface/door/availability"))
    for event in (make_event(), make_event("identified", name="李/#+"), make_event("leave", 0, "李/#+")):
        output.publish(event)
    finish(output)
    until(lambda: heard("edgeface/door/availability") == [b"online", b"offline"])

    configs = {t.split("/")[3]: json.loads(heard(t)[0]) for t in heard() if t.startswith("homeassistant/")}
    assert len({config["unique_id"] for config in configs.values()}) == len(configs) == 17
    assert {config["device"]["name"] for config in configs.values()} == {"Front door"}
    assert heard(configs["presence"]["state_topic"]) == [b"OFF", b"ON", b"OFF"]
    assert heard(configs["count"]["state_topic"]) == [b"0", b"1", b"0"]
    assert heard(configs["last_person"]["state_topic"]) == ["李/#+".encode()]
    kinds = [json.loads(payload)["event_type"] for payload in heard(configs["event"]["state_topic"])]
    assert kinds == ["enter", "identified", "leave"]
    assert json.loads(heard(configs["event"]["state_topic"])[-1])["earlier"] == ["enter", "identified"]
    assert set(kinds) <= set(configs["event"]["event_types"])
    assert Image.open(io.BytesIO(heard(configs["snapshot"]["image_topic"])[0])).mode == "RGB"
    assert heard().index("edgeface/door/snapshot") < heard().index("edgeface/door/event")

    kept = {topic.removeprefix("edgeface/door/") for topic in broker.retained() if "config" not in topic}
    assert kept == {"availability", "source", "presence", "count", "last_person", "snapshot"}


def test_a_broker_that_starts_late_and_restarts(broker, make_event, finish, until, monkeypatch):
    monkeypatch.setattr(outbox, "HOLD", 0)

    def restart_with_a_listener_waiting():
        # The broker keeps messages for a session that it knows, so none slips by before the test is back.
        broker.start("persistence true", "persistence_location ./")
        heard = []
        client = Client(CallbackAPIVersion.VERSION2, "listener", clean_session=False)
        client.on_message = lambda _client, _data, message: heard.append(json.loads(message.payload)["event"])
        client.connect("127.0.0.1", broker.port)
        client.subscribe("edgeface/door/event", qos=1)
        client.loop_start()
        broker.clients.append(client)
        broker.subscribe()
        return heard

    restart_with_a_listener_waiting()
    broker.stop()
    output = broker.connect()
    for kind, count, presence in (("enter", 1, b"ON"), ("leave", 0, b"OFF")):
        until(lambda: output.problem)
        output.publish(make_event(kind, count))
        events = restart_with_a_listener_waiting()
        state = broker.subscribe()
        until(lambda: kind in events and state("edgeface/door/presence")[-1:] == [presence])  # noqa: B023
        until(lambda: state("edgeface/door/availability")[-1:] == [b"online"])  # noqa: B023
        broker.stop()
    finish(output)


def test_discovery_and_the_picture_are_repeated_when_home_assistant_restarts(
    broker, make_event, finish, until
):
    broker.start()
    heard = broker.subscribe()
    output = broker.connect()
    output.publish(make_event())
    until(lambda: heard("edgeface/door/event"))
    broker.clients[0].publish("homeassistant/status", "online")
    until(lambda: len(heard("edgeface/door/snapshot")) == len(heard("edgeface/door/visit_1")) == 2)
    until(lambda: len(heard("homeassistant/event/edgeface_door/event/config")) == 2)
    finish(output)


def test_two_cameras_share_a_broker_and_one_sends_no_pictures(broker, make_event, finish, until):
    broker.start()
    heard = broker.subscribe()
    door, garden = broker.connect(), broker.connect(device_id="garden", snapshots=False)
    for output in (door, garden):
        output.publish(make_event())
        finish(output)
    until(lambda: heard("edgeface/door/event") and heard("edgeface/garden/event"))
    assert [topic for topic in heard() if heard(topic)[0].startswith(b"\xff\xd8")] == [
        "edgeface/door/visit_1",
        "edgeface/door/snapshot",
    ]


def test_the_last_will(broker, watch, until):
    broker.start()
    heard = broker.subscribe()
    config = f'[mqtt]\nhost = "127.0.0.1"\nport = {broker.port}\ndevice_id = "door"'
    run = watch("/dev/v4l/by-id/edgeface-test-absent", config=config)
    until(lambda: heard("edgeface/door/event"))
    run.process.kill()
    until(lambda: heard("edgeface/door/availability") == [b"online", b"offline"])


def test_login_and_tls_with_a_home_made_authority(
    broker, program, tmp_path, make_event, finish, until, monkeypatch
):
    def as_strict_as_python_3_13(make=ssl.create_default_context, **options):
        context = make(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_strict_as_python_3_13)
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    subject = "-subj /CN=broker -addext subjectAltName=IP:127.0.0.1"
    for name, arguments in (
        ("openssl", f"{new} -keyout ca.key -out ca -subj /CN=home"),
        ("openssl", f"{new} -keyout key -out crt {subject} -CA ca -CAkey ca.key"),
        ("mosquitto_passwd", "-b -c users door pw"),
    ):
        subprocess.run([program(name), *arguments.split()], cwd=tmp_path, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    broker.start(f"listener {port} 127.0.0.1", "certfile crt", "keyfile key", "password_file users")
    heard = broker.subscribe()
    right = {"port": port, "tls": True, "ca_file": tmp_path / "ca", "username": "door", "password": "pw"}

    for wrong, problem in (
        ({"password": "no"}, "Not authorized"),
        ({"ca_file": None}, "CERTIFICATE_VERIFY"),
        ({"host": "localhost"}, "Hostname mismatch"),
    ):
        output = broker.connect(**right | wrong)
        until(lambda: problem in (output.problem or ""))  # noqa: B023
        finish(output)
    assert heard() == []
    with pytest.raises(SettingError, match=r"mqtt\.ca_file"):
        broker.connect(**right | {"ca_file": tmp_path / "missing"})

    output = broker.connect(**right)
    output.publish(make_event())
    until(lambda: heard("edgeface/door/event"))
    finish(output)


def test_events_wait_for_home_assistant_and_each_follows_its_own_picture(
    broker, make_event, finish, until, monkeypatch
):
    monkeypatch.setattr(outbox, "HOLD", 600)
    monkeypatch.setattr(outbox, "SPACING", 0)
    output = broker.connect()
    until(lambda: output.problem)
    for track in (1, 2):
        portrait = Portrait(Frame.of(Image.new("RGB", (16 * track, 16)), 0))
        output.publish(replace(make_event(track=track), portrait=portrait))
    broker.start()
    heard = broker.subscribe()
    until(lambda: heard("edgeface/door/availability"))
    assert not heard("edgeface/door/event")
    broker.clients[0].publish("homeassistant/status", "online")
    until(lambda: len(heard("edgeface/door/event")) == 2)
    finish(output)
    order = [topic.removeprefix("edgeface/door/") for topic in heard()]
    assert order[order.index("visit_1") :][:6] == [
        "visit_1",
        "snapshot",
        "event",
        "visit_2",
        "snapshot",
        "event",
    ]
    assert [Image.open(io.BytesIO(jpeg)).width for jpeg in heard("edgeface/door/snapshot")] == [16, 32]
    assert (
        json.loads(heard("edgeface/door/event")[1])["image"] == "/api/image_proxy/image.edgeface_door_visit_2"
    )


def message(visit, picture=b"jpeg"):
    return Message({"event": "enter", "id": visit}, picture)


def test_a_snapshot_stands_for_a_second_before_another_visit_s():
    box = Outbox()
    for visit in "aab":
        box.add(message(visit))
    assert [box.take(now) for now in (0, 0, 0.9, 1)] == [message("a"), message("a"), None, message("b")]


@pytest.mark.parametrize(("said_farewell", "held_for"), [(False, 17), (True, 300)])
def test_events_wait_longer_for_a_home_assistant_that_has_left_and_go_once(said_farewell, held_for):
    box = Outbox()
    box.add(message("a"))
    box.heard_from_home_assistant(not said_farewell)
    box.outage_ended(0)
    assert (box.take(held_for - 1), box.take(held_for)) == (None, message("a"))
    box.heard_from_home_assistant(True)
    assert box.take(held_for + 5) is None


def test_waiting_events_outlast_a_restart_unless_their_person_is_forgotten(
    broker, store, make_event, finish, until, monkeypatch
):
    monkeypatch.setattr(outbox, "HOLD", 0)
    first = Mqtt(broker.config(), None, store, "door")
    for track, name in enumerate(("Ada", "Ben", None), 1):
        first.publish(make_event("identified", name=name, track=track))
    finish(first)
    store.forget("Ada")
    store.rename("Ben", "Benedict")
    broker.start()
    heard = broker.subscribe()
    second = Mqtt(broker.config(), None, store, "door")
    until(lambda: len(heard("edgeface/door/event")) == 2)
    finish(second)
    assert [json.loads(event)["name"] for event in heard("edgeface/door/event")] == ["Benedict", None]
    assert heard("edgeface/door/snapshot")[0].startswith(b"\xff\xd8")
    assert store.history.unsent("door") == []


def test_a_long_backlog_keeps_the_newest_pictures_and_shows_no_other_s_for_the_rest():
    box = Outbox()
    for visit in "abc":
        box.add(message(visit, bytes(3_000_000)))
    assert [len(box.take(now).picture) for now in range(3)] == [0, 3_000_000, 3_000_000]


def test_a_dead_camera_and_a_live_view(broker, make_event, finish, until):
    broker.start()
    heard = broker.subscribe()
    output = broker.connect()
    until(
        lambda: output.observe(Scene(make_event().portrait.frame, (), False)) or heard("edgeface/door/camera")
    )
    assert Image.open(io.BytesIO(heard("edgeface/door/camera")[0])).size == (480, 270)
    for kind in ("source_lost", "source_restored"):
        output.publish(Event(kind, 0))
    finish(output)
    until(lambda: heard("edgeface/door/source") == [b"online", b"offline", b"online"])
    presence, problem = (
        json.loads(heard(f"homeassistant/binary_sensor/edgeface_door/{key}/config")[0])
        for key in ("presence", "problem")
    )
    assert {"topic": "edgeface/door/source"} in presence["availability"]
    assert (problem["state_topic"], problem["payload_on"]) == ("edgeface/door/source", "offline")


@pytest.mark.parametrize("when", ["running", "at the next start", "by command"])
def test_forgetting_leaves_the_name_in_no_retained_message(broker, make_event, finish, until, when):
    def mentions(name):
        return sum(name.encode() in payload for payload in broker.retained().values())

    broker.start()
    heard = broker.subscribe()
    gallery = SimpleNamespace(names=("Ada/#+", "Ben"))
    door, garden = (
        broker.connect(gallery, device_id=camera, household="home") for camera in ("door", "garden")
    )
    for output, name in ((door, "Ben"), (garden, "Ada/#+")):
        output.publish(make_event("identified", name=name))
    until(lambda: heard("edgeface/door/event") and heard("edgeface/garden/event"))
    finish(door)
    sightings = [json.loads(text) for topic, text in broker.retained().items() if "/home/people/" in topic]
    assert {(s["name"], s["where"]) for s in sightings} == {
        ("Ben", "edgeface door"),
        ("Ada/#+", "edgeface garden"),
    }
    assert mentions("Ada") == 3

    if when != "running":
        finish(garden)
    gallery.names = ("Ben",)
    if when == "by command":
        forget(broker.config(device_id="garden", household="home"), "Ada/#+")
    elif when == "at the next start":
        garden = broker.connect(gallery, device_id="garden", household="home")
    until(lambda: not mentions("Ada") and heard("edgeface/garden/snapshot")[-1] == b"")
    assert mentions("Ben") == 3
    assert "edgeface/garden/snapshot" not in broker.retained()
    finish(garden)


def test_forgetting_says_when_the_broker_is_away(broker):
    with pytest.raises(OutputError, match=r"cannot reach 127\.0\.0\.1"):
        forget(broker.config(), "Ada")
