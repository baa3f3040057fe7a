"""The one video reader: upright, progressive frames with square pixels, on a clock that never goes back."""

import logging
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from edgeface.common.extras import needs
from edgeface.common.files import StrPath
from edgeface.errors import ImageError
from edgeface.images.frame import VIDEO_BLACK, Frame
from edgeface.images.pixels import Pixels, check_size

if TYPE_CHECKING:
    from av import Packet, VideoFrame, VideoStream
    from av.container import InputContainer
    from av.filter import Graph
    from av.video.plane import VideoPlane
    from av.video.reformatter import VideoReformatter

SUFFIXES = frozenset(
    ".264 .265 .3g2 .3gp .asf .avi .dav .f4v .flv .h264 .h265 .hevc .m2t .m2ts .m4v .mjpeg .mjpg "  # noqa: SIM905
    ".mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .ts .vob .webm .wmv .y4m".split()
)
# Formats with a plane each for 8-bit brightness, Cb and Cr. Any other is converted to the first.
PLANAR = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "gray")
FULL_RANGE = 2  # FFmpeg's AVCOL_RANGE_JPEG
BT709, BT2020 = 1, 9  # its colour spaces of HD video, which are close to each other
RESTART = 0.5  # seconds: a time stamp that goes back further begins another recording

# FFmpeg's own messages quote a stream's address, password and all.
logging.getLogger("libav").setLevel(logging.CRITICAL + 1)


def is_video(path: StrPath) -> bool:
    """Whether the file is named like a video."""
    return Path(path).suffix.lower() in SUFFIXES


def read_frames(path: StrPath, every: float = 0.0) -> Iterator[tuple[float, Image.Image]]:
    """Seconds since the first frame and the RGB picture, for one frame in each `every` seconds."""
    return ((frame.clock, frame.picture()) for frame in step_through(path, every))


def step_through(path: StrPath, every: float) -> Iterator[Frame]:
    """One frame in each `every` seconds. Damage is reported after every frame that could be read."""
    reader, due = VideoReader(), 0.0
    for frame in reader.play(path):
        if not every or frame.clock + 1e-6 >= due:
            due = every and ((frame.clock + 1e-6) // every + 1) * every
            yield frame
    if reader.skipped:
        raise ImageError(f"{path}: parts that could not be read: {reader.skipped}")


def frame_size(path: StrPath) -> tuple[int, int]:
    """The width and height as stored."""
    # FFmpeg would decode a frame to learn what a phone's video states in its header.
    stated = Path(path).suffix.lower() in (".mp4", ".mov")
    with opened_video(path, {"skip_frame": "all"} if stated else None) as container:
        return container.streams.video[0].width, container.streams.video[0].height


@contextmanager
def opened_video(path: StrPath, decoder_options: dict[str, str] | None = None) -> Iterator["InputContainer"]:
    with needs("camera"):
        import av

    # An absolute path cannot be mistaken for a URL, and a playlist cannot lead to one.
    name, options = str(Path(path).absolute()), {"protocol_whitelist": "file"}
    try:
        # Given as `options`, they crash PyAV 14 on a format that reveals its streams late, such as FLV.
        with av.open(name, options=decoder_options, container_options=options) as container:
            if not container.streams.video:
                raise ImageError(f"{path}: holds no video")
            yield container
    except av.FFmpegError as error:
        raise ImageError(f"{path}: cannot be read as a video: {error.strerror}") from error


class VideoReader:
    """`aspect` is the picture's true width over its height, for a camera that does not state it."""

    def __init__(self, aspect: float | None = None) -> None:
        with needs("camera"):
            import av.video.reformatter

        self.skipped = 0  # damaged packets
        self._aspect = aspect
        # A converter is slow to set up and not safe to share, so `decode` and the frames have one each.
        self._to_colour = av.video.reformatter.VideoReformatter()
        self._colour_lock = threading.Lock()

    def play(self, path: StrPath) -> Generator[Frame, None, None]:
        frame = None
        with opened_video(path) as container:
            for frame in self.decode(container):
                yield frame
        if frame is None:
            raise ImageError(f"{path}: holds no frame that can be decoded")

    def decode(
        self, container: "InputContainer", live_packets: Iterable["Packet[Any]"] | None = None
    ) -> Iterator[Frame]:
        """The frames of the container's first video, with a clock that starts at 0.

        A live source reads the video's packets itself, so that it can time them.
        """
        from av.video.reformatter import VideoReformatter

        stream, to_planes = container.streams.video[0], VideoReformatter()
        # Raw H.264 and H.265 have no time stamps. Their stated rate is in the guess, not in the average.
        timeline = _Timeline(1 / float(stream.guessed_rate or stream.average_rate or 25))
        frames = self._decoded(stream, container.demux(stream) if live_packets is None else live_packets)
        if live_packets is None:
            frames = _without_stray_stamps(frames, RESTART / float(stream.time_base or 1))
        stated, coded = stream.sample_aspect_ratio, None
        for decoded, progressive in _deinterlaced(frames):
            # The container's shape of pixel overrules the codec's, until a new resolution brings another.
            current = stream.codec_context.sample_aspect_ratio
            coded = coded or current
            width = decoded.width * ((stated if current == coded else current) or current or Fraction(1))
            turns = round(decoded.rotation / 90)
            if self._aspect:
                width = decoded.height * Fraction(1 / self._aspect if turns % 2 else self._aspect)
            stamp = None if decoded.pts is None else float(decoded.pts * (stream.time_base or 0))
            yield self._wrap(progressive, round(width), timeline.advance(stamp), to_planes).rotated(turns)

    def _decoded(self, stream: "VideoStream", packets: Iterable["Packet[Any]"]) -> Iterator["VideoFrame"]:
        import av

        begun = False
        # To a decoder, an empty packet means the end. USB cameras send one now and then, and go on.
        for packet in chain((packet for packet in packets if packet.size), [None]):
            try:
                frames = stream.decode(packet)
            except av.FFmpegError:
                # The decoder recovers at the next key frame. A recording may well start between two.
                self.skipped += begun
                continue
            begun = begun or bool(frames)
            yield from frames

    def _wrap(self, decoded: "VideoFrame", width: int, clock: float, to_planes: "VideoReformatter") -> Frame:
        check_size(width, decoded.height)
        planar, name = decoded, decoded.format.name
        if name not in PLANAR or width != decoded.width:
            # From RGB, PyAV 14 would make limited levels and call them full.
            other = "yuvj420p" if decoded.format.is_rgb else "yuv420p"
            planar = to_planes.reformat(decoded, width, format=name if name in PLANAR else other)
        grey, *colour = map(_pixels, planar.planes)
        full = planar.color_range == FULL_RANGE or decoded.format.is_rgb or name.startswith(("yuvj", "gray"))

        is_709 = planar.colorspace == BT709
        # PyAV 14 goes by a frame's colour space only if it is told, and is given another to convert to.
        colours: Any = {"src_colorspace": "ITU709", "dst_colorspace": "ITU601"} if is_709 else {}

        def rgb() -> Pixels:
            with self._colour_lock:
                picture = self._to_colour.reformat(planar, format="rgb24", **colours)
                return np.asarray(picture.to_ndarray(), np.uint8)

        chroma = (colour[0], colour[1]) if colour else None
        return Frame(
            grey, clock, rgb, chroma, 0 if full else VIDEO_BLACK, bt709=planar.colorspace in (BT709, BT2020)
        )


def _without_stray_stamps(frames: Iterator["VideoFrame"], leap: float) -> Iterator["VideoFrame"]:
    """A stamp that leaps away from both of its neighbours is put between them."""
    before: int | None = None
    held: VideoFrame | None = None
    for frame in frames:
        if held is not None:
            assert before is not None and held.pts is not None
            if frame.pts is not None and 0 < frame.pts - before < abs(held.pts - before) / 2:
                held.pts = (before + frame.pts) // 2
            before = held.pts
            yield held
        leaps = before is not None and frame.pts is not None and abs(frame.pts - before) > leap
        held = frame if leaps else None
        if not leaps:
            before = frame.pts
            yield frame
    if held is not None:
        yield held


def _deinterlaced(frames: Iterator["VideoFrame"]) -> Iterator[tuple["VideoFrame", "VideoFrame"]]:
    """Each frame, and its picture without combing. From the first interlaced one on, they come one late."""
    for _, run in groupby(frames, lambda frame: (frame.width, frame.height, frame.format.name)):
        graph, waiting = None, deque["VideoFrame"]()
        for frame in chain(run, [None]):
            if graph is None and frame is not None and frame.interlaced_frame:
                graph = _deinterlacer(frame)
            if graph is not None:
                waiting.extend([] if frame is None else [frame])
                graph.vpush(frame)
                with suppress(BlockingIOError, EOFError):
                    while waiting:
                        progressive = graph.vpull()
                        yield waiting.popleft(), progressive
            elif frame is not None:
                yield frame, frame


def _deinterlacer(first: "VideoFrame") -> "Graph":
    from av.filter import Graph

    graph = Graph()
    source = graph.add_buffer(None, first.width, first.height, first.format, time_base=Fraction(1, 1000))
    graph.link_nodes(source, graph.add("yadif", "deint=interlaced"), graph.add("buffersink")).configure()
    return graph


class _Timeline:
    """Seconds since the first frame, from stamps that may be missing, out of order, or start again."""

    def __init__(self, period: float) -> None:
        self._period = period
        self._position, self._offset = -period, -np.inf

    def advance(self, stamp: float | None) -> float:
        if stamp is None:
            self._position += self._period
        else:
            if stamp + self._offset < self._position - RESTART:
                self._offset = self._position + self._period - stamp
            self._position = max(stamp + self._offset, self._position + 1e-4)
        return self._position


def _pixels(plane: "VideoPlane") -> Pixels:
    rows = np.frombuffer(memoryview(plane), np.uint8).reshape(-1, plane.line_size)
    return rows[: plane.height, : plane.width]
