"""The topics of a camera and its household, and the messages with which Home Assistant discovers them."""

import hashlib
import json
import re
import socket
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from edgeface.tracking.settings import EVENT_KINDS
from edgeface.watch.config import MqttConfig

# A phone fetches a notification's picture a moment after the event. By then the one snapshot may show
# someone else, so each of the latest visits has an entity of its own.
PICTURE_SLOTS = 8


class Topics:
    def __init__(self, config: MqttConfig) -> None:
        self._config = config
        self._device = config.device_id or re.sub(r"[^A-Za-z0-9_-]", "_", socket.gethostname())
        self._household = config.household or self._device
        self.camera_name = config.name or f"edgeface {self._device}"
        self.status = f"{config.discovery_prefix}/status"

    def of(self, key: str) -> str:
        return f"{self._config.prefix}/{self._device}/{key}"

    def of_person(self, name: str) -> tuple[str, str]:
        """Their discovery topic and their state's. A digest keeps the name itself out of both."""
        return self._of_key(_digest(name))

    @property
    def of_everyone(self) -> tuple[str, str]:
        """Filters that match `of_person` for any name."""
        return self._of_key("+")

    def of_pictures(self, slots_in_use: int = 0) -> list[str]:
        """The other slots' topics, and the snapshot's if no slot is in use."""
        slots = [self.of(f"visit_{slot + 1}") for slot in range(slots_in_use, PICTURE_SLOTS)]
        return slots if slots_in_use else [*slots, self.of("snapshot")]

    def image(self, slot: int) -> str:
        """Where Home Assistant serves a slot's picture."""
        return f"/api/image_proxy/image.{self._slot_id(slot)}"

    def discovery(self) -> dict[str, str]:
        """The camera's entities: payloads by topic, all to be retained. An empty one removes its entity."""
        running = {"availability_topic": self.of("availability")}
        seeing = {
            "availability": [{"topic": self.of("availability")}, {"topic": self.of("source")}],
            "availability_mode": "all",
        }
        jpeg = {"content_type": "image/jpeg"}
        problem = {"state_topic": self.of("source"), "payload_on": "offline", "payload_off": "online"}
        entities: dict[str, tuple[str, str, dict[str, Any]]] = {
            "presence": ("binary_sensor", "Presence", {"device_class": "occupancy", **seeing}),
            "count": (
                "sensor",
                "Count",
                {"state_class": "measurement", "icon": "mdi:account-multiple", **seeing},
            ),
            "last_person": ("sensor", "Last person", {"icon": "mdi:account", **seeing}),
            "snapshot": ("image", "Snapshot", jpeg | seeing),
            "camera": ("camera", "Camera", seeing),
            # These two tell of a dead camera, so they outlast it.
            "event": ("event", "Event", {"event_types": EVENT_KINDS, **running}),
            "problem": ("binary_sensor", "Problem", {"device_class": "problem", **problem, **running}),
        }
        for key in ("model", "gallery"):  # the digests of the files in use
            details = {"entity_category": "diagnostic", "icon": "mdi:fingerprint", **running}
            entities[key] = ("sensor", key.capitalize(), details)
        for slot in range(1, PICTURE_SLOTS + 1):
            # Home Assistant before 2025.10 knows the second key.
            entity = {"default_entity_id": f"image.{self._slot_id(slot)}", "object_id": self._slot_id(slot)}
            details = {"entity_category": "diagnostic", **entity, **jpeg}
            entities[f"visit_{slot}"] = ("image", f"Visit picture {slot}", details)
        messages = {}
        for key, (component, name, details) in entities.items():
            picture_key = {"image": "image_topic", "camera": "topic"}.get(component)
            payload = {
                "name": name,
                "unique_id": f"edgeface_{self._device}_{key}",
                picture_key or "state_topic": self.of(key),
                "device": self._describe(self._device),
                **details,
            }
            topic = f"{self._config.discovery_prefix}/{component}/edgeface_{self._device}/{key}/config"
            messages[topic] = json.dumps(payload) if self._config.snapshots or not picture_key else ""
        return messages

    def person_discovery(self, name: str) -> str:
        """A sensor of when they were last seen, and where. That stays true while a camera is down."""
        _, state = self.of_person(name)
        payload = {
            "name": name,
            "unique_id": f"edgeface_{self._household}_person_{_digest(name)}",
            "state_topic": state,
            "value_template": "{{ value_json.time }}",
            "json_attributes_topic": state,
            "device_class": "timestamp",
            "icon": "mdi:account-clock",
            "device": self._describe(self._household),
        }
        return json.dumps(payload)

    def _of_key(self, key: str) -> tuple[str, str]:
        config, household = self._config, self._household
        discovery = f"{config.discovery_prefix}/sensor/edgeface_{household}_people/{key}/config"
        return discovery, f"{config.prefix}/{household}/people/{key}"

    def _slot_id(self, slot: int) -> str:
        return re.sub(r"[^a-z0-9]+", "_", f"edgeface_{self._device}_visit_{slot}".lower())

    def _describe(self, device: str) -> dict[str, Any]:
        name = self.camera_name if device == self._device else f"edgeface {device}"
        return {
            "identifiers": [f"edgeface_{device}"],
            "name": name,
            "model": "edgeface",
            "sw_version": _version(),
        }


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:16]


def _version() -> str:
    try:
        return version("edgeface")
    except PackageNotFoundError:
        return "unknown"
