"""A network camera, played by a small RTSP server on loopback."""

import base64
import re
import signal
import socket
import socketserver
import struct
import threading
import time
from contextlib import closing, suppress

import pytest

from edgeface.watch.config import SourceConfig
from edgeface.watch.sources import SourceError, open_source

SDP = "v=0\r\ns=door\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"
SOUND = "m=audio 0 RTP/AVP 0\r\na=control:audio\r\n"


class Session(socketserver.StreamRequestHandler):
    def handle(self):
        login = base64.b64encode(f"door:{self.server.password}".encode()).decode()
        with suppress(OSError):
            while (request := "".join(iter(lambda: self.rfile.readline().decode().lstrip(), ""))) != "":
                self.answer(request, login in request)
                if request.startswith("PLAY") and login in request:
                    threading.Thread(target=self.stream, daemon=True).start()
        self.over = True

    def answer(self, request, allowed):
        status = "200 OK" if allowed else '401 Unauthorized\r\nWWW-Authenticate: Basic realm="door"'
        body = self.server.sdp if request.startswith("DESCRIBE") else ""
        transport = re.findall(r"Transport: \S+", request)
        if self.server.udp_only and "interleaved" in request:
            status, transport = "461 Unsupported Transport", []
        if port := re.search(r"client_port=(\d+)", request):
            self.port = int(port[1])
        headers = [f"RTSP/1.0 {status}", re.search(r"CSeq: \d+", request)[0], "Session: 1", *transport]
        self.wfile.write("\r\n".join([*headers, f"Content-Length: {len(body)}", "", body]).encode())

    def stream(self):
        units, number = self.server.units, 0
        with suppress(OSError, ValueError), socket.socket(type=socket.SOCK_DGRAM) as self.udp:
            for tick in range(60_000):
                if hasattr(self, "over"):
                    break
                if self.server.playing.is_set():
                    header = struct.pack(">BBHII", 0x80, 0xE0, number, 3600 * number, 1)
                    self.send(0, header + units[number % len(units)])
                    number += 1
                if SOUND in self.server.sdp:
                    self.send(2, struct.pack(">BBHII", 0x80, 0, tick, 320 * tick, 2) + bytes(320))
                time.sleep(0.04)

    def send(self, channel, packet):
        if self.server.udp_only:
            self.udp.sendto(packet, ("127.0.0.1", self.port))
        else:
            self.wfile.write(struct.pack(">cBH", b"$", channel, len(packet)) + packet)


@pytest.fixture
def camera(film, one_face):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Session) as server:
        server.daemon_threads = True
        server.password, server.sdp, server.udp_only = "hunter2", SDP, False
        server.units = re.split(
            b"\0?\0\0\1", film([one_face[20:180, 150:310]] * 10, "door.h264").read_bytes()
        )[1:]
        server.playing = threading.Event()
        server.playing.set()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def frames_from(camera, login="door:hunter2@", **settings):
    address = f"rtsp://{login}127.0.0.1:{camera.server_address[1]}/live"
    return closing(open_source(SourceConfig(address, **settings)).frames())


def test_a_password_is_taken_as_typed(camera):
    camera.password = "a#b/c?d+e f@g"
    with frames_from(camera, "door:a#b/c?d+e f%40g@") as frames:
        assert next(frames).grey.shape == (160, 160)
    camera.password += "%41"
    with frames_from(camera, "", username="door", password=camera.password) as frames:
        assert next(frames).grey.shape == (160, 160)


def test_a_server_that_offers_only_udp(camera):
    camera.udp_only = True
    with frames_from(camera) as frames:
        assert next(frames).grey.shape == (160, 160)


def test_sound_does_not_keep_a_stream_without_video_open(camera):
    camera.sdp += SOUND
    with frames_from(camera, timeout=2.5) as frames:
        next(frames)
        camera.playing.clear()
        with pytest.raises(SourceError, match=r"no frame for 2\.5 s"):
            list(frames)


def test_a_stall_is_reported_and_mended_and_sigterm_ends_the_visit(watch, camera):
    port = camera.server_address[1]
    run = watch(
        f"rtsp://door:hunter2@127.0.0.1:{port}/live", config="source.timeout = 3\nevents.leave_after = 0.2"
    )
    assert "position" not in run.wait_for("enter")
    camera.playing.clear()
    assert run.wait_for("source_lost")["source"] == f"rtsp://127.0.0.1:{port}"
    assert run.wait_for("leave")["reason"] == "source_lost"
    camera.playing.set()
    run.wait_for("enter")
    run.process.send_signal(signal.SIGTERM)
    assert run.wait() == 0
    assert run.kinds[-6:] == ["enter", "source_lost", "leave", "source_restored", "enter", "leave"]
    assert run.events[-1]["reason"] == "stopped"
    assert "hunter2" not in run.stderr + str(run.events)


def test_a_wrong_password_is_reported_but_not_shown(watch, camera):
    run = watch(f"rtsp://door:hunter3@127.0.0.1:{camera.server_address[1]}/hunter5?key=hunter4")
    assert "401" in run.wait_for("source_lost")["reason"]
    run.process.send_signal(signal.SIGINT)
    assert run.wait() == 0
    assert "hunter" not in run.stderr + str(run.events)
    assert "Traceback" not in run.stderr
