"""H.264 in MP4: written in fragments, so that it plays wherever it is cut off, and indexed at the end."""

import io
import math
import zlib
from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.video.frame import PictureType

from edgeface.images.frame import Frame

FPS = 10
KEYFRAME_EVERY = 2.0  # seconds; a clip can start only at one
MILLISECONDS = Fraction(1, 1000)
FRAGMENTED = {"movflags": "empty_moov+default_base_moof", "frag_duration": "1000000", "flush_packets": "1"}
X264 = {"preset": "ultrafast", "tune": "zerolatency", "crf": "25", "forced-idr": "1"}
# What FFmpeg makes of sRGB by default. Without the tags, a player guesses from the picture's size.
COLOURS = "colormatrix=smpte170m:colorprim=bt709:transfer=iec61966-2-1:fullrange=off"


class Packet(NamedTuple):
    """One encoded frame."""

    clock: float
    data: bytes
    keyframe: bool


class Encoder:
    """It holds no frame back, and writes no file: several clips can share its packets."""

    def __init__(self, first: Frame, longest: int) -> None:
        context = self._context = av.CodecContext.create("h264", "w")
        context.options = X264 | {"x264-params": COLOURS}
        height, width = first.grey.shape
        scale = min(1.0, longest / max(width, height))
        context.width, context.height = (2 * int(scale * side / 2) for side in (width, height))
        context.pix_fmt, context.thread_count, context.time_base = "yuv420p", 1, MILLISECONDS
        context.colorspace, context.color_primaries, context.color_trc, context.color_range = 6, 1, 13, 1
        context.framerate, context.bit_rate = Fraction(FPS), 0
        self._origin, self._last, self._keyframe_at = first.clock, -1, -math.inf

    def encode(self, frame: Frame) -> list[Packet]:
        picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame.rgb()), format="rgb24")
        self._last = max(self._last + 1, round(1000 * (frame.clock - self._origin)))
        picture.pts, picture.time_base = self._last, MILLISECONDS
        if frame.clock - self._keyframe_at >= KEYFRAME_EVERY:
            picture.pict_type, self._keyframe_at = PictureType.I, frame.clock
        return [Packet(frame.clock, bytes(one), one.is_keyframe) for one in self._context.encode(picture)]


class Mp4Writer:
    """`first` is the keyframe that will be added first. The file's header is read from it."""

    def __init__(self, path: Path, first: Packet, tags: Mapping[str, str]) -> None:
        self._container = av.open(str(path), "w", format="mp4", options=FRAGMENTED)
        self._container.metadata.update(tags)
        with av.open(io.BytesIO(first.data), "r", format="h264") as sample:
            self._stream = self._container.add_stream_from_template(sample.streams.video[0], opaque=True)
        self._origin, self._last = first.clock, -1

    def add(self, packet: Packet) -> None:
        self._last = max(self._last + 1, round(1000 * (packet.clock - self._origin)))
        copy = av.Packet(packet.data)
        copy.stream, copy.time_base, copy.is_keyframe = self._stream, MILLISECONDS, packet.keyframe
        copy.pts, copy.dts, copy.duration = self._last, self._last, 1000 // FPS
        self._container.mux(copy)

    def finish(self) -> None:
        self._container.close()

    def abandon(self) -> None:
        with suppress(av.FFmpegError):
            self._container.close()


def index(fragmented: Path, target: Path) -> bool:
    """Copy a clip with its index in front, so that a browser starts at once and knows its length.

    True if the copy, read back, holds the same film.
    """
    with (
        av.open(str(fragmented)) as source,
        av.open(str(target), "w", format="mp4", options={"movflags": "faststart"}) as copy,
    ):
        copy.metadata.update(source.metadata)
        # Without `opaque`, PyAV 14.2 opens a new encoder, whose header does not fit these frames.
        stream = copy.add_stream_from_template(source.streams.video[0], opaque=True)
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                copy.mux(packet)
    try:
        return _fingerprint(target) == _fingerprint(fragmented)
    except av.FFmpegError:
        return False


def _fingerprint(path: Path) -> tuple[int, list[int]]:
    """Checksums of the header with all packets, and of the first pictures. Decoding all is slow on a Pi."""
    with av.open(str(path)) as container:
        packets, pictures = zlib.crc32(container.streams.video[0].codec_context.extradata or b""), list[int]()
        for packet in container.demux(video=0):
            packets = zlib.crc32(bytes(packet), packets)
            if len(pictures) < 2:
                pictures += [zlib.crc32(frame.to_ndarray().tobytes()) for frame in packet.decode()]
    return packets, pictures
