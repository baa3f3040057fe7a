"""What `edgeface doctor` checks. Libraries are imported inside the checks, as any of them may be broken."""

import os
import platform
import re
import shutil
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from importlib import import_module, metadata
from importlib.util import find_spec
from itertools import islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from edgeface.common.extras import install_command, pip_command
from edgeface.device.board import read_board, read_condition
from edgeface.errors import EdgefaceError

if TYPE_CHECKING:
    from edgeface.images.frame import Frame
    from edgeface.watch.config import Config, PageConfig, SourceConfig

SERVICE_CONFIG = Path("/etc/edgeface/edgeface.toml")
SERVICE_FOLDER = Path("/var/lib/edgeface")

_FROM_INSTALLER = sys.prefix.startswith("/opt/edgeface/")
_HOT_CELSIUS = 80  # where a Pi starts to slow itself down
_LOW_DISK_MB = 200
_SAMPLE_FACES = 3
_SETTLING_FRAMES = 10  # automatic exposure starts dark
_DARK_LEVEL = 10
_OFTEN_SQUEEZED = ((640, 480), (704, 576), (704, 480), (352, 288), (352, 240))  # sub-streams of 16:9 cameras
_EXTRAS = {
    "camera": (
        "videos, streams, USB cameras, MQTT, GPIO and the page",
        ("av", "flask", "gpiozero", "paho", "pillow_heif", "waitress"),
    ),
    "train": ("enroll, train and export", ("matplotlib", "onnx", "scipy", "skl2onnx", "sklearn", "spox")),
}
_AS_THE_SERVICE = f"sudo -u edgeface edgeface doctor --config {SERVICE_CONFIG}"
_CABLE = "Power off and reseat both ends of the ribbon cable; `rpicam-hello --list-cameras` must list it."


class Finding(NamedTuple):
    """A note is worth knowing, but stops nothing that was asked for."""

    status: Literal["ok", "note", "problem"]
    message: str
    fix: str | None = None


def reinstall() -> str:
    if _FROM_INSTALLER:
        return "Run `sudo firmware_scripts/install.sh` again; it keeps your configuration and data."
    return "Install edgeface again, into a new virtual environment."


def check_system(_config: Path | None) -> Iterator[Finding]:
    board, condition = read_board(), read_condition()
    name = board.model or board.processor
    yield Finding("ok", f"{name}, {board.cores} cores, {board.system}, Python {platform.python_version()}")
    if sys.maxsize < 2**32:
        yield Finding("problem", "this Python is 32-bit, and onnxruntime is not", "Use a 64-bit system.")
    for flag in condition.throttling or ():
        power = flag.startswith("under-voltage")
        yield Finding("note", flag, "Use the official power supply and a short cable." if power else None)
    if condition.celsius is not None and condition.celsius >= _HOT_CELSIUS:
        fix = "Fit a heat sink or a fan, shade the case, or lower source.max_fps."
        yield Finding("note", f"the processor is at {condition.celsius:.0f} C", fix)


def check_runtime(_config: Path | None) -> Iterator[Finding]:
    version = metadata.version("onnxruntime")  # asked first: the wrong one dies as it is imported
    if version == "1.21.0" or [int(part) for part in re.findall(r"\d+", version)] < [1, 19, 2]:
        message = f"onnxruntime {version} cannot be used: 1.21.0 crashes on a Pi, and 1.19.2 is the oldest"
        yield Finding("problem", message, pip_command("onnxruntime>=1.19.2,!=1.21.0"))
        return
    versions = (f"{name} {import_module(name).__version__}" for name in ("numpy", "PIL", "onnxruntime"))
    yield Finding("ok", ", ".join([f"edgeface {metadata.version('edgeface')}", *versions]))


def check_extras(_config: Path | None) -> Iterator[Finding]:
    for extra, (purpose, modules) in _EXTRAS.items():
        if all(map(find_spec, modules)):
            yield Finding("ok", f"'{extra}' is installed, for {purpose}")
        else:
            # pip by itself might replace apt's numpy.
            fix = "sudo firmware_scripts/install.sh" if _FROM_INSTALLER else install_command(extra)
            yield Finding("note", f"'{extra}' is not installed, for {purpose}", fix)


def check_config(path: Path | None) -> Iterator[Finding]:
    if path is None:
        if SERVICE_CONFIG.exists():
            yield Finding("note", "the service's configuration is not checked", _AS_THE_SERVICE)
        return
    from edgeface.watch.config import load_config

    if path == SERVICE_CONFIG and path.exists() and not os.access(path, os.R_OK):
        yield Finding("problem", f"this account may not read {path}", _AS_THE_SERVICE)
        return
    try:
        config = load_config(path)
    except (EdgefaceError, OSError) as error:
        yield Finding(
            "problem", str(error), "Correct the file; firmware_scripts/edgeface.toml shows every key."
        )
        return
    yield Finding("ok", f"{path} is valid")
    if config.storage:
        yield _check_folder(config.storage.folder.expanduser().absolute(), path == SERVICE_CONFIG)
    if config.page:
        yield from _check_address(config.page)


def _check_address(page: "PageConfig") -> Iterator[Finding]:
    """Phones must reach the address that notifications link to."""
    from edgeface.watch.addresses import main_interface, own_host

    if page.address is None:
        return
    if not re.search(r"\.local(:\d+)?$", page.address):
        yield Finding("ok", f"the page's address is {page.address}")
    else:
        message = f"the page's address is {page.address}, which Android cannot find over a VPN or mobile data"
        own = "this device's IP address" if own_host().endswith(".local") else own_host()
        yield Finding("note", message, f"Reserve {own} in your router, and use that in page.url.")
    interface, iw = main_interface(), shutil.which("iw", path=f"{os.environ.get('PATH', '')}:/usr/sbin")
    if interface and iw:
        answer = subprocess.run([iw, "dev", interface, "get", "power_save"], capture_output=True, text=True)
        if answer.stdout.strip().endswith(": on"):
            fix = "sudo nmcli connection modify NAME wifi.powersave 2, and reboot; `nmcli c` shows NAME."
            yield Finding("note", "Wi-Fi power saving is on, so phones may not find this device by name", fix)


def _check_folder(folder: Path, for_service: bool) -> Finding:
    existing = next(filter(os.path.exists, (folder, *folder.parents)))
    dead_link = any(os.path.lexists(path) for path in takewhile(existing.__ne__, (folder, *folder.parents)))
    if dead_link or not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        fix = "Make this account the folder's owner, or change storage.folder."
        return Finding("problem", f"{folder} cannot be written", fix)
    if for_service and not folder.resolve().is_relative_to(SERVICE_FOLDER.resolve()):
        fix = f"Unless you have, run `sudo systemctl edit edgeface` and add ReadWritePaths={folder}"
        return Finding("note", f"the service may write only in {SERVICE_FOLDER}", fix)
    free = shutil.disk_usage(existing).free // 2**20
    if free < _LOW_DISK_MB:
        return Finding("note", f"{folder} has only {free} MB free", "Make room, or lower storage.max_mb.")
    return Finding("ok", f"{folder} has {free} MB free")


def check_model(path: Path | None) -> Iterator[Finding]:
    import numpy as np

    from edgeface.detector import Detector
    from edgeface.gallery import Gallery
    from edgeface.images import SAMPLE, load_grey
    from edgeface.watch.config import load_config

    config = load_config(path)
    settings, grey = config.detection, load_grey(SAMPLE)
    try:
        detector = Detector(settings.model)
        # An empty room takes its own path through the model, and a camera shows one most of the time.
        in_empty_frame = len(detector.detect(np.zeros((480, 640), np.uint8)))
        detector.detect(grey)  # the first run is slow
        start = time.perf_counter()
        found = len(detector.detect(grey))
        milliseconds = 1e3 * (time.perf_counter() - start)
    except EdgefaceError as error:
        yield Finding("problem", str(error), "Correct detection.model." if settings.model else reinstall())
        return
    message = (
        f"{detector.digest} finds {found} faces where the bundled photograph has {_SAMPLE_FACES}, "
        f"in {milliseconds:.0f} ms, and {in_empty_frame or 'none'} in an empty frame"
    )
    if found == _SAMPLE_FACES and not in_empty_frame:
        yield Finding("ok", message)
    elif settings.model:
        yield Finding("note", message, "Measure your model with `edgeface evaluate`.")
    else:
        yield Finding("problem", message, reinstall())
    file = config.gallery_path if config.storage else settings.gallery
    if file and config.storage and (config.page or not settings.gallery) and not file.exists():
        yield Finding("ok", "nobody has been named on the page yet")
    elif file:
        try:
            gallery = Gallery(file)
            yield Finding("ok", f"the gallery {gallery.digest} holds {len(gallery.names)} people")
        except EdgefaceError as error:
            yield Finding("problem", str(error), "Run `edgeface enroll` as the account that will read it.")


def check_camera(path: Path | None) -> Iterator[Finding]:
    from edgeface.watch.config import load_config

    for camera in load_config(path).each_camera():
        source, name = camera.source, f"{camera.camera_name}: " if camera.cameras else ""
        if source.input.startswith("picamera"):
            expected = path is not None or read_board().is_raspberry_pi
            if fault := _picamera2_fault(expected):
                yield fault
                continue
        try:
            yield from _try_source(camera, name)
        except EdgefaceError as error:
            yield _explain_source(f"{name}{error}", source)


def _picamera2_fault(expected: bool) -> Finding | None:
    if not find_spec("picamera2"):
        if not expected:
            return Finding("note", "this is not a Pi", "To try another source, name it in a --config file.")
        fix = (
            "sudo apt install --no-install-recommends python3-picamera2, and make the virtual environment "
            "with --system-site-packages; install.sh does both. For another camera, set source.input."
        )
        return Finding("problem", "picamera2 is not installed", fix)
    try:
        import_module("picamera2")
    except Exception as error:  # beside the wrong numpy it raises ValueError
        if "numpy" in str(error):
            fix = f"pip's numpy hides apt's, which picamera2 needs: {sys.executable} -m pip uninstall numpy"
        else:
            fix = "Bring picamera2 and libcamera in step: sudo apt update && sudo apt full-upgrade"
        return Finding("problem", f"picamera2 does not load: {' '.join(str(error).split())}", fix)
    return None


def _try_source(config: "Config", name: str) -> Iterator[Finding]:
    from edgeface.watch.addresses import is_url
    from edgeface.watch.sources import open_source

    source = open_source(config.source)
    with closing(source.frames()) as frames:
        last = deque(islice(frames, _SETTLING_FRAMES), maxlen=1)
    if not last:
        raise EdgefaceError(f"{source.label} gives no frames")
    height, width = last[0].grey.shape
    message = f"{name}{source.label} gives {width}x{height} frames"
    if last[0].grey.mean() - last[0].black < _DARK_LEVEL:
        yield Finding("note", f"{message}, nearly black", "Take off the lens cap, or add light.")
    elif is_url(config.source.input) and (width, height) in _OFTEN_SQUEEZED and not config.source.aspect:
        yield Finding("ok", message, 'If people look too thin in them, set source.aspect = "16:9".')
    else:
        yield Finding("ok", message)
    if (rotate := _upright_rotation(last[0], config)) != config.source.rotate:
        yield Finding("note", f"{name}the faces in view are not upright", f"Set source.rotate = {rotate}.")


def _upright_rotation(frame: "Frame", config: "Config") -> int:
    """The `source.rotate` that the faces in the frame call for. Without a face, the one that is set."""
    from edgeface.detector import Detector
    from edgeface.orientation import rotation_to_upright

    source = config.source
    picture = frame.rotated(-source.rotate // 90, source.hflip, source.vflip).picture()
    anticlockwise = rotation_to_upright(Detector(), picture)
    # Flips come after the rotation, and a single one reverses its direction.
    return (source.rotate + (anticlockwise if source.hflip != source.vflip else -anticlockwise)) % 360


def _explain_source(cause: str, source: "SourceConfig") -> Finding:
    """A camera that is taken, or out of reach, often looks as if it were absent."""
    if source.input.startswith(("picamera", "/dev/")) or source.input.isdecimal():
        if any(not os.access(node, os.R_OK | os.W_OK) for node in Path("/dev").glob("video*")):
            return Finding("problem", cause, "sudo usermod --append --groups video $USER, and log in again")
        if re.search("busy|acquire", cause, re.IGNORECASE):
            if _service_state() == "active":
                return Finding(
                    "note", "in use, and the service is running", "To try it: sudo systemctl stop edgeface"
                )
            return Finding(
                "problem", cause, "End the program that has it: sudo fuser -v /dev/video* /dev/media*"
            )
    fix = _CABLE if source.input.startswith("picamera") else "Check the source, and source.input."
    return Finding("problem", cause, fix)


def check_service(_config: Path | None) -> Iterator[Finding]:
    if state := _service_state():
        fix = "`journalctl -u edgeface -n 30` says why; `sudo systemctl restart edgeface` starts it."
        yield (
            Finding("ok", "running") if state == "active" else Finding("note", f"not running ({state})", fix)
        )


def _service_state() -> str | None:
    if not (SERVICE_CONFIG.exists() and Path("/run/systemd/system").is_dir()):
        return None
    return subprocess.run(
        ["systemctl", "is-active", "edgeface"], capture_output=True, text=True
    ).stdout.strip()


class Check(NamedTuple):
    run: Callable[[Path | None], Iterator[Finding]]
    builds_on: tuple[str, ...] = ()
    advice: str | None = None  # for a crash or a hang, if reinstalling is not the answer


CHECKS = {
    "system": Check(check_system),
    "runtime": Check(check_runtime),
    "extras": Check(check_extras),
    "config": Check(check_config, ("runtime",)),
    "model": Check(check_model, ("runtime", "config")),
    "camera": Check(check_camera, ("runtime", "config"), "Check the camera's cable or address, and reboot."),
    "service": Check(check_service),
}
