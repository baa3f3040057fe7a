import av
import numpy as np
import pytest
from PIL import Image

from edgeface.errors import ImageError
from edgeface.watch.config import SourceConfig
from edgeface.watch.sources import SourceError, open_source, picamera


def read(path):
    return list(open_source(SourceConfig(str(path))).frames())


def differs(a, b):
    return np.abs(np.asarray(a, float) - b).mean()


def test_a_video_has_its_own_clock_and_no_padding(film, one_face):
    narrow = one_face[:, :470]
    frames = read(film([narrow] * 4))
    assert [frame.clock for frame in frames] == pytest.approx([0, 0.08, 0.16, 0.24])
    assert frames[0].grey.shape == (270, 470)
    assert np.corrcoef(frames[0].grey.ravel(), narrow[..., 1].ravel())[0, 1] > 0.98
    assert differs(frames[0].picture(), narrow) < 3


def test_aspect_restores_a_squeezed_picture(film, one_face, tmp_path):
    squeezed = Image.fromarray(one_face).resize((360, 270))
    (tmp_path / "folder").mkdir()
    squeezed.save(tmp_path / "folder" / "1.png")
    for path in (film([np.asarray(squeezed)]), tmp_path / "folder"):
        (frame,) = open_source(SourceConfig(str(path), aspect="16:9")).frames()
        assert differs(frame.picture(), one_face) < 3


def test_raw_h264_has_no_time_stamps(film, one_face):
    clocks = [frame.clock for frame in read(film([one_face] * 4, "raw.h264"))]
    assert len(clocks) == 4
    assert all(np.diff(clocks) > 0.01)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_phone_video_is_upright(film, one_face, turns):
    path = film([np.rot90(one_face, turns)] * 2)  # stored turned anticlockwise
    cos, sin = [(0, 1), (-1, 0), (0, -1)][turns - 1]  # to be shown turned clockwise
    data = bytearray(path.read_bytes())
    matrix = data.rindex(b"tkhd") + 44
    data[matrix : matrix + 20] = (np.array([cos, sin, 0, -sin, cos]) << 16).astype(">i4").tobytes()
    path.write_bytes(data)
    frame = read(path)[0]
    assert differs(frame.picture(), one_face) < 3
    assert np.corrcoef(frame.grey.ravel(), one_face[..., 1].ravel())[0, 1] > 0.98


def test_a_video_without_a_brightness_plane(tmp_path, one_face):
    with av.open(str(tmp_path / "packed.avi"), "w") as container:
        stream = container.add_stream("rawvideo", 10, width=480, height=270, pix_fmt="yuyv422")
        container.mux(stream.encode(av.VideoFrame.from_ndarray(one_face, format="rgb24")))
    assert differs(Image.fromarray(one_face).convert("L"), read(tmp_path / "packed.avi")[0].grey) < 12


def test_a_folder_plays_in_counting_order_past_a_broken_file(tmp_path):
    for number in (10, 2, 1):
        Image.new("L", (8, 8), number).save(tmp_path / f"frame{number}.png")
    (tmp_path / "frame3.png").write_text("broken")
    (tmp_path / "notes.txt").write_text("not a picture")
    source = open_source(SourceConfig(str(tmp_path)))
    assert [(frame.grey[0, 0], frame.clock) for frame in source.frames()] == [(1, 0), (2, 0.1), (10, 0.3)]
    assert source.skipped == 1


def test_what_is_not_a_source_is_named(tmp_path):
    with pytest.raises(ImageError, match="holds no pictures"):
        read(tmp_path)
    with pytest.raises(ImageError, match=r"door\.mp4: no such file"):
        read(tmp_path / "door.mp4")
    (tmp_path / "door.mp4").write_text("text")
    with pytest.raises(ImageError, match=r"door\.mp4: cannot be read as a video"):
        read(tmp_path / "door.mp4")


def test_an_unplugged_usb_camera_is_a_loss_and_not_a_crash():
    with pytest.raises(SourceError, match="No such file"):
        read("/dev/v4l/by-id/edgeface-test-absent")


def test_padding_is_sliced_off_all_three_planes(one_face):
    picture = Image.fromarray(one_face)
    y, u, v = picture.convert("YCbCr").split()
    planes = [(y, 32), (u.reduce(2), 16), (v.reduce(2), 16)]
    padded = np.concatenate([np.pad(plane, ((0, 0), (0, padding))).ravel() for plane, padding in planes])
    frame = picamera.yuv420_frame(padded.reshape(405, 512), (480, 270), 0.0)
    assert np.array_equal(frame.grey, y)
    assert np.array_equal(frame.cut_chroma(0, 0, 480, 270), np.stack([u.reduce(2), v.reduce(2)]))
    assert differs(frame.picture(), one_face) < 2


@pytest.mark.parametrize(
    ("sensor", "wanted", "sizes"),
    [
        ((3280, 2464), None, ((640, 480), (1640, 1232))),
        ((4608, 2592), None, ((640, 360), (2304, 1296))),
        ((3280, 2464), (1920, 1440), ((1920, 1440), (3280, 2464))),
    ],
)
def test_the_whole_field_of_view(sensor, wanted, sizes):
    assert picamera.choose_sizes(sensor, wanted) == sizes


def test_controls_are_set_only_where_offered():
    config = SourceConfig(exposure_compensation=1.0, focus=2.0, max_fps=20)
    fixed_focus = {"ExposureValue": (-8, 8, 0), "FrameDurationLimits": (20_000, 900_000, None)}
    controls = {"ExposureValue": 1.0, "FrameDurationLimits": (50_000, 50_000)}
    assert picamera.choose_controls(config, fixed_focus) == (controls, ["focus"])
    motorised = fixed_focus | {"AfMode": (0, 2, 0), "LensPosition": (0, 15, 1)}
    assert picamera.choose_controls(config, motorised) == (controls | {"AfMode": 0, "LensPosition": 0.5}, [])


def test_the_shutter_limit_trades_time_for_gain_in_each_exposure_mode():
    def tuning(shutter, gain):
        modes = {"normal": {"shutter": shutter, "gain": gain}}
        lux = {"rpi.lux": {"reference_shutter_speed": 27685}}
        return {"algorithms": [lux, {"rpi.agc": {"channels": [{"exposure_modes": modes}]}}]}

    limited = picamera.limit_shutter(tuning([100, 12_000, 64_000], [1, 2, 8]), 8000)
    assert limited == tuning([100, 8000, 8000], [1, 3, 64])
