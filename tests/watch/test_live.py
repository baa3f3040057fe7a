"""Live sources: bursts, falling behind and failures."""

import io
import socketserver
import threading
import time
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain, islice
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from edgeface.images.frame import Frame
from edgeface.watch.config import SourceConfig
from edgeface.watch.sources import Source, SourceError, live, open_source
from edgeface.watch.sources.live import DeviceHung, LiveReader, Lost

VGA = np.zeros((480, 640), np.uint8)


class Scripted(Source):
    label, live = "scripted", True

    def __init__(self, frames):
        self.frames = frames

    def frames(self):
        raise NotImplementedError


@pytest.fixture
def reading():
    """A reader of frames with the given stamps, after which the source is silent."""
    done, readers = threading.Event(), []

    def reading(stamps, timeout=60):
        def frames():
            yield from (Frame(VGA, stamp, None) for stamp in stamps)
            done.wait()

        readers.append(LiveReader(Scripted(frames), timeout))
        return readers[-1]

    yield reading
    done.set()
    for reader in readers:
        reader.close()


@contextmanager
def running(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


def test_a_burst_is_delivered_whole_through_a_bounded_buffer(reading, until, monkeypatch):
    monkeypatch.setattr(live, "LATE", 60)
    sent = []
    reader = reading(sent.append(stamp) or stamp for stamp in 500 + np.arange(90) / 15)
    until(lambda: len(sent) > 26)
    time.sleep(0.1)
    assert len(sent) == 27
    clocks = [reader.next(60).clock for _ in range(90)]
    assert np.median(np.diff(clocks)) == pytest.approx(1 / 15, rel=0.01)
    assert (reader.skipped, reader.behind) == (0, None)


def test_the_silence_after_a_burst_is_no_loss(reading):
    reader = reading(range(10), timeout=0.05)
    assert all(isinstance(reader.next(60), Frame) for _ in range(10))
    assert reader.next(0.2) is None


def test_stamps_that_jump_do_not_move_the_clock(reading):
    reader = reading([0, 0.1, 3600, 3600.1, -7, -6.9])
    clocks = [reader.next(60).clock for _ in range(6 - reader.skipped)]
    assert all(np.diff(clocks) > 0)
    assert clocks[-1] < time.monotonic() + 1


def test_a_slow_reader_skips_to_the_present_and_says_so(reading, until, monkeypatch, caplog):
    monkeypatch.setattr(live, "LATE", 0.1)
    reader = reading(np.arange(60) / 1000)
    until(lambda: reader.skipped)
    assert "frames are skipped" in reader.behind
    assert caplog.text.count("scripted: falling behind") == 1


def test_a_stream_slower_than_its_stamps_is_reported(reading, until, monkeypatch):
    monkeypatch.setattr(live, "WINDOW", 0.2)
    monkeypatch.setattr(live, "LATE", 60)
    reader = reading(time.sleep(0.03) or stamp for stamp in np.arange(2000) / 100)
    assert "decoder is too slow" in until(lambda: reader.next(1) and reader.behind)


def test_falling_behind_shows_in_the_health(serve, nobody, until, monkeypatch):
    service = serve(nobody)
    until(lambda: service.status.frames)
    monkeypatch.setattr(live, "LATE", 0.05)
    monkeypatch.setattr(service.tracker, "step", lambda frame, **_: time.sleep(0.2) or [])
    until(lambda: service.status.health()["behind"])
    assert service.status.health()["skipped_frames"] > 0


@pytest.fixture
def hangs_once(monkeypatch):
    """A source whose first reader hangs after one frame. Later readers do `afterwards`."""
    monkeypatch.setattr(live, "HUNG", 0.1)
    released, readers = threading.Event(), []

    def hangs_once(afterwards, exclusive=False, **options):
        def first():
            yield Frame(VGA, 0, None)
            released.wait()
            yield Frame(VGA[:2], 1, None)

        source = Scripted(chain([first()], iter(afterwards, None)).__next__)
        source.exclusive = exclusive
        readers.append(LiveReader(source, 0.1, **options))
        assert isinstance(readers[-1].next(60), Frame)
        return readers[-1], released

    yield hangs_once
    released.set()
    for reader in readers:
        reader.close()


def working():
    while True:
        time.sleep(0.01)
        yield Frame(VGA, time.monotonic(), None)


def busy():
    raise SourceError("busy")
    yield


def test_a_hung_camera_comes_back_by_itself(hangs_once, until):
    reader, released = hangs_once(working)
    until(lambda: isinstance(reader.next(0.01), Frame))
    released.set()
    later = [reader.next(1) for _ in range(10)]
    assert {item.grey.shape for item in later if isinstance(item, Frame)} == {VGA.shape}


def test_a_device_that_a_hung_driver_holds_ends_the_run(hangs_once, until):
    reader, _ = hangs_once(busy, exclusive=True)
    with pytest.raises(DeviceHung, match="scripted: the driver has stopped answering"):
        until(lambda: isinstance(reader.next(0.01), Frame))


def test_it_does_not_end_other_cameras_that_nothing_would_restart(hangs_once, until):
    reader, _ = hangs_once(busy, exclusive=True, may_exit=False)
    until(lambda: reader.next(0.01) == Lost("busy"))
    assert {reader.next(0.05) for _ in range(8)} <= {Lost("busy"), Lost("the driver has stopped answering")}


def test_a_paused_process_does_not_blame_the_camera(reading, monkeypatch):
    reader = reading([0], timeout=5)
    assert isinstance(reader.next(60), Frame)
    monkeypatch.setattr(live, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 70))
    assert reader.next(0) is None


def test_the_reason_for_a_loss_is_the_latest(monkeypatch, until):
    monkeypatch.setattr(live, "FIRST_RETRY", 0.01)
    with closing(LiveReader(Scripted(chain([(x for x in ())], iter(busy, None)).__next__), 0.01)) as reader:
        until(lambda: reader.next(0.01) == Lost("busy"))
        assert {reader.next(0.01) for _ in range(10)} == {Lost("busy")}


@pytest.mark.parametrize("jump", [0.5, 5])
def test_stamps_that_keep_jumping_ahead_do_not_stretch_time(reading, monkeypatch, jump):
    monkeypatch.setattr(live, "LATE", 60)
    reader = reading([number / 10 + jump * (number // 20) for number in range(61)])
    clocks = [reader.next(60).clock for _ in range(61)]
    assert clocks[-1] - clocks[10] == pytest.approx(5, abs=0.1)


def test_retries_back_off(monkeypatch, until):
    monkeypatch.setattr(live, "FIRST_RETRY", 0.02)
    attempts = []

    def frames():
        attempts.append(time.monotonic())
        raise SourceError("absent")

    reader = LiveReader(Scripted(frames), timeout=1)
    until(lambda: len(attempts) >= 5)
    reader.close()
    assert all(np.diff(attempts[:5]) >= [0.02, 0.04, 0.08, 0.16])
    assert reader.next(0) == Lost("absent")


def test_hls_segments_of_six_seconds_lose_no_visit(film, one_face, nobody, make_service, tmp_path, until):
    visit = [nobody] * 55 + [one_face] * 15 + [nobody] * 5
    film(visit * 3, "door.m3u8", options={"hls_time": "6", "hls_list_size": "0"})
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with running(ThreadingHTTPServer(("127.0.0.1", 0), handler)) as port:
        service = make_service({"source.input": f"http://127.0.0.1:{port}/door.m3u8"})
        thread = threading.Thread(target=service.run)
        thread.start()
        try:
            until(lambda: service.status.events["source_lost"])
            assert service.status.events["enter"] >= 3
        finally:
            service.stop.set()
            thread.join()


def test_a_stream_without_stamps_goes_by_the_wall_clock(film, one_face):
    data = film([one_face[:64, :64]] * 50, "door.h264").read_bytes()

    class Camera(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(data)

    with running(socketserver.TCPServer(("127.0.0.1", 0), Camera)) as port:
        began = time.monotonic()
        with closing(open_source(SourceConfig(f"tcp://127.0.0.1:{port}")).frames()) as frames:
            clocks = [next(frames).clock for _ in range(50)]
    assert 50 / 121 < clocks[-1] < 50 / 119 + 5 * (time.monotonic() - began)


@contextmanager
def web_camera(content_type, body):
    class Camera(socketserver.StreamRequestHandler):
        def handle(self):
            while self.rfile.readline().strip():
                pass
            with suppress(OSError):
                self.wfile.write(f"HTTP/1.1 200 OK\r\nContent-Type: {content_type}\r\n\r\n".encode() + body)

    with running(socketserver.TCPServer(("127.0.0.1", 0), Camera)) as port:
        yield open_source(SourceConfig(f"http://127.0.0.1:{port}/stream"))


@pytest.mark.parametrize("first", [b"", b"--frame\r\n", b"\r\n--frame\r\n"])
def test_mjpeg_with_or_without_its_first_boundary(one_face, first):
    Image.fromarray(one_face).save(jpeg := io.BytesIO(), "JPEG")
    part = b"Content-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b" % (jpeg.tell(), jpeg.getvalue())
    body = first + (part + b"\r\n--frame\r\n") * 40
    with web_camera("multipart/x-mixed-replace;boundary=frame", body) as camera:
        frames = list(islice(camera.frames(), 38))
    assert np.abs(frames[-1].rgb() - one_face.astype(float)).mean() < 5


def test_a_web_page_is_not_taken_for_a_camera():
    page = web_camera("text/html", b"<html>Welcome</html>" * 500)
    with page as camera, pytest.raises(SourceError, match=r"Invalid data|Input/output"):
        next(camera.frames())
