"""The Raspberry Pi camera, through picamera2."""

import json
import logging
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from typing import Any

import numpy as np
from PIL import Image

from edgeface.errors import MissingExtraError, SettingError
from edgeface.images.frame import Frame
from edgeface.images.pixels import Pixels
from edgeface.watch.config import SourceConfig
from edgeface.watch.sources.base import Frames, Source, SourceError

log = logging.getLogger(__name__)

DEFAULT_WIDTH = 640
TUNING_VARIABLE = "LIBCAMERA_RPI_TUNING_FILE"
FOCUS_MANUAL, FOCUS_CONTINUOUS = 0, 2  # libcamera's AfMode


class PiCamera(Source):
    live = exclusive = True

    def __init__(self, number: int, config: SourceConfig) -> None:
        try:
            from picamera2 import Picamera2
        except Exception as error:  # beside the wrong numpy it raises ValueError
            raise MissingExtraError(
                f"the Pi camera needs picamera2 ({error}). On a Pi, run `edgeface doctor`; "
                "elsewhere name a source, such as /dev/video0, a video file or an rtsp:// URL"
            ) from error
        self.label = f"picamera:{number}"
        self._api, self._number, self._config = Picamera2, number, config
        self._tuning = self._read_tuning(str(config.tuning_file)) if config.tuning_file else None
        self._warned: set[str] = set()

    def frames(self) -> Frames:
        try:
            with closing(self._open()) as camera:
                try:
                    yield from self._capture(camera)
                finally:
                    camera.cancel_all_and_flush()  # a capture that timed out would block closing for ever
        except TimeoutError:
            raise SourceError(f"no frame for {self._config.timeout:g} s; check the camera's cable") from None
        except (RuntimeError, OSError, IndexError) as error:
            raise SourceError(str(error.__cause__ or error).strip()) from error

    def _open(self) -> Any:
        cameras = self._api.global_camera_info()
        if self._number >= len(cameras):
            raise SourceError("no such camera is connected; `rpicam-hello --list-cameras` lists them")
        tuning = self._choose_tuning(cameras[self._number]["Model"])
        if tuning is not None:
            # libcamera reads the tuning only as it starts. Asking has started it; closing a camera stops it.
            self._acquire(None).close()
        return self._acquire(tuning)

    def _acquire(self, tuning: dict[str, Any] | None) -> Any:
        camera = self._api.__new__(self._api)
        try:
            camera.__init__(self._number, tuning=tuning)
        except RuntimeError:
            # picamera2 leaves one end of a pipe open, so a night of retries on a busy camera would use up
            # every descriptor. The test keeps this harmless in a release that closes the pipe itself.
            with suppress(AttributeError, OSError):
                if os.path.sameopenfile(camera.notifyme_r, camera.notifyme_w):
                    os.close(camera.notifyme_w)
            raise
        finally:
            # It names a temporary file that is gone by now. Started with that, libcamera finds no camera.
            os.environ.pop(TUNING_VARIABLE, None)
        return camera

    def _capture(self, camera: Any) -> Iterator[Frame]:
        size, sensor_size = choose_sizes(camera.sensor_resolution, self._config.size)
        # The preview configuration has full-range Y, as JPEG does.
        camera.configure(
            camera.create_preview_configuration(
                {"format": "YUV420", "size": size}, sensor={"output_size": sensor_size}
            )
        )
        stream = camera.camera_configuration()["main"]
        if stream["format"] != "YUV420":
            raise SourceError(f"it gives {stream['format']}, not YUV420; name a USB camera as /dev/video0")
        if tuple(stream["size"]) != size:
            self._warn("the camera gives {}x{} in place of {}x{}".format(*stream["size"], *size))
        controls, refused = choose_controls(self._config, camera.camera_controls)
        for key in refused:
            self._warn(f"this camera has no control for {key}, which is ignored")
        if self._config.aspect:
            self._warn("a Pi camera does not squeeze its picture, so aspect is ignored")
        camera.set_controls(controls)
        camera.start()
        while True:
            array = camera.capture_array(wait=self._config.timeout)
            yield yuv420_frame(array, stream["size"], time.monotonic())

    def _choose_tuning(self, model: str) -> dict[str, Any] | None:
        limit = self._config.max_shutter_ms
        if limit is None:
            return self._tuning
        try:
            tuning = self._tuning or self._read_tuning(f"{model}.json")
        except SettingError:
            self._warn("this camera has no tuning file to hold max_shutter_ms, which is ignored")
            return None
        limited: dict[str, Any] = limit_shutter(tuning, round(1000 * limit))
        return limited

    def _read_tuning(self, name: str) -> dict[str, Any]:
        """A bare name is one of libcamera's own files."""
        try:
            return dict(self._api.load_tuning_file(name, dir="." if "/" in name else None))
        except (RuntimeError, OSError, json.JSONDecodeError, UnicodeDecodeError) as error:
            raise SettingError(f"source.tuning_file: {name}: {error}") from None

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)


def choose_sizes(
    sensor: tuple[int, int], wanted: tuple[int, int] | None
) -> tuple[tuple[int, int], tuple[int, int]]:
    """The stream's size and the sensor mode's, such that the camera shows its whole field of view.

    Left alone, libcamera picks a cropped mode for a small stream, and crops again to the stream's shape.
    """
    width, height = sensor
    size = wanted or (DEFAULT_WIDTH, 2 * round(DEFAULT_WIDTH * height / width / 2))
    binned = (width // 2, height // 2)
    return size, binned if size[0] <= binned[0] and size[1] <= binned[1] else (width, height)


def choose_controls(config: SourceConfig, offered: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The controls to set, and the configuration keys that this camera has no control for."""
    wanted: dict[str, dict[str, Any]] = {}
    if config.exposure_compensation is not None:
        wanted["exposure_compensation"] = {"ExposureValue": config.exposure_compensation}
    if config.focus == "auto":
        wanted["focus"] = {"AfMode": FOCUS_CONTINUOUS}
    elif config.focus is not None:
        wanted["focus"] = {"AfMode": FOCUS_MANUAL, "LensPosition": 1 / config.focus}  # in dioptres
    refused = [key for key, group in wanted.items() if not group.keys() <= offered.keys()]
    controls = {name: value for key in wanted if key not in refused for name, value in wanted[key].items()}
    if "FrameDurationLimits" in offered:
        # Frames over the cap would only be dropped. Under 10 a second, exposure would adapt slowly.
        shortest, longest, _ = offered["FrameDurationLimits"]
        duration = min(max(round(1e6 / max(config.max_fps, 10)), shortest), longest)
        controls["FrameDurationLimits"] = (duration, duration)
    return controls, refused


def limit_shutter(tuning: Any, microseconds: int) -> Any:
    """A copy of a tuning whose automatic exposure raises the gain where it would lengthen the shutter.

    libcamera has no control for this: the steps are in each exposure mode's list of shutter times.
    Each step keeps its product of time and gain. Past the sensor's own gain, the ISP adds digital gain.
    """
    if isinstance(tuning, list):
        return [limit_shutter(item, microseconds) for item in tuning]
    if not isinstance(tuning, dict):
        return tuning
    if isinstance(tuning.get("shutter"), list) and isinstance(tuning.get("gain"), list):
        steps = list(zip(tuning["shutter"], tuning["gain"], strict=False))
        return {
            **tuning,
            "shutter": [min(shutter, microseconds) for shutter, _ in steps],
            "gain": [gain * max(1.0, shutter / microseconds) for shutter, gain in steps],
        }
    return {key: limit_shutter(value, microseconds) for key, value in tuning.items()}


def yuv420_frame(array: Pixels, size: tuple[int, int], clock: float) -> Frame:
    """From picamera2's (height * 3 / 2, stride) array, whose rows end in padding."""
    width, height = size
    grey = array[:height, :width]
    # Below Y come U and then V, each with half the rows and half the stride.
    cb, cr = array[height:].reshape(2, height // 2, -1)[:, :, : width // 2]

    def rgb() -> Pixels:
        planes = [Image.fromarray(np.ascontiguousarray(plane)).resize(size) for plane in (grey, cb, cr)]
        return np.asarray(Image.merge("YCbCr", planes).convert("RGB"))

    return Frame(grey, clock, rgb, (cb, cr))
