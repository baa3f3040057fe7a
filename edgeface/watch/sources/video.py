"""Video files, network streams and USB cameras, through PyAV."""

import errno
import math
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from edgeface.images.frame import Frame
from edgeface.images.video import VideoReader
from edgeface.watch.addresses import redact, with_login
from edgeface.watch.config import SourceConfig
from edgeface.watch.sources.base import Frames, Source, SourceError

LONGEST_SEGMENT = 10.0  # seconds for which a healthy HLS stream may send nothing
LONGEST_KEYFRAME_GAP = 30.0  # seconds for which video may arrive that cannot be decoded yet
NO_TIMESTAMPS = 0x80  # FFmpeg's AVFMT_NOTIMESTAMPS
ADVICE: dict[type, str] = {
    av.HTTPUnauthorizedError: "; check the user name and password",
    av.HTTPForbiddenError: "; check that this user may watch the stream",
    av.HTTPNotFoundError: "; check the path in the address",
}


class _Decoded(Source):
    def __init__(self, config: SourceConfig) -> None:
        self._reader = VideoReader(config.aspect_ratio)

    @property
    def skipped(self) -> int:
        return self._reader.skipped


class VideoFile(_Decoded):
    live = False

    def __init__(self, path: Path, config: SourceConfig) -> None:
        super().__init__(config)
        self.label = str(path)

    def frames(self) -> Frames:
        return self._reader.play(self.label)


class _Live(_Decoded):
    """`attempts` are arguments of `av.open`. The next is tried if the camera does not understand one."""

    live = True

    def __init__(self, address: str, config: SourceConfig, attempts: list[dict[str, Any]]) -> None:
        super().__init__(config)
        self.label = redact(address)
        self._address, self._timeout, self._attempts = address, config.timeout, attempts
        self._read_timeout = config.timeout + (LONGEST_SEGMENT if address.lower().startswith("http") else 0)

    def frames(self) -> Frames:
        reason = None  # the first attempt says most about the camera
        for options in self._attempts:
            frame = None
            try:
                with av.open(self._address, "r", timeout=self._read_timeout, **options) as container:
                    for frame in self._decode(container):
                        yield frame
            except (av.ExitError, TimeoutError):
                raise SourceError(f"no frame for {self._timeout:g} s") from None
            except av.FFmpegError as error:
                cause = f"{error.strerror}{ADVICE.get(type(error), '')}"  # the full text quotes the address
                misunderstood = isinstance(error, av.InvalidDataError) or error.errno == errno.EPROTONOSUPPORT
                if frame is not None or not misunderstood:
                    raise SourceError(cause) from None
                reason = reason or cause
            else:
                raise SourceError(reason if reason and frame is None else "the stream ended")
        raise SourceError(reason)

    def _decode(self, container: InputContainer) -> Iterator[Frame]:
        if not container.streams.video:
            raise SourceError("it carries no video")
        asked = time.monotonic()  # for the next frame

        def packets() -> Iterator["av.Packet[Any]"]:
            """FFmpeg's own time-out starts again with every packet, even one of sound."""
            video, last_video = container.streams.video[0].index, -math.inf
            for packet in container.demux():
                now = time.monotonic()
                # As a read times out, FFmpeg hands over the packet that it held back. That is no recovery.
                silent = now - max(asked, last_video) >= self._read_timeout
                if silent or now - asked >= self._read_timeout + LONGEST_KEYFRAME_GAP:
                    raise TimeoutError
                if packet.stream_index == video and packet.size:
                    last_video = now
                    yield packet

        frames = self._reader.decode(container, packets())
        # For MJPEG and its like, FFmpeg makes up 25 frames a second.
        unstamped = container.format.flags & NO_TIMESTAMPS or container.format.name.endswith("pipe")
        for frame in _at_their_mean_rate(frames) if unstamped else frames:
            yield frame
            asked = time.monotonic()


class NetworkStream(_Live):
    def __init__(self, config: SourceConfig) -> None:
        address = with_login(config.input, config.username, config.password)
        # TCP comes first: over UDP, lost packets smear the picture, and the smear looks like motion.
        options = {"rtsp_transport": "tcp", "analyzeduration": "1000000"}
        attempts: list[dict[str, Any]] = [{"container_options": options}]
        if address.lower().startswith("rtsp:"):
            attempts.append({"container_options": options | {"rtsp_transport": "udp"}})
        elif address.lower().startswith("http"):
            # Some ESP32-CAM firmware leaves out the first boundary. This finds JPEGs whatever lies between.
            attempts.append({"format": "mjpeg", "container_options": options | {"probesize": "32"}})
        super().__init__(address, config, attempts)


class UsbCamera(_Live):
    exclusive = True

    def __init__(self, device: str, config: SourceConfig) -> None:
        width, height = config.size or (640, 480)
        options = {"video_size": f"{width}x{height}"}
        if config.usb_format:
            options["input_format"] = config.usb_format
        super().__init__(device, config, [{"format": "v4l2", "container_options": options}])


def _at_their_mean_rate(frames: Iterator[Frame]) -> Iterator[Frame]:
    """Spread evenly, so that a burst is not one instant; a little closely, so as not to run ahead."""
    arrivals: deque[float] = deque(maxlen=300)
    clock = 0.0
    for frame in frames:
        arrivals.append(time.monotonic())
        clock += max(0.95 * (arrivals[-1] - arrivals[0]) / len(arrivals), 1 / 120)
        yield replace(frame, clock=clock)
