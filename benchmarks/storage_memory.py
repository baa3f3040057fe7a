"""The memory of `edgeface watch` and its enrolment worker together, under a cap, on Linux.

    python benchmarks/storage_memory.py [--size 1920x1080] [--cap 230] [--features NETWORK.onnx]

One H.264 camera on the loopback address shows a visit again and again, with clips, movement and an open live
view. A visit is named, and photographs in the formats and sizes of phones are uploaded. Then the service
starts as after an upgrade, with those photographs and a video in an album of the user's own.

The cap is a watchdog, not the kernel's: the service is told of it as by `ulimit -m`, and is killed if the
resident memory of its processes adds up to more. "Own" leaves out the libraries' pages.
"""

import argparse
import io
import itertools
import json
import re
import resource
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import av
import numpy as np
import pillow_heif
from PIL import Image

from edgeface.common.files import scratch_folder
from edgeface.images.video import read_frames

DATA = Path(__file__).parents[1] / "tests" / "data"
FILM, OLD_FOLDER = DATA / "videos" / "head-turn.mp4", DATA / "history-1" / "recordings"
FPS = 10
QUICK_HEIC = {"enc_params": {"preset": "ultrafast"}, "quality": 50, "tile_size": 512}
PHOTOGRAPHS: dict[str, dict[str, Any]] = {  # named by their megapixels
    "2.jpg": {},  # as the page sends any photograph that the browser can show
    "12.jpg": {},
    "108.jpg": {},
    "12-progressive.jpg": {"progressive": True},
    "108-progressive.jpg": {"progressive": True},
    "12.heic": QUICK_HEIC,
    "24.heic": QUICK_HEIC,
    "4.png": {"compress_level": 1},
    "24.png": {"compress_level": 1},
    "3.webp": {"method": 0},
    "24.webp": {"method": 0},
}


def make_inputs(folder: Path, size: tuple[int, int]) -> Path:
    """The photographs, and the camera's film, which is returned."""
    pillow_heif.register_heif_opener()
    pictures = [picture for _, picture in read_frames(FILM, 1 / FPS)]
    last, film = pictures[-1], folder / "camera-{}x{}.mp4".format(*size)
    for name, options in PHOTOGRAPHS.items():
        if not (folder / name).exists():
            scale = (int(re.split(r"\D", name)[0]) * 1e6 / (last.width * last.height)) ** 0.5
            last.resize((round(scale * last.width), round(scale * last.height))).save(
                folder / name, **options
            )
    if not film.exists():
        with av.open(str(film), "w") as container:
            options = {"preset": "veryfast", "bf": "0", "refs": "2", "g": str(2 * FPS)}
            stream = container.add_stream("h264", FPS, options)
            stream.width, stream.height = size
            for picture in [*pictures, *[last] * 2 * FPS, *[Image.new("RGB", last.size, "grey")] * 5 * FPS]:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24")))
            container.mux(stream.encode(None))
    return film


def start_camera(film: Path) -> str:
    class Camera(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            began, numbers, buffer = time.monotonic(), itertools.count(), io.BytesIO()
            with suppress(OSError), av.open(buffer, "w", "mpegts", {"flush_packets": "1"}) as sent:
                while True:
                    with av.open(str(film)) as source:
                        if not sent.streams:
                            sent.add_stream_from_template(source.streams.video[0])
                        for packet in filter(lambda packet: packet.size, source.demux()):
                            packet.pts = packet.dts = number = next(numbers)
                            packet.stream, packet.time_base, packet.duration = (
                                sent.streams[0],
                                Fraction(1, FPS),
                                1,
                            )
                            sent.mux(packet)
                            time.sleep(max(0.0, began + number / FPS - time.monotonic()))
                            self.wfile.write(buffer.getvalue())
                            buffer.truncate(buffer.seek(0))

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Camera)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/"


def status(process: int, key: str) -> int:
    found = re.search(rf"{key}:\s*(\d+) kB", Path(f"/proc/{process}/status").read_text())
    return 1024 * int(found[1]) if found else 0


class Service:
    def __init__(self, process: "subprocess.Popen[str]", folder: Path, cap: float) -> None:
        self._process, self._folder, self._cap = process, folder, cap
        self._own = self._resident = 0
        threading.Thread(target=self._meter, daemon=True).start()
        assert process.stderr
        self._address = next(line for line in process.stderr if "the page is at" in line).split()[-1]
        threading.Thread(target=process.stderr.read, daemon=True).start()
        threading.Thread(target=self._look, daemon=True).start()

    def ask(self, path: str, body: bytes | None = None, method: str | None = None) -> Any:
        request = Request(self._address + path, body, {"Content-Type": "application/json"}, method=method)
        try:
            return json.load(urlopen(request))
        except HTTPError as error:
            return json.load(error)

    def report(self, step: str, outcome: object = "", wait: float = 2) -> None:
        time.sleep(wait)
        while (state := self._state())["gallery_is_behind"] and not state["gallery_problem"]:
            assert self._process.poll() is None
            time.sleep(0.5)
        time.sleep(0.5)
        health = self.ask("health")
        assert health["ok"], health
        problems = " ".join(health["problems"].values())
        print(
            f"{self._own / 1e6:4.0f} {self._resident / 1e6:8.0f}  {step}  {outcome}  {problems}", flush=True
        )
        Path(f"/proc/{self._process.pid}/clear_refs").write_text("5")  # which starts VmHWM afresh
        self._own = self._resident = 0

    def _state(self) -> Any:
        return json.loads((self._folder / "state.json").read_text())

    def _look(self) -> None:
        while self._process.poll() is None:
            with suppress(OSError):
                urlopen(f"{self._address}frame.jpg").read()
            time.sleep(0.5)

    def _meter(self) -> None:
        pid = self._process.pid
        while self._process.poll() is None:
            with suppress(OSError):
                tasks = Path(f"/proc/{pid}/task").iterdir()
                children = [int(child) for task in tasks for child in (task / "children").read_text().split()]
                # Until it has started its own program, a child shares all of its parent's memory.
                family = [
                    pid,
                    *(p for p in children if b"app.worker" in Path(f"/proc/{p}/cmdline").read_bytes()),
                ]
                self._own = max(self._own, sum(status(process, "RssAnon") for process in family))
                self._resident = max(self._resident, sum(status(process, "VmHWM") for process in family))
            if self._resident > self._cap:
                print(f"killed at {self._resident / 1e6:.0f} MB")
                self._process.kill()
                return
            time.sleep(0.02)


@contextmanager
def running(folder: Path, camera: str, cap: float, features: Path | None = None) -> Iterator[Service]:
    network = f"[detection]\nfeatures = {json.dumps(str(features.absolute()))}" if features else ""
    (config := folder.with_suffix(".toml")).write_text(
        f"[storage]\nfolder = '{folder}'\nclips = true\n{network}"
    )
    command = [
        sys.executable,
        "-m",
        "edgeface",
        "watch",
        camera,
        f"--config={config}",
        "--motion",
        "--page=0",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            resource.prlimit(process.pid, resource.RLIMIT_RSS, (int(cap), int(cap)))
            yield Service(process, folder, cap)
        finally:
            process.terminate()
            process.wait()


def measure(folder: Path, inputs: Path, camera: str, cap: float, features: Path | None) -> None:
    print(" own resident  MB")
    with running(folder, camera, cap) as service:
        service.report("watching", wait=20)
        visit = service.ask("api/visits?kind=stranger")["visits"][-1]
        service.report(
            "naming a visit", service.ask(f"api/visits/{visit['id']}/name?name=Ada", b'{"also": []}')
        )
        for name in PHOTOGRAPHS:
            answer = service.ask("api/person/picture?name=Ada&sure", (inputs / name).read_bytes())
            service.report(name, answer.get("error", "added"))
        service.report("watching with a gallery", wait=10)

    (album := folder / "people" / "Ada" / "own").mkdir()
    for file in (FILM, *(inputs / name for name in PHOTOGRAPHS)):
        shutil.copy(file, album)
    shutil.copy(OLD_FOLDER / "people.onnx", folder)
    shutil.copytree(OLD_FOLDER / "people", folder / "people", dirs_exist_ok=True)
    for network in dict.fromkeys([None, features]):
        with running(folder, camera, cap, network) as service:
            service.report("a user's own network" if network else "an upgrade, with an album", wait=10)
            pictures = service.ask("api/person?name=Ada")["pictures"]
            print(
                *(f"{'':15}{picture['remark']}\n" for picture in pictures if picture["remark"]),
                sep="",
                end="",
            )
            if network == features:
                service.report("forgetting", service.ask("api/person?name=Ada", b'{"also": []}', "DELETE"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--size", default="1920x1080", help="of the camera's frames")
    parser.add_argument("--cap", type=float, default=230, metavar="MB")
    parser.add_argument("--features", type=Path, help="a network for detection.features, to be tried last")
    parser.add_argument(
        "--inputs", type=Path, help="a folder that keeps the film and photographs between runs"
    )
    arguments = parser.parse_args()
    width, height = map(int, arguments.size.split("x"))
    with scratch_folder() as folder:
        inputs = arguments.inputs or folder
        camera = start_camera(make_inputs(inputs, (width, height)))
        measure(folder / "recordings", inputs, camera, 1e6 * arguments.cap, arguments.features)


if __name__ == "__main__":
    main()
