"""H.264 in MP4: written in fragments, so that it plays wherever it is cut off, and indexed at the end."""

import zlib
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from edgeface.images.frame import Frame

FPS = 10
MAX_WIDTH = 1280  # larger frames are reduced, since a Pi 5 has no hardware encoder
MILLISECONDS = Fraction(1, 1000)
FRAGMENTED = {"movflags": "empty_moov+default_base_moof", "frag_duration": "1000000", "flush_packets": "1"}
# What FFmpeg makes of sRGB by default. Without the tags, a player guesses from the picture's size.
COLOURS = "colormatrix=smpte170m:colorprim=bt709:transfer=iec61966-2-1:fullrange=off"


class Encoder:
    def __init__(self, path: Path, first: Frame) -> None:
        self._container = av.open(str(path), "w", format="mp4", options=FRAGMENTED)
        options = {"preset": "ultrafast", "tune": "zerolatency", "crf": "25", "x264-params": COLOURS}
        self._stream = self._container.add_stream("h264", FPS, options=options)
        height, width = first.grey.shape
        scale = min(1.0, MAX_WIDTH / max(width, height))
        context = self._stream.codec_context
        context.width, context.height = (2 * int(scale * side / 2) for side in (width, height))
        context.pix_fmt, context.thread_count, context.time_base = "yuv420p", 1, MILLISECONDS
        context.colorspace, context.color_primaries, context.color_trc, context.color_range = 6, 1, 13, 1
        self._origin, self._last = first.clock, -1

    def add(self, frame: Frame) -> None:
        picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame.rgb()), format="rgb24")
        self._last = max(self._last + 1, round(1000 * (frame.clock - self._origin)))
        picture.pts, picture.time_base = self._last, MILLISECONDS
        self._container.mux(self._stream.encode(picture))

    def finish(self) -> None:
        self._container.mux(self._stream.encode(None))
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
    """Checksums of all packets and of the first pictures. Decoding every frame would take a Pi seconds."""
    packets, pictures = 0, list[int]()
    with av.open(str(path)) as container:
        for packet in container.demux(video=0):
            packets = zlib.crc32(bytes(packet), packets)
            if len(pictures) < 2:
                pictures += [zlib.crc32(frame.to_ndarray().tobytes()) for frame in packet.decode()]
    return packets, pictures
