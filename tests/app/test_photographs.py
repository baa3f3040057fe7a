"""What would not fit in memory is refused from its header."""

import io
import struct
from contextlib import nullcontext

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from edgeface.app import photographs
from edgeface.errors import ImageError
from edgeface.images import SAMPLE, load_picture


def read(path, longest=1280):
    with photographs.reduced(path, longest, nullcontext) as picture:
        return picture


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_huge_progressive_jpeg_is_refused_though_it_would_be_decoded_small(tmp_path):
    Image.new("RGB", (16, 16)).save(buffer := io.BytesIO(), "JPEG", progressive=True)
    small, huge = (b"\xff\xc2\0\x11\x08" + struct.pack(">HH", *size) for size in ((16, 16), (9000, 12_000)))
    (tmp_path / "huge.jpg").write_bytes(buffer.getvalue().replace(small, huge))
    with pytest.raises(ImageError, match=r"at 108 megapixels it would take 3\d\d MB"):
        read(tmp_path / "huge.jpg")


def test_only_a_jpeg_of_that_size_is_read_where_memory_is_short(tmp_path, monkeypatch):
    monkeypatch.setattr(photographs, "free_memory", lambda: 20e6)
    for name in ("a.jpg", "a.png", "a.webp"):
        Image.new("RGB", (2560, 1300)).save(tmp_path / name, method=0, compress_level=1)
    assert read(tmp_path / "a.jpg").width == 1280
    for name in ("a.png", "a.webp"):
        with pytest.raises(ImageError, match="10 MB is the limit; send a smaller copy"):
            read(tmp_path / name)


def test_a_heic_is_reduced_upright(tmp_path):
    pillow_heif.register_heif_opener()
    upright, exif = load_picture(SAMPLE).resize((603, 450)), Image.Exif()
    exif[0x0112] = 6
    upright.rotate(90, expand=True).save(
        tmp_path / "a.heic", exif=exif.tobytes(), enc_params={"preset": "ultrafast"}
    )
    picture = read(tmp_path / "a.heic", 201)
    assert np.abs(np.asarray(picture, float) - upright.reduce(3)).mean() < 4
