"""The configuration of `edgeface watch`: a dataclass for each table of the TOML file."""

import ipaddress
import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from edgeface.common.settings import from_mapping, read_toml, require_range
from edgeface.errors import SettingError
from edgeface.tracking.settings import (
    EVENT_KINDS,
    ONLY_CAMERA,
    DetectionConfig,
    EventKind,
    EventsConfig,
    TriggerConfig,
)
from edgeface.watch.addresses import is_url, own_host, with_login

VERSION = 1
CAMERA_TABLES = ("source", "detection", "trigger", "events", "gpio")
IDENTIFIER = r"[A-Za-z0-9_-]{1,64}"


@dataclass(frozen=True)
class SourceConfig:
    input: str = field(default="picamera", repr=False)
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    size: tuple[int, int] | None = None
    aspect: str | float | None = None
    rotate: Literal[0, 90, 180, 270] = 0
    hflip: bool = False
    vflip: bool = False
    max_fps: float = 15.0
    timeout: float = 5.0
    folder_fps: float = 10.0
    usb_format: str | None = None
    exposure_compensation: float | None = None
    max_shutter_ms: float | None = None
    focus: Literal["auto"] | float | None = None
    tuning_file: Path | None = None

    def __post_init__(self) -> None:
        require_range(self, 0.1, 1000, "max_fps")
        require_range(self, 0.2, 300, "timeout")
        require_range(self, 0.001, 1000, "folder_fps")
        require_range(self, -8, 8, "exposure_compensation")
        require_range(self, 0.1, 1000, "max_shutter_ms")
        if self.focus != "auto":
            require_range(self, 0.05, 1000, "focus")
        if not self.input:
            raise SettingError("input is empty; leave it out for the Pi camera")
        if self.size and not all(32 <= side <= 8192 and side % 2 == 0 for side in self.size):
            raise SettingError(f"size must be two even numbers from 32 to 8192, not {list(self.size)}")
        if self.aspect is not None and not 0.2 <= (self.aspect_ratio or 0) <= 5:
            raise SettingError(f'aspect must be the width to the height, such as "16:9", not {self.aspect!r}')
        if is_url(self.input):
            try:
                with_login(self.input, self.username, self.password)
            except ValueError as error:
                raise SettingError(
                    f"input: {error}; take the login out of the address, and set username and password"
                ) from None

    @property
    def aspect_ratio(self) -> float | None:
        """`aspect` as a number."""
        if not isinstance(self.aspect, str):
            return self.aspect
        sides = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:[:/x]\s*([1-9]\d*)\s*)?", self.aspect)
        return float(sides[1]) / float(sides[2] or 1) if sides else None


@dataclass(frozen=True)
class StorageConfig:
    folder: Path
    max_mb: float | None = None  # unset: the limit that the folder last had, or else 1000
    keep_days: float | None = None
    keep_strangers_days: float | None = None
    people: Path | None = None
    snapshots: bool = True
    whole_frame: bool = False
    clips: bool = False
    pre_roll: float = 2.0
    max_clip_seconds: float = 60.0
    samples: bool = False
    sample_every: float = 10.0

    def __post_init__(self) -> None:
        require_range(self, 0.01, 1e8, "max_mb")
        require_range(self, 0.001, 36_500, "keep_days")
        require_range(self, 0.001, 36_500, "keep_strangers_days")
        require_range(self, 0, 30, "pre_roll")
        require_range(self, 1, 3600, "max_clip_seconds")
        require_range(self, 0.1, 86_400, "sample_every")


@dataclass(frozen=True)
class MqttConfig:
    host: str
    port: int | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: bool = False
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    device_id: str | None = None
    name: str | None = None
    household: str | None = None
    prefix: str = "edgeface"
    discovery: bool = True
    discovery_prefix: str = "homeassistant"
    snapshots: bool = True

    def __post_init__(self) -> None:
        require_range(self, 1, 65535, "port")
        if not re.fullmatch(
            r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*", self.host
        ):
            raise SettingError("host must be a name or an address alone, without mqtt://, a login or a port")
        if self.password is not None and self.username is None:
            raise SettingError("password needs a username")
        if self.key_file and not self.cert_file:
            raise SettingError("key_file needs a cert_file")
        if (self.ca_file or self.cert_file) and not self.tls:
            raise SettingError(f"{'ca_file' if self.ca_file else 'cert_file'} needs tls = true")
        for key in ("device_id", "household"):
            if (value := getattr(self, key)) is not None and not re.fullmatch(IDENTIFIER, value):
                raise SettingError(f"{key} takes only A-Z, a-z, 0-9, _ and -, not {value!r}")
        for key in ("prefix", "discovery_prefix"):
            if not re.fullmatch(r"[^\x00-\x1f/+#$]+(/[^\x00-\x1f/+#]+)*", getattr(self, key)):
                raise SettingError(f"{key} must be a topic without +, # or a slash at either end")


@dataclass(frozen=True)
class WebhookConfig:
    url: str = field(repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    timeout: float = 5.0
    events: tuple[EventKind, ...] = EVENT_KINDS

    def __post_init__(self) -> None:
        require_range(self, 0.1, 300, "timeout")
        try:
            object.__setattr__(self, "url", with_login(self.url))
            parts = urlsplit(self.url)
            usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise SettingError("url must look like http://host:port/path, with / ? # in a password %-escaped")
        for name, value in self.headers.items():
            if not (re.fullmatch(r"[A-Za-z0-9_-]+", name) and re.fullmatch(r"[ -~]*", value)):
                raise SettingError(f"headers must be plain ASCII on one line, which {name!r} is not")


@dataclass(frozen=True)
class CommandConfig:
    run: tuple[str, ...]
    timeout: float = 30.0
    events: tuple[EventKind, ...] = EVENT_KINDS

    def __post_init__(self) -> None:
        require_range(self, 0.1, 3600, "timeout")
        if not self.run:
            raise SettingError('run needs a program, as in ["/usr/bin/logger", "-t", "door"]')


@dataclass(frozen=True)
class GpioConfig:
    pin: int
    active_high: bool = True

    def __post_init__(self) -> None:
        require_range(self, 0, 53, "pin")


@dataclass(frozen=True)
class PageConfig:
    host: str = "127.0.0.1"
    port: int = 8080
    password: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    url: str | None = None

    def __post_init__(self) -> None:
        require_range(self, 0, 65535, "port")
        if self.token is None and self.password is None and not is_loopback(self.host):
            raise SettingError(
                f"host {self.host!r} opens the page to the network, so it needs a token or a password"
            )
        if self.password is not None and len(self.password.strip()) < 8:
            raise SettingError("password must have 8 or more characters")
        if self.url is not None and not re.fullmatch(
            r"https?://([\w.-]+|\[[\w:.]+\])(:\d{1,5})?/?", self.url
        ):
            raise SettingError("url must look like http://192.168.1.20:8080, with no path after it")
        if self.token is not None and not re.fullmatch(r"[A-Za-z0-9._~-]{12,}", self.token):
            raise SettingError("token must be 12 or more of A-Z a-z 0-9 . _ ~ -; try `openssl rand -hex 16`")

    @property
    def address(self) -> str | None:
        """Where another device finds the page, if it can."""
        if self.url:
            return self.url.removesuffix("/")
        return None if is_loopback(self.host) or not self.port else self.address_on(self.port)

    def address_on(self, port: int) -> str:
        if self.host in ("", "0.0.0.0", "::"):
            return f"http://{own_host()}:{port}"
        return f"http://[{self.host}]:{port}" if ":" in self.host else f"http://{self.host}:{port}"


@dataclass(frozen=True)
class CameraConfig:
    """One of several cameras. `load_config` fills in what it leaves out from the top-level tables."""

    name: str | None = None
    source: SourceConfig = SourceConfig()
    detection: DetectionConfig = field(default_factory=DetectionConfig)
    trigger: TriggerConfig = field(default_factory=TriggerConfig)
    events: EventsConfig = field(default_factory=EventsConfig)
    gpio: GpioConfig | None = None


@dataclass(frozen=True)
class Config:
    """An output whose table is absent is off."""

    version: int = VERSION
    json: bool = False
    source: SourceConfig = SourceConfig()
    detection: DetectionConfig = field(default_factory=DetectionConfig)
    trigger: TriggerConfig = field(default_factory=TriggerConfig)
    events: EventsConfig = field(default_factory=EventsConfig)
    storage: StorageConfig | None = None
    mqtt: MqttConfig | None = None
    webhook: WebhookConfig | None = None
    command: CommandConfig | None = None
    gpio: GpioConfig | None = None
    page: PageConfig | None = None
    cameras: dict[str, CameraConfig] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.gpio and self.gpio.pin == self.trigger.pir_pin:
            raise SettingError(f"gpio.pin and trigger.pir_pin are both {self.gpio.pin}")
        for key in self.cameras:
            if not re.fullmatch(IDENTIFIER, key):
                raise SettingError(f"cameras: an id takes only A-Z, a-z, 0-9, _ and -, not {key!r}")

    def each_camera(self) -> list["Config"]:
        """For each camera, a configuration of that camera alone. Each is a device of its own in MQTT."""
        configs = []
        for key, camera in self.cameras.items():
            tables = {table: getattr(camera, table) for table in CAMERA_TABLES}
            if self.mqtt:
                name = camera.name or _title(key)
                tables["mqtt"] = replace(self.mqtt, device_id=key, name=name, household=self.household)
            configs.append(replace(self, cameras={key: camera}, **tables))
        return configs or [self]

    @property
    def camera(self) -> str:
        """The id of the camera, in a configuration from `each_camera`."""
        return next(iter(self.cameras), ONLY_CAMERA)

    @property
    def camera_name(self) -> str:
        named = self.cameras.get(self.camera) or self.mqtt
        return (named.name if named else None) or _title(self.camera)

    @property
    def household(self) -> str:
        """The id under which MQTT has what the cameras share."""
        given = (self.mqtt.household or self.mqtt.device_id) if self.mqtt else None
        return given or re.sub(r"[^A-Za-z0-9_-]", "_", socket.gethostname())

    @property
    def gallery_path(self) -> Path:
        """The gallery that the page keeps, which needs storage."""
        assert self.storage
        return self.detection.gallery or self.storage.folder / "people.onnx"

    def visit_url(self, visit: str) -> str | None:
        return f"{self.page.address}/visits/{visit}" if self.page and self.page.address else None


def _title(key: str) -> str:
    return key.replace("_", " ").capitalize()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def load_config(path: Path | None = None, overrides: Mapping[str, Any] | None = None) -> Config:
    """Read the file, if any, and put `overrides` such as {"source.max_fps": 5} in place of its values."""
    tables = read_toml(path) if path else {}
    version = tables.get("version")
    if isinstance(version, int) and version > VERSION:
        raise SettingError(f"{path}: version {version} needs a newer edgeface; this one reads {VERSION}")
    overrides = overrides or {}
    # The file is checked by itself first, so that its mistakes get a line. It may leave the folder to a flag.
    _override(tables, {key: value for key, value in overrides.items() if key == "storage.folder"})
    from_mapping(Config, tables, path or "settings")
    config = _with_cameras(tables, path or "settings")
    if not overrides:
        return config
    if "source.input" in overrides:
        tables.pop("cameras", None)
        if "input" in (source := tables.get("source", {})):  # its login is not for another camera
            tables["source"] = {key: source[key] for key in source.keys() - {"username", "password"}}
    _override(tables, overrides)
    for camera in tables.get("cameras", {}).values():
        _override(camera, {key: v for key, v in overrides.items() if key.partition(".")[0] in CAMERA_TABLES})
    return _with_cameras(tables, "the command line")


def _override(tables: dict[str, Any], overrides: Mapping[str, Any]) -> None:
    for dotted, value in overrides.items():
        name, _, key = dotted.rpartition(".")
        if isinstance(table := tables.setdefault(name, {}) if name else tables, dict):
            table[key] = value


def _with_cameras(tables: dict[str, Any], source: Path | str) -> Config:
    shared = {name: dict(tables[name]) for name in CAMERA_TABLES if name in tables}
    cameras = {}
    for key, own in tables.get("cameras", {}).items():
        cameras[key] = own | {name: table | own.get(name, {}) for name, table in shared.items()}
        # A pin serves one camera, so those at the top are the first's.
        shared.pop("gpio", None)
        shared.get("trigger", {}).pop("pir_pin", None)
    config = from_mapping(Config, tables | {"cameras": cameras}, source)
    users: dict[str, str] = {}
    for key, camera in config.cameras.items():
        for shared_key in ("gallery", "features"):
            if getattr(camera.detection, shared_key) != getattr(config.detection, shared_key):
                raise SettingError(
                    f"{source}: cameras.{key}: all cameras share the {shared_key} under [detection]"
                )
        pins = (camera.trigger.pir_pin, camera.gpio.pin if camera.gpio else None)
        parts = [f"pin {pin}" for pin in pins if pin is not None]
        if re.fullmatch(r"picamera2?(:\d+)?|/dev/v[\w/.:-]+", camera.source.input):
            parts.append(camera.source.input)
        for part in parts:
            if part in users:
                raise SettingError(f"{source}: cameras.{users[part]} and cameras.{key} both use {part}")
            users[part] = key
    return config
