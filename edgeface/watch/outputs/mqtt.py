"""Events, presence, people and pictures over MQTT."""

import json
import logging
import math
import os
import queue
import ssl
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from edgeface.errors import SettingError
from edgeface.images.frame import Frame
from edgeface.images.resizing import thumbnail
from edgeface.storage import StorageError, Store
from edgeface.tracking.events import Event
from edgeface.tracking.portrait import encode_jpeg
from edgeface.tracking.scene import Scene
from edgeface.watch.config import MqttConfig
from edgeface.watch.outputs.base import ENDS, Output, OutputError
from edgeface.watch.outputs.homeassistant import PICTURE_SLOTS, Topics
from edgeface.watch.outputs.outbox import BACKLOG, Message, Outbox
from edgeface.watch.reloading import GalleryFile
from edgeface.watch.status import Status

log = logging.getLogger(__name__)

KEEPALIVE = 30
STORED_PICTURES = 100  # of the events that are kept over a restart
STRANGER = "stranger"
VIEW_EVERY, IDLE_VIEW_EVERY = 2.0, 30.0  # seconds between the camera entity's pictures
LONGEST_VIEW = 960  # pixels
FAREWELL = 2.5  # seconds at the end for which events still go out one picture at a time


@dataclass(slots=True)
class _Picture:
    slot: int
    name: str | None
    jpeg: bytes


class Mqtt(Output):
    """Events are sent at QoS 1, and wait for the broker. State is sent at QoS 0 and whole on each connection,
    so that no stale copy from paho's queue can overtake it. The snapshot is the one picture that is retained.
    """

    name = "mqtt"
    capacity = 128
    wants_portraits = True
    idle_every = 0.25

    def __init__(
        self,
        config: MqttConfig,
        gallery: GalleryFile | None = None,
        store: Store | None = None,
        camera: str = "",
        status: Status | None = None,
    ) -> None:
        self._config, self._gallery, self._store, self._camera = config, gallery, store, camera
        self._status = status
        self._earlier: dict[str, list[str]] = {}  # the kinds of event that each visit in progress has had
        topics = self._topics = Topics(config)
        self._state = {topics.of("presence"): "OFF", topics.of("count"): "0", topics.of("source"): "online"}
        self._sightings: dict[str, str] = {}  # by name, until sent: another camera may have a later one
        self._people: set[str] = set(gallery.names if gallery else ())
        self._pictures: dict[str, _Picture] = {}  # by visit, the latest last
        self._outbox = Outbox()
        self._stored: set[int] = set()  # the numbers of the messages that the store keeps
        with suppress(StorageError):
            for number, record, picture in store.history.unsent(camera) if store else ():
                self._outbox.add(Message(record, picture, number))
                self._stored.add(number)
        self._leftovers: queue.SimpleQueue[tuple[str, bytes]] = queue.SimpleQueue()  # retained by the broker
        self._viewed = -math.inf
        self._announced, self._was_away = False, bool(self._outbox)
        self._connected = threading.Event()
        client = self._client = _make_client(config)
        client.will_set(topics.of("availability"), "offline", qos=1, retain=True)
        client.max_queued_messages_set(BACKLOG + 1)
        client.reconnect_delay_set(1, 15)
        client.on_connect, client.on_connect_fail = self._on_connect, self._on_connect_fail
        client.on_disconnect, client.on_message = self._on_disconnect, self._on_message
        super().__init__()
        client.connect_async(config.host, _port(config), KEEPALIVE)
        client.loop_start()

    def observe(self, scene: Scene) -> None:
        every = VIEW_EVERY if scene.visits or scene.moving else IDLE_VIEW_EVERY
        if self._config.snapshots and self._online and scene.frame.clock >= self._viewed + every:
            self._viewed = scene.frame.clock
            self.submit(partial(self._send_view, scene.frame))

    def handle(self, event: Event) -> None:
        self._follow_the_gallery()
        record = {"event_type": event.kind, **self.as_dict(event), "camera_name": self._topics.camera_name}
        if self._gallery and record.get("name") and record["name"] not in self._people:
            record |= {"name": None, "match": None}  # forgotten while the event was in the queue
            record = {key: value for key, value in record.items() if key not in ("snapshot", "clip")}
        if event.id:
            record["earlier"] = self._earlier.pop(event.id, [])
            if event.kind not in ENDS:
                self._earlier[event.id] = [*record["earlier"], event.kind]
        name = record.get("name")
        state = {"presence": "ON" if event.count else "OFF", "count": str(event.count)}
        if event.kind in ("source_lost", "source_restored"):
            state["source"] = "offline" if event.kind == "source_lost" else "online"
        if event.kind == "identified" or name:
            state["last_person"] = name or STRANGER
        if name and self._gallery:
            sighting = {key: record.get(key) for key in ("name", "time", "camera", "id", "match", "url")}
            self._sightings[name] = json.dumps(sighting | {"where": self._topics.camera_name})
        self._set({self._topics.of(key): value for key, value in state.items()})
        picture = event.portrait.jpeg() if self._config.snapshots and event.portrait else None
        dropped = self._outbox.dropped
        self._outbox.add(Message(record, picture))
        self.dropped += self._outbox.dropped - dropped
        self._deliver(time.monotonic())

    def idle(self) -> None:
        if (status := self._status) and status.model:
            self._set(
                {self._topics.of("model"): status.model, self._topics.of("gallery"): status.gallery or "none"}
            )
        self._follow_the_gallery()
        while not self._leftovers.empty():
            self._tidy(*self._leftovers.get())
        self._deliver(time.monotonic())

    def release(self) -> None:
        try:
            # A short file can end before the first connection is made.
            if self._connected.wait(3.0 if self._outbox else 0.0):
                if not self._announced:
                    self._announce()
                # Events that are held for Home Assistant are better kept for the next run.
                if not (self._store and self._outbox.is_held(time.monotonic())):
                    self._send_the_rest()
                # A clean disconnection does not fire the will.
                self._client.publish(self._topics.of("availability"), "offline", 1, True).wait_for_publish(
                    1.5
                )
            self._keep_unsent()
            if self._outbox:
                kept = sum(message.number is not None for message in self._outbox)
                lost = len(self._outbox) - kept
                log.warning("mqtt: events left unsent: %d kept for the next start, %d lost", kept, lost)
        finally:
            self._client.disconnect()
            self._client.loop_stop()

    def _send_the_rest(self) -> None:
        self._outbox.stop_holding()
        deadline = time.monotonic() + FAREWELL
        while self._outbox and time.monotonic() < deadline:
            time.sleep(0.05)
            self._deliver(time.monotonic())
        self._deliver(math.inf)

    def _keep_unsent(self, add: bool = True) -> None:
        """Make the store's copy of the outbox agree with it. Those that go out in a moment need no copy."""
        if not self._store:
            return
        with suppress(StorageError, OSError):  # the recorder reports it
            if sent := self._stored - {message.number for message in self._outbox}:
                self._store.drop_unsent(sent)
                self._stored -= sent
            for message in self._outbox if add else ():
                if message.number is None:
                    picture = message.picture and (
                        message.picture if len(self._stored) < STORED_PICTURES else b""
                    )
                    message.number = self._store.add_unsent(self._camera, message.record, picture)
                    self._stored.add(message.number)

    @property
    def _online(self) -> bool:
        return self._announced and self._connected.is_set()

    def _set(self, state: dict[str, str]) -> None:
        changed = {topic: value for topic, value in state.items() if self._state.get(topic) != value}
        self._state |= state
        if self._online:
            self._retain(changed.items())

    def _retain(self, messages: Iterable[tuple[str, str]]) -> None:
        for topic, payload in messages:
            self._client.publish(topic, payload, retain=True)

    def _announce(self) -> None:
        self._follow_the_gallery()
        if self._was_away and self._config.discovery:
            self._outbox.outage_ended(time.monotonic())
        self._was_away = False
        if self._config.discovery:
            self._retain(self._topics.discovery().items())
        if not self._config.snapshots:
            self._retain([(self._topics.of("snapshot"), "")])
        self._introduce(self._people)
        self._retain([*self._state.items(), (self._topics.of("availability"), "online")])
        for picture in self._pictures.values():
            self._show(picture)
        self._announced, self._viewed = True, -math.inf
        self._deliver(time.monotonic())

    def _deliver(self, now: float) -> None:
        """Each event goes after its picture and the state, so that its automations find them."""
        while self._online and self._sightings:
            name, sighting = self._sightings.popitem()
            self._retain([(self._topics.of_person(name)[1], sighting)])
        while self._online and (message := self._outbox.take(now)):
            record = message.record
            if message.picture is not None:
                picture = self._place(record["id"], record.get("name"), message.picture)
                self._show(picture)
                if picture.jpeg and self._config.discovery:
                    record = record | {"image": self._topics.image(picture.slot)}
            self._client.publish(self._topics.of("event"), json.dumps(record), qos=1)
        self._keep_unsent(add=not self._online or self._outbox.is_held(now))

    def _place(self, visit: str, name: str | None, jpeg: bytes) -> _Picture:
        """A visit keeps its slot. A new one takes the slot that was used longest ago."""
        if visit in self._pictures or len(self._pictures) == PICTURE_SLOTS:
            slot = self._pictures.pop(visit if visit in self._pictures else next(iter(self._pictures))).slot
        else:
            slot = len(self._pictures) + 1
        self._pictures[visit] = _Picture(slot, name, jpeg)
        return self._pictures[visit]

    def _show(self, picture: _Picture) -> None:
        if self._config.discovery:
            self._client.publish(self._topics.of(f"visit_{picture.slot}"), picture.jpeg)
        if picture is next(reversed(self._pictures.values())):
            self._client.publish(self._topics.of("snapshot"), picture.jpeg, retain=True)

    def _send_view(self, frame: Frame) -> None:
        if not self._client.want_write():  # on a slow network, pictures would pile up before the events
            picture = thumbnail(frame, LONGEST_VIEW)
            self._client.publish(self._topics.of("camera"), encode_jpeg(picture, quality=70))

    def _introduce(self, names: Iterable[str]) -> None:
        if self._config.discovery:
            self._retain((self._topics.of_person(n)[0], self._topics.person_discovery(n)) for n in names)

    def _follow_the_gallery(self) -> None:
        if self._gallery is None or (names := set(self._gallery.names)) == self._people:
            return
        new, gone, self._people = names - self._people, self._people - names, names
        pictured = {visit: picture for visit, picture in self._pictures.items() if picture.name in gone}
        visits = self._outbox.visits_of(gone) | pictured.keys()
        self._outbox.forget(visits)
        self._sightings = {name: text for name, text in self._sightings.items() if name in names}
        if self._state.get(self._topics.of("last_person")) in gone:
            self._set({self._topics.of("last_person"): ""})
        for picture in map(self._pictures.get, visits):
            if picture:
                picture.name, picture.jpeg = None, b""
                if self._online:
                    self._show(picture)
        if self._online:  # otherwise `_tidy` does it, on the next connection
            self._retain((topic, "") for name in gone for topic in self._topics.of_person(name))
            self._introduce(new)
            if gone:
                self._blank_older_pictures()

    def _blank_older_pictures(self) -> None:
        """Home Assistant and the broker hold those of an earlier run, which may show anyone."""
        self._retain((topic, "") for topic in self._topics.of_pictures(len(self._pictures)))

    def _tidy(self, topic: str, payload: bytes) -> None:
        """Clear a message that the broker has kept of someone who is no longer enrolled."""
        if topic == self._topics.of("last_person"):
            known = topic in self._state or payload.decode(errors="replace") in {*self._people, STRANGER}
        else:
            known = any(topic in self._topics.of_person(name) for name in self._people)
        if not known:
            self._retain([(topic, "")])
            self._blank_older_pictures()

    def _greet(self, online: bool) -> None:
        self._outbox.heard_from_home_assistant(online)
        if online:
            self._announce()

    # paho calls the rest from its network thread.

    def _on_connect(self, client: Client, _data: Any, _flags: Any, reason: ReasonCode, _more: Any) -> None:
        if reason.is_failure:
            self.failed(f"{self._config.host} refused the connection: {reason}")
            return
        self.succeeded()
        self._announced = False
        self._connected.set()
        self.submit(self._announce)
        if self._config.discovery:
            client.subscribe(self._topics.status)
        if self._gallery:
            client.subscribe(
                [(topic, 0) for topic in (*self._topics.of_everyone, self._topics.of("last_person"))]
            )

    def _on_connect_fail(self, client: Client, _data: Any) -> None:
        error = sys.exception()  # paho calls this while it handles the error, and passes none
        self._was_away = True
        self.failed(f"cannot connect to {client.host}:{client.port} ({error}); trying again")

    def _on_disconnect(
        self, _client: Client, _data: Any, _flags: Any, reason: ReasonCode, _more: Any
    ) -> None:
        self._connected.clear()
        self._was_away = True
        if reason.is_failure and self.problem is None:
            self.failed(f"lost the connection to {self._config.host}; trying again")

    def _on_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        if message.topic == self._topics.status:
            if not message.retain:
                self.submit(partial(self._greet, message.payload == b"online"))
        elif message.retain:
            self._leftovers.put((message.topic, bytes(message.payload)))


def forget(config: MqttConfig, name: str, timeout: float = 10.0) -> None:
    """Remove a person's sensor, their retained messages and the pictures, with or without `watch`."""
    topics, client = Topics(config), _make_client(config)
    last_person = topics.of("last_person")
    answers: queue.Queue[ReasonCode] = queue.Queue()
    retained: list[bytes] = []
    client.on_connect = lambda _client, _data, _flags, reason, _more: answers.put(reason)
    client.on_message = lambda _client, _data, message: retained.append(bytes(message.payload))

    def clear(topic: str) -> None:
        info = client.publish(topic, "", qos=1, retain=True)
        info.wait_for_publish(timeout)
        if not info.is_published():
            raise queue.Empty

    try:
        client.connect(config.host, _port(config))
        client.loop_start()
        if (reason := answers.get(timeout=timeout)).is_failure:
            raise OutputError(f"mqtt: {config.host} refused the connection: {reason}")
        client.subscribe(last_person)  # what it retains arrives before the answers to what follows
        for topic in (*topics.of_person(name), *topics.of_pictures()):
            clear(topic)
        if name.encode(errors="replace") in retained:
            clear(last_person)
    except (OSError, RuntimeError, queue.Empty) as error:
        raise OutputError(f"mqtt: cannot reach {config.host} ({str(error) or 'no answer'})") from None
    finally:
        client.disconnect()
        client.loop_stop()


def _port(config: MqttConfig) -> int:
    return config.port or (8883 if config.tls else 1883)


def _make_client(config: MqttConfig) -> Client:
    # Two Pis may share a host name, and clients with one id would push each other off the broker.
    client = Client(CallbackAPIVersion.VERSION2, client_id=f"edgeface-{os.urandom(6).hex()}")
    if config.username is not None:
        client.username_pw_set(config.username, config.password)
    if config.tls:
        client.tls_set_context(_tls_context(config))
    return client


def _tls_context(config: MqttConfig) -> ssl.SSLContext:
    key = "ca_file"
    try:
        context = ssl.create_default_context(cafile=config.ca_file)
        if config.ca_file:
            # Python 3.13 insists on extensions that the usual openssl recipes leave out. The chain, the
            # dates and the host's name are checked all the same.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if config.cert_file:
            key = "cert_file or key_file"
            context.load_cert_chain(config.cert_file, config.key_file, password="")
    except OSError as error:
        raise SettingError(f"mqtt.{key}: {error.strerror or error}") from None
    return context
