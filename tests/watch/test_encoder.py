"""A clip's file: its indexed copy is used only if it plays."""

from dataclasses import replace

import av
import pytest
from PIL import Image

from edgeface.images.frame import Frame
from edgeface.watch.outputs import encoder


@pytest.fixture
def fragmented(tmp_path, one_face):
    frame, path = Frame.of(Image.fromarray(one_face), 0.0), tmp_path / "fragments.mp4"
    h264 = encoder.Encoder(frame, 1280)
    packets = [h264.encode(replace(frame, clock=number / 10))[0] for number in range(15)]
    writer = encoder.Mp4Writer(path, packets[0], {})
    for packet in packets:
        writer.add(packet)
    writer.finish()
    return path


def test_the_indexed_copy_plays_every_frame(fragmented, tmp_path):
    assert encoder.index(fragmented, tmp_path / "copy.mp4")
    with av.open(str(tmp_path / "copy.mp4")) as container:
        assert len(list(container.decode(video=0))) == 15


def test_a_copy_with_another_header_is_not_accepted(fragmented, tmp_path, monkeypatch):
    def open_with_a_bad_header(name, *arguments, open_=av.open, **options):
        copy = tmp_path / "copy.mp4"
        if name == str(copy) and not arguments:
            data = bytearray(copy.read_bytes())
            data[data.index(b"avcC") + 17] ^= 0x10  # in the sequence parameter set
            copy.write_bytes(data)
        return open_(name, *arguments, **options)

    monkeypatch.setattr(av, "open", open_with_a_bad_header)
    assert not encoder.index(fragmented, tmp_path / "copy.mp4")
