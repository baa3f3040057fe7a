"""The one place where pictures enter: files, PIL images and arrays become upright 8-bit pixels."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from edgeface.common.files import StrPath
from edgeface.errors import ImageError
from edgeface.images.colour import luma
from edgeface.images.decoding import SIGNATURE, decode, opened
from edgeface.images.graph_inputs import AnyPixels
from edgeface.images.layouts import Channels, Planes
from edgeface.images.pixels import Pixels, brighten, check_size, is_well_lit, sparse, to_8_bits
from edgeface.images.video import is_video

ImageSource = StrPath | Image.Image | NDArray[Any]

SAMPLE = Path(__file__).parents[1] / "samples" / "pilots.jpg"

_SUFFIX = re.compile(r"\.(avif|bmp|gif|hei[cf]|jfif|jpe?g|p[bgnp]m|png|tiff?|webp)", re.IGNORECASE)
_SYSTEM_NAMES = (".", "@eaDir", "$RECYCLE.BIN")
_EXIF_ORIENTATION = 0x0112
_FACE_REACH = 1.0  # in a box's longer sides from its centre: no gallery reads further


def load_pixels(source: ImageSource) -> Pixels | Image.Image:
    """The upright picture in 8 bits: a grey array, or RGB in whichever form needs no copy. Only read it."""
    if isinstance(source, np.ndarray):
        source = to_8_bits(source)
        if source.shape[2:] != (4,):
            return source
    image = _upright(source, copy=False)
    return np.asarray(image) if image.mode == "L" else image


def load_grey(source: ImageSource) -> Pixels:
    """The upright picture as a contiguous (H, W) array, brightened if it is dark. It may be read-only."""
    return to_grey(load_pixels(source))


def to_grey(pixels: Pixels | Image.Image) -> Pixels:
    return brighten(luma(pixels))


def grey_around(pixels: AnyPixels, boxes: Sequence[Sequence[float]]) -> Pixels:
    """`to_grey` for reading faces in these boxes. Of a well-lit colour array, the rest is left black."""
    if isinstance(pixels, np.ndarray) and pixels.ndim == 3:
        pixels = Channels(pixels, "RGB")
    if not isinstance(pixels, Channels):
        return to_grey(pixels.luma if isinstance(pixels, Planes) else pixels)
    grey = np.zeros(pixels.pixels.shape[:2], np.uint8)  # its pages cost nothing until they are written
    squares = [(x + w / 2, y + h / 2, 2 + _FACE_REACH * max(w, h)) for x, y, w, h in boxes]
    sample = luma(pixels._replace(pixels=sparse(pixels.pixels)).picture()).tobytes()
    if not is_well_lit(sample) or sum(4 * half**2 for *_, half in squares) >= grey.size:
        return to_grey(pixels.picture())
    for x, y, half in squares:
        left, top, right, bottom = (max(0, int(edge)) for edge in (x - half, y - half, x + half, y + half))
        grey[top:bottom, left:right] = luma(pixels.cut(left, top, right, bottom).picture())
    return grey


def load_picture(source: ImageSource) -> Image.Image:
    """The upright picture as a new RGB image, without the source's metadata."""
    picture = _upright(source, "RGB")
    picture.info = {}
    return picture


def upright_size(path: StrPath) -> tuple[int, int]:
    """The width and height that `load_picture` gives, from the header alone where the format allows."""
    with opened(path) as image:
        if image.format == "TIFF":
            image.load()
        return (image.height, image.width) if 5 <= _orientation(image) <= 8 else image.size


def _upright(source: ImageSource, mode: str | None = None, copy: bool = True) -> Image.Image:
    if isinstance(source, np.ndarray):
        return _convert(Image.fromarray(to_8_bits(source)), mode)
    if isinstance(source, str | os.PathLike):
        image, label = decode(source), os.fspath(source)
    elif isinstance(source, Image.Image):
        image, label = source, getattr(source, "filename", "") or "the PIL image"
    else:
        raise ImageError(f"got {type(source).__name__}; a picture is a path, a PIL image or a numpy array")
    try:
        check_size(*image.size)
        image.load()
        if not copy and image.mode == "RGB" and "transparency" not in image.info and _orientation(image) == 1:
            return image
        converted = _convert(image, mode)
    except (OSError, ValueError) as error:
        raise ImageError(f"{label}: {error}") from error
    if (orientation := _orientation(image)) == 1:
        return converted
    # Pillow writes the EXIF anew as it turns a picture, and fails on some cameras' other tags.
    converted.info = {}
    converted.getexif()[_EXIF_ORIENTATION] = orientation
    return ImageOps.exif_transpose(converted)


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow turns it while loading
        return 1
    try:
        return int(image.getexif().get(_EXIF_ORIENTATION, 1))
    except Exception:  # viewers, too, show a picture with damaged EXIF as it is stored
        return 1


def _convert(image: Image.Image, mode: str | None) -> Image.Image:
    """What a viewer shows on a white page. Pillow's own conversion clips deep pixels and drops alpha."""
    mode = mode or ("L" if Image.getmodebase(image.mode) == "L" else "RGB")
    if image.mode.startswith(("I", "F")):
        return Image.fromarray(to_8_bits(np.asarray(image))).convert(mode)
    if image.mode in ("RGBA", "RGBa", "LA", "PA") or "transparency" in image.info:
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
        if alpha.getbbox():  # a fourth channel that is zero throughout is padding, as in a screen grab
            page = Image.new("RGB", image.size, "white")
            page.paste(image, mask=alpha)
            return page.convert(mode)
    return (image.convert("RGB") if image.mode == "LAB" else image).convert(mode)


def find_images(paths: Iterable[StrPath]) -> list[Path]:
    """Each file as given, and the pictures under each folder in sorted order, without hidden ones.

    A folder that cannot be listed is returned itself, so that loading it names the cause.
    """
    found: list[Path] = []
    for path in map(Path, paths):
        found += _pictures_under(path, frozenset()) if os.path.isdir(path) else [path]  # noqa: PTH112
    return list(dict.fromkeys(found))


def _pictures_under(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    try:
        real = folder.resolve()
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        yield folder
        return
    if real in above:  # a link back to a folder that is being searched
        return
    for entry in entries:
        if entry.name.startswith(_SYSTEM_NAMES):
            continue
        path = folder / entry.name
        named = bool(_SUFFIX.fullmatch(path.suffix))
        try:
            if entry.is_dir():
                yield from _pictures_under(path, above | {real})
            elif entry.is_file():
                yield from [path] if named or _starts_like_a_picture(path) else []
            else:
                entry.stat()  # a broken link raises; a pipe, which would block, is passed over
        except OSError:
            yield from [path] if named else []


def _starts_like_a_picture(path: Path) -> bool:
    with path.open("rb", buffering=0) as file:
        return bool(SIGNATURE.match(file.read(32))) and not is_video(path)
