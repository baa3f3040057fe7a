"""Reduced copies of a HEIC. Pillow's plug-in would hold it twice at its full size.

A phone stores a grid of small tiles, which FFmpeg can decode one at a time. PyAV does not pass on the grid's
size and rotation, so those are read from the header.
"""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from PIL import Image

from edgeface.errors import ImageError
from edgeface.images.video import opened_video

_LARGEST_TILE = 2048 * 1024  # pixels
_LARGEST_META, _MOST_BOXES = 1 << 20, 16
_BRAND = re.compile(rb"....ftyp(hei[cx]|mif1)", re.DOTALL)
_GRID = re.compile(rb"infe\x02.{7}grid", re.DOTALL)
_SIZE = re.compile(rb"\0\0\0\x14ispe\0{4}(.{8})", re.DOTALL)
_ROTATION = re.compile(rb"\0\0\0\x09irot(.)", re.DOTALL)
_MIRRORED_OR_CROPPED = re.compile(rb"\0\0\0(\x09imir|\x28clap)")


class Grid(NamedTuple):
    width: int  # as stored
    height: int
    quarter_turns: int  # anticlockwise, to make it upright

    @property
    def decoding_bytes(self) -> int:
        """About the most that `load_by_tiles` takes: its result, and FFmpeg's record of each tile."""
        return 6_000_000 + self.width * self.height * 3 // 5


def load_by_bands(path: Path, longest: int) -> Image.Image:
    """Upright, and under twice `longest`. It is decoded whole."""
    import pillow_heif

    decoded = pillow_heif.open_heif(path, remove_stride=False)
    data, stride, (width, height) = decoded.data, decoded.stride, decoded.size
    factor = max(1, max(width, height) // longest)
    shrunk = Image.new(decoded.mode, (-(-width // factor), -(-height // factor)))
    for top in range(0, height, rows := 64 * factor):
        size = width, min(rows, height - top)
        band = Image.frombytes(
            decoded.mode, size, bytes(data[top * stride : (top + rows) * stride]), "raw", decoded.mode, stride
        )
        shrunk.paste(band.reduce(factor), (0, top // factor))
    return shrunk


def grid_of(path: Path) -> Grid | None:
    """None for any other kind of file."""
    with suppress(OSError), path.open("rb") as file:
        meta = _meta_box(file) if _BRAND.match(file.peek(12)) else b""
        sizes = [struct.unpack(">II", size) for size in _SIZE.findall(meta)]
        if sizes and _GRID.search(meta) and b"hvcC" in meta and not _MIRRORED_OR_CROPPED.search(meta):
            width, height = max(sizes)  # the others are of tiles, thumbnails and depth maps
            return Grid(width, height, found[1][0] % 4 if (found := _ROTATION.search(meta)) else 0)
    return None


def is_cut(file: BinaryIO) -> bool:
    """Whether the file ends among its pixels. libheif would leave the missing tiles black."""
    length = os.fstat(file.fileno()).st_size
    return any(kind == b"mdat" and start + size > length for kind, start, size in _boxes(file))


def _meta_box(file: BinaryIO) -> bytes:
    """Apple puts it before the pixels, and Samsung after them."""
    sizes = (size for kind, _, size in _boxes(file) if kind == b"meta")
    return file.read(min(next(sizes, 0), _LARGEST_META))


def _boxes(file: BinaryIO) -> Iterator[tuple[bytes, int, int]]:
    """The kind, start and size of each part of the file, which is then positioned at that start."""
    start, length = 0, os.fstat(file.fileno()).st_size
    for _ in range(_MOST_BOXES):
        if start >= length:
            return
        file.seek(start)
        header = file.read(16)
        size = int.from_bytes(header[8:] if header[:4] == b"\0\0\0\1" else header[:4])
        file.seek(start)
        yield header[4:8], start, size
        start += size


def load_by_tiles(path: Path, grid: Grid, longest: int) -> Image.Image | None:
    """Upright and at most so long. None if the file's first pictures do not fill the grid."""
    width, height, quarter_turns = grid
    factor = 1 << ((max(width, height, 1) - 1) // longest).bit_length()  # which divides a tile's sides
    with suppress(ImageError), opened_video(path) as container:
        import av

        across, down = container.streams.video[0].width, container.streams.video[0].height
        if not 0 < across * down <= _LARGEST_TILE:
            return None
        columns, rows = -(-width // across), -(-height // down)
        tiles = [
            t for t in container.streams.video[: columns * rows] if (t.width, t.height) == (across, down)
        ]
        shrunk, pasted = Image.new("RGB", (-(-width // factor), -(-height // factor))), 0
        for packet in (packet for packet in container.demux(tiles) if packet.size and not packet.is_corrupt):
            # A stream's own decoder would keep its buffers until the file is closed.
            decoder = av.VideoCodecContext.create("hevc", "r")
            decoder.extradata, decoder.thread_count = packet.stream.codec_context.extradata, 1
            row, column = divmod(packet.stream_index - tiles[0].index, columns)
            for tile in (*decoder.decode(packet), *decoder.decode(None)):
                shrunk.paste(
                    Image.fromarray(tile.to_ndarray(format="rgb24")).reduce(factor),
                    (column * across // factor, row * down // factor),
                )
                pasted += 1
        if pasted == columns * rows > 1:  # a grid of one tile only crops it
            return shrunk.rotate(90 * quarter_turns, expand=True)
    return None
