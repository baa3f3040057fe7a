import dataclasses
import re
import tomllib
import typing
from pathlib import Path

import pytest

from edgeface.errors import SettingError
from edgeface.watch.config import Config, load_config

EXAMPLE = Path(__file__).parents[2] / "firmware_scripts" / "edgeface.toml"


@pytest.fixture
def load(tmp_path):
    def load(text, overrides=None):
        path = tmp_path / "door.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(path, overrides)

    return load


def test_the_example_as_installed_stores_and_sends_nothing():
    assert load_config(EXAMPLE) == Config(json=True)


def test_the_example_shows_every_key_and_the_true_defaults(load):
    text = re.sub(r"^# (\[[\w.]+\]$|[\w.]+ = )", r"\1", EXAMPLE.read_text(), flags=re.MULTILINE)
    config = load(text)
    defaults = tomllib.loads("\n".join(line for line in text.splitlines() if "e.g." not in line))
    defaults["mqtt"].pop("port")
    for name, hint in typing.get_type_hints(Config).items():
        if dataclasses.is_dataclass(table := getattr(config, name)):
            for field in dataclasses.fields(table):
                assert re.search(f"^(## )?{field.name} = ", text, re.MULTILINE), (hint, field.name)
                assert defaults[name].get(field.name, field.default) == field.default, field.name


def test_a_file_of_version_1_opens():
    config = load_config(Path(__file__).parents[1] / "data" / "format-1" / "configuration.toml")
    assert config.source.size == (1280, 720)
    assert config.detection.ignore == ((0, 0, 0.25, 0.5),)
    assert (config.mqtt.device_id, config.storage.max_mb, config.gpio.pin) == ("front_door", 500, 17)


def test_a_file_as_notepad_saves_it(load):
    text = '[mqtt]\nhost = "broker"\nname = "Haustür"\n'
    assert load(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()) == load(text)


def test_flags_override_the_file(load):
    config = load("[source]\nmax_fps = 5\nrotate = 90", {"source.max_fps": 2, "page.port": 9})
    assert (config.source.max_fps, config.source.rotate, config.page.port) == (2, 90, 9)


def test_a_flag_may_give_the_folder_that_the_file_leaves_out(load):
    storage = load("[storage]\nclips = true", {"storage.folder": "kept"}).storage
    assert (storage.folder, storage.clips) == (Path("kept"), True)


TWO_CAMERAS = """
source.max_fps = 5
detection = { gallery = "people.onnx", min_size = 30 }
mqtt = { host = "broker", device_id = "home" }
page = { url = "https://door.example/" }
[cameras.front_door]
[cameras.garden]
name = "The garden"
source.input = "rtsp://garden/live"
detection.min_size = 50
"""


def test_each_camera_has_the_shared_settings_and_its_own(load):
    door, garden = load(TWO_CAMERAS).each_camera()
    assert (door.camera, door.camera_name, door.source.input) == ("front_door", "Front door", "picamera")
    assert (door.detection.min_size, garden.detection.min_size, garden.source.max_fps) == (30, 50, 5)
    assert (garden.mqtt.device_id, garden.mqtt.name, garden.household) == ("garden", "The garden", "home")
    assert garden.detection.gallery == Path("people.onnx")
    assert garden.visit_url("12ab") == "https://door.example/visits/12ab"


def test_flags_apply_to_every_camera_and_a_source_replaces_them_all(load):
    cameras = load(TWO_CAMERAS, {"detection.min_size": 60}).each_camera()
    assert [camera.detection.min_size for camera in cameras] == [60, 60]
    (only,) = load(TWO_CAMERAS, {"source.input": "door.mp4"}).each_camera()
    assert (only.camera, only.source.input, only.mqtt.device_id) == ("camera", "door.mp4", "home")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[source]\nmax_fsp = 5", "line 2.*max_fsp.*max_fps"),
        ("[mqqt]", "mqqt"),
        ("[source]\n\nmax_fps = 0", "line 3.*max_fps must be from"),
        ("[source]\nmax_fps = 7,5", "line 2, column"),
        ("[source]\nrotate = 45", "rotate must be one of"),
        ("[source]\nsize = [641, 480]", "size must be two even"),
        ('[source]\nfocus = "near"', "focus"),
        ('[source]\naspect = "16:0"', "line 2.*aspect must be"),
        ("[source]\naspect = 169", "aspect must be"),
        ('[source]\ninput = "rtsp://me:12/ab@camera"', "line 2.*which @ ends the password.*set username"),
        ("[detection]\nignore = [[100, 0, 50, 50]]", "shares of the frame"),
        ("[detection]\nmin_size = 90\nmax_size = 40", "larger than max_size"),
        ("[mqtt]", "mqtt.host is missing"),
        ('[mqtt]\nhost = "broker:1883"', "without mqtt://"),
        ('[mqtt]\nhost = "broker"\ndevice_id = "a/#"', "device_id"),
        ('[mqtt]\nhost = "broker"\nca_file = "ca.crt"', "needs tls"),
        ('[webhook]\nurl = "file:///x"', "url must"),
        ('[webhook]\nurl = "http://hub/"\nevents = ["entre"]', "entre"),
        ('[command]\nrun = "echo hello"', "run must be a list"),
        ('[page]\nhost = "0.0.0.0"', "needs a token"),
        ('[page]\nhost = ""', "needs a token"),
        ('[page]\nhost = "0.0.0.0"\ntoken = ""', "token must"),
        ("[gpio]\npin = 4\n[trigger]\npir_pin = 4", "both 4"),
        ('[page]\npassword = "short"', "8 or more"),
        ('[page]\nurl = "door.local"', "url must"),
        ("[cameras.door]\n\nsource.max_fps = 0", "line 3.*max_fps must be from"),
        ('[cameras."front door"]', "an id takes only"),
        ("[cameras.a]\n[cameras.b]", "cameras.a and cameras.b both use picamera"),
        ("[gpio]\npin = 4\n[cameras.a]\n[cameras.b]\ngpio.pin = 4", "both use pin 4"),
        ('[cameras.a]\ndetection.gallery = "mine.onnx"', "share the gallery"),
        ("version = 2\nnovelty = 1", "newer edgeface"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(SettingError, match=f"door.toml.*{message}"):
        load(text)


@pytest.mark.parametrize(
    "text",
    [
        '[mqtt]\nhost = "broker"\nusername = "me"\npassword = 987654',
        '[mqtt]\nhost = "mqtt://me:987654@broker"',
        '[webhook]\nurl = "http://me:987654/@hub/"',
        '[page]\ntoken = "987654"',
        'source.input = "rtsp://me:987654/a@camera"',
        'source = "rtsp://me:987654@camera"',
    ],
)
def test_a_message_quotes_no_secret(load, text):
    with pytest.raises(SettingError) as caught:
        load(text)
    assert "987654" not in str(caught.value)


@pytest.mark.parametrize("aspect", ['"16:9"', '"16/9"', '" 16 x 9"', "1.778", '"1.778"', '"1.778:1"'])
def test_an_aspect_as_people_write_it(load, aspect):
    assert load(f"source.aspect = {aspect}").source.aspect_ratio == pytest.approx(16 / 9, abs=0.001)


def test_a_camera_s_login_is_not_sent_to_one_named_on_the_command_line(load):
    login, other = 'source.username = "me"\nsource.password = "secret"\n', {"source.input": "rtsp://b/"}
    assert load(login, other).source.password == "secret"
    assert load(login + 'source.input = "rtsp://a/"', other).source.password is None


def test_a_webhook_s_password_is_taken_as_typed(load):
    assert load('webhook.url = "http://me:12#4@hub/in"').webhook.url == "http://me:12%234@hub/in"
