"""One visit as cameras and recorders deliver it. `detect`, `enroll`, `train` and `watch` share the reader."""

import json
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from edgeface.cli import main
from edgeface.errors import ImageError
from edgeface.images.video import VideoReader, read_frames

RATE, LENGTH, SIZE = 5, 10, (480, 360)


@pytest.fixture(scope="module")
def pictures(videos):
    return [picture.resize(SIZE) for _, picture in read_frames(videos / "signer.mkv", 1 / RATE)][:LENGTH]


def write(path, pictures, codec="h264", container=None, size=SIZE, aspect=1, start=0, pixels="yuv420p"):
    options = {"preset": "ultrafast", "x265-params": "log-level=none:pools=none", "crf": "18", "qmax": "3"}
    with av.open(str(path), "w", format=container) as out:
        stream = out.add_stream(
            codec, RATE, options=options if codec == "mjpeg" else options | {"qmax": "51"}
        )
        stream.width, stream.height, stream.pix_fmt = *size, pixels
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        for number, picture in enumerate(pictures, start):
            frame = av.VideoFrame.from_image(picture.resize(size))
            frame.pts = number
            out.mux(stream.encode(frame))
        out.mux(stream.encode())
    return path.read_bytes()


def run(*arguments):
    runner = CliRunner()
    runner.mix_stderr = False  # as it is from click 8.2 on
    result = runner.invoke(main, [*map(str, arguments), "--json"])
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


def check_one_visit(path, frames, rate=RATE):
    results = run("detect", path, "--every", 0)
    assert [result["position"] for result in results] == pytest.approx(np.arange(frames) / rate, abs=0.01)
    assert sum(bool(result["faces"]) for result in results) >= 0.6 * frames
    enter, leave = run("watch", path)
    assert (enter["event"], leave["event"]) == ("enter", "leave")
    assert leave["position"] == pytest.approx(results[-1]["position"], abs=0.1)
    return results


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("camera.ts", {}),
        ("camera.flv", {}),
        ("camera.264", {"container": "h264"}),
        ("camera.h265", {"codec": "libx265", "container": "hevc"}),
        ("tall-pixels.mp4", {"size": (240, 360), "aspect": 2}),
        ("wide-pixels.mkv", {"size": (960, 360), "aspect": "1/2"}),
    ],
)
def test_detect_and_watch_agree(tmp_path, pictures, name, options):
    write(tmp_path / name, pictures, **options)
    result = check_one_visit(tmp_path / name, LENGTH)[0]
    assert (result["width"], result["height"]) == SIZE


def test_bare_jpegs_are_a_video_of_25_frames_a_second(tmp_path, pictures):
    write(tmp_path / "camera.mjpg", pictures, "mjpeg", "mjpeg", pixels="yuvj420p")
    check_one_visit(tmp_path / "camera.mjpg", LENGTH, rate=25)


def test_joined_recordings_play_on(tmp_path, pictures):
    (tmp_path / "joined.mts").write_bytes(2 * write(tmp_path / "one.ts", pictures))
    check_one_visit(tmp_path / "joined.mts", 2 * LENGTH)
    assert [result["position"] for result in run("detect", tmp_path / "joined.mts")] == [0, 1, 2, 3]


def test_a_drop_in_resolution_is_still_one_visit(tmp_path, pictures):
    large = write(tmp_path / "large.ts", pictures, size=(960, 720))
    small = write(tmp_path / "small.ts", pictures[::-1], start=LENGTH)
    (tmp_path / "shrinks.ts").write_bytes(large + small)
    check_one_visit(tmp_path / "shrinks.ts", 2 * LENGTH)


@pytest.mark.parametrize(
    ("codec", "pixels", "aspect"),
    [
        ("h264", "yuv420p", 1),
        ("h264", "yuv420p", 2),
        ("mjpeg", "yuvj422p", 1),
        ("mjpeg", "yuvj422p", 2),
        ("rawvideo", "yuyv422", 1),
        ("rawvideo", "nv12", 1),
        ("ffv1", "yuv420p10le", 1),
        ("png", "rgb24", 2),
    ],
)
def test_a_cut_has_the_levels_and_colours_of_a_jpeg(tmp_path, pictures, codec, pixels, aspect):
    write(tmp_path / "a.nut", pictures[:1], codec, size=(480 // aspect, 360), aspect=aspect, pixels=pixels)
    (frame,) = VideoReader().play(tmp_path / "a.nut")
    frame, edges = frame.rotated(1, hflip=True), (60, 120, 260, 300)
    picture = pictures[0].transpose(Image.Transpose.TRANSVERSE)
    grey, *colour = picture.crop(edges).convert("YCbCr").split()
    chroma = frame.cut_chroma(*edges)
    assert np.abs(frame.cut_grey(*edges) - np.asarray(grey, float)).mean() < 3
    assert np.abs(chroma - np.stack([c.resize(chroma.shape[:0:-1]) for c in colour], dtype=float)).mean() < 2
    assert np.abs(frame.rgb() - np.asarray(picture, float)).mean() < 4


def test_an_empty_packet_does_not_end_a_camera(tmp_path, pictures):
    write(tmp_path / "usb.avi", pictures, "mjpeg", pixels="yuvj422p")
    with av.open(str(tmp_path / "usb.avi")) as container:
        packets = list(container.demux())
        packets.insert(3, av.Packet())
        camera = SimpleNamespace(streams=container.streams, demux=lambda _: packets)
        assert len(list(VideoReader().decode(camera))) == LENGTH


def test_damage_costs_one_frame_and_is_reported(tmp_path, pictures):
    data = write(tmp_path / "a.avi", pictures, "mjpeg", pixels="yuvj420p")
    start = data.index(b"\xff\xd8", len(data) // 2)
    (tmp_path / "a.avi").write_bytes(data[:start] + bytes(2000) + data[start + 2000 :])
    frames = []
    with pytest.raises(ImageError, match="parts that could not be read: 1"):
        frames.extend(read_frames(tmp_path / "a.avi"))
    assert len(frames) == LENGTH - 1


def test_a_walk_in_an_interlaced_video_is_not_combed(tmp_path, pictures):
    still = np.asarray(pictures[0])
    with av.open(str(tmp_path / "woven.ts"), "w") as out:
        options = {"preset": "ultrafast", "crf": "15", "flags": "+ildct+ilme", "x264-params": "tff=1"}
        stream = out.add_stream("h264", 25, options=options, width=480, height=360)
        for number in range(6):
            woven = np.roll(still, 24 * number, axis=1)
            woven[1::2] = np.roll(woven, 12, axis=1)[1::2]
            out.mux(stream.encode(av.VideoFrame.from_ndarray(woven, "rgb24")))
        out.mux(stream.encode())
    frames = list(read_frames(tmp_path / "woven.ts"))
    assert [seconds for seconds, _ in frames] == pytest.approx(np.arange(6) / 25)

    def combing(picture):
        return np.abs(np.diff(np.asarray(picture, float), axis=0)).mean()

    assert combing(woven) > 3 * combing(still)
    assert max(combing(picture) for _, picture in frames) < 1.3 * combing(still)


@pytest.mark.parametrize(("stamps", "seconds"), [([0, 1, 27, 3, 4], [0, 1, 2, 3, 4]), ([0, 1, 27, 28], None)])
def test_one_stray_stamp_is_mended_and_a_real_gap_is_kept(tmp_path, pictures, stamps, seconds):
    write(tmp_path / "plain.mkv", pictures[: len(stamps)], size=(64, 48))
    with av.open(str(tmp_path / "plain.mkv")) as source, av.open(str(tmp_path / "odd.mkv"), "w") as out:
        stream = out.add_stream_from_template(source.streams.video[0], opaque=True)
        for packet, stamp in zip(source.demux(), stamps, strict=False):
            packet.pts, packet.stream = stamp * 1000 // RATE, stream
            out.mux(packet)
    found = [RATE * position for position, _ in read_frames(tmp_path / "odd.mkv")]
    assert found == pytest.approx(seconds or stamps)
