"""The memory of the service and its enrolment worker together, under a cap, on Linux.

    python benchmarks/storage_memory.py [FILM] [--cap 230]

One camera plays the film in a loop, with clips, movement and the page. A visit is named, and its last frame
is uploaded as photographs in the formats and sizes of phones. This script stands in for a small device: the
service is told that it has only what is left under the cap, and is killed if it goes over.
"Own" is the memory that the system cannot take back, which the cap applies to together with CODE. "Resident"
adds every page of a library that was ever touched, each counted once.
"""

import argparse
import http.client
import io
import json
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from edgeface.common.files import scratch_folder
from edgeface.watch.config import SourceConfig, load_config
from edgeface.watch.sources import Source, open_source
from edgeface.watch.sources.base import Frames

FILM = Path(__file__).parents[1] / "tests" / "data" / "videos" / "head-turn.mp4"
CODE = 30e6  # bytes of the cap that are left for the libraries' code in use
QUICK_HEIC = {"enc_params": {"preset": "ultrafast"}, "quality": 50, "tile_size": 512}
PHOTOGRAPHS: list[tuple[str, int, dict[str, Any]]] = [
    ("JPEG", 12, {}),
    ("JPEG", 108, {}),
    ("JPEG", 12, {"progressive": True}),
    ("JPEG", 108, {"progressive": True}),
    ("HEIF", 12, QUICK_HEIC),
    ("HEIF", 24, QUICK_HEIC),
    ("PNG", 4, {"compress_level": 1}),
    ("PNG", 12, {"compress_level": 1}),
    ("PNG", 24, {"compress_level": 1}),
    ("WEBP", 3, {"method": 0}),
    ("WEBP", 24, {"method": 0}),
]


class Looped(Source):
    label, live = "film", True

    def __init__(self, film: Path) -> None:
        self._film = film

    def frames(self) -> Frames:
        while True:
            began = time.monotonic()
            for frame in open_source(SourceConfig(str(self._film))).frames():
                time.sleep(max(0.0, began + frame.clock - time.monotonic()))
                yield replace(frame, clock=time.monotonic())


def status(process: int | str, key: str) -> int:
    found = re.search(rf"{key}:\s*(\d+) kB", Path(f"/proc/{process}/status").read_text())
    return 1024 * int(found[1]) if found else 0


def serve(film: Path, folder: Path, cap: float) -> None:
    from edgeface.app import photographs
    from edgeface.app.application import App

    Image.MAX_IMAGE_PIXELS = None  # the command raises this limit too
    vars(photographs)["free_memory"] = lambda: cap - CODE - status("self", "RssAnon")
    settings = {"storage.folder": folder, "storage.clips": True, "events.motion": True, "page.port": 0}
    app = App(load_config(None, settings), sources={"camera": Looped(film)})

    def tell_port() -> None:
        while app.port is None:
            time.sleep(0.05)
        (folder / "port").write_text(str(app.port))

    threading.Thread(target=tell_port, daemon=True).start()
    app.run()


class Meter(threading.Thread):
    def __init__(self, service: "subprocess.Popen[bytes]", cap: float) -> None:
        super().__init__(daemon=True)
        self.own = self.resident = 0
        self._service, self._cap = service, cap

    def run(self) -> None:
        while self._service.poll() is None:
            with suppress(OSError):
                tasks = Path(f"/proc/{self._service.pid}/task").iterdir()
                family = [
                    self._service.pid,
                    *(int(p) for t in tasks for p in (t / "children").read_text().split()),
                ]
                # Until it has started its own program, a child shares all of its parent's memory.
                family[1:] = [
                    p for p in family[1:] if b"app.worker" in Path(f"/proc/{p}/cmdline").read_bytes()
                ]
                mapped = self._mapped(family)
                for _ in range(40):
                    own = sum(status(process, "RssAnon") for process in family)
                    self.own, self.resident = max(self.own, own), max(self.resident, own + mapped)
                    time.sleep(0.005)
            if self.own + CODE > self._cap:
                self._service.kill()

    def _mapped(self, family: list[int]) -> int:
        resident: dict[tuple[str, str], int] = {}
        for process in family:
            text = Path(f"/proc/{process}/smaps").read_text()
            pattern = r"^\S+ \S+ (\S+) \S+ [1-9]\d* +(/.*)\n(?:.*\n)*?Rss: +(\d+)(?:.*\n)*?Anonymous: +(\d+)"
            for offset, file, rss, anonymous in re.findall(pattern, text, re.MULTILINE):
                resident[file, offset] = max(resident.get((file, offset), 0), int(rss) - int(anonymous))
        return 1024 * sum(resident.values())


def photographs_of(film: Path) -> Iterator[tuple[str, bytes]]:
    import pillow_heif

    pillow_heif.register_heif_opener()
    *_, last = open_source(SourceConfig(str(film))).frames()
    picture = last.picture()
    for kind, megapixels, options in PHOTOGRAPHS:
        scale, buffer = (megapixels * 1e6 / (picture.width * picture.height)) ** 0.5, io.BytesIO()
        picture.resize((round(scale * picture.width), round(scale * picture.height))).save(
            buffer, kind, **options
        )
        yield (
            f"{megapixels} megapixels, {'progressive ' * ('progressive' in options)}{kind}",
            buffer.getvalue(),
        )


def measure(film: Path, folder: Path, cap: float, service: "subprocess.Popen[bytes]") -> None:
    def ask(path: str, body: bytes | None = None) -> Any:
        with closing(
            http.client.HTTPConnection("127.0.0.1", int((folder / "port").read_text()))
        ) as connection:
            connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
            return json.loads(connection.getresponse().read())

    def report(step: str, outcome: str = "") -> None:
        time.sleep(2)
        while json.loads((folder / "state.json").read_text())["gallery_is_behind"]:
            assert not (health := ask("/health"))["problems"], health
            time.sleep(0.5)
        assert ask("/health")["ok"]
        print(f"{meter.own / 1e6:4.0f} {meter.resident / 1e6:8.0f}  {step}  {outcome}", flush=True)
        meter.own = meter.resident = 0

    (meter := Meter(service, cap)).start()
    time.sleep(15)
    print(" own resident  MB")
    report("watching")
    visit = ask("/api/visits?kind=stranger")["visits"][0]
    report(
        "naming a visit", " ".join(ask(f"/api/visits/{visit['id']}/name?name=Ada", b'{"also": []}')["notes"])
    )
    for step, data in photographs_of(film):
        report(step, ask("/api/person/picture?name=Ada&sure", data).get("error", "added"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("film", type=Path, nargs="?", default=FILM)
    parser.add_argument("--cap", type=float, default=230, metavar="MB")
    parser.add_argument("--serve", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        serve(arguments.film, arguments.serve, 1e6 * arguments.cap)
        return
    with scratch_folder() as folder:
        command = [sys.executable, *sys.argv, "--serve", str(folder)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as service:
            try:
                measure(arguments.film, folder, 1e6 * arguments.cap, service)
            finally:
                if service.poll() is not None:
                    print("the service went over the cap, or failed")
                service.terminate()


if __name__ == "__main__":
    main()
