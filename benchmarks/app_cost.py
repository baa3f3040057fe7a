"""What the app costs, on Linux: CPU time with nobody viewing, memory, and answers from a long history.

    python benchmarks/app_cost.py FILMS/visits.mp4 [--rounds N] [--only cpu|memory|history]

The film is from watch_film.py. Every run is a process of its own, so loading the libraries counts.
"""

import argparse
import compileall
import http.client
import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import numpy as np

import edgeface
from edgeface.common.files import scratch_folder
from edgeface.face import Face
from edgeface.watch.config import SourceConfig, load_config
from edgeface.watch.sources import Source, open_source
from edgeface.watch.sources.base import Frames

if TYPE_CHECKING:
    from edgeface.app.application import App

VISITS = 100_000
MEMORY_SECONDS = 20


class Played(Source):
    """The film as a camera would give it."""

    label, live = "film", True

    def __init__(self, film: Path) -> None:
        self._film = film

    def frames(self) -> Frames:
        began = time.monotonic()
        for frame in open_source(SourceConfig(str(self._film))).frames():
            time.sleep(max(0.0, began + frame.clock - time.monotonic()))
            yield replace(frame, clock=time.monotonic())


@contextmanager
def running(settings: dict[str, Any], film: Path) -> Iterator["App"]:
    from edgeface.app.application import App

    config = load_config(None, settings | {"page.port": 0})
    app = App(config, sources={camera.camera: Played(film) for camera in config.each_camera()})
    thread = threading.Thread(target=app.run)
    thread.start()
    while app.port is None and thread.is_alive():
        time.sleep(0.05)
    try:
        yield app
    finally:
        app.stop.set()
        thread.join()


def ask(app: "App", path: str, body: object = None) -> Any:
    with closing(http.client.HTTPConnection("127.0.0.1", app.port)) as connection:
        sent = None if body is None else json.dumps(body)
        connection.request("POST" if sent else "GET", path, sent, {"Content-Type": "application/json"})
        response = connection.getresponse()
        content = response.read()
    assert response.status == 200, (path, content)
    return json.loads(content) if content.startswith(b"{") else content


def watch_alone(film: Path, folder: Path) -> float:
    from edgeface.app.application import App

    App(load_config(None, {"source.input": str(film), "storage.folder": folder})).run()
    return time.process_time()


def watch_with_app(film: Path, folder: Path) -> float:
    from edgeface.app.application import App

    App(load_config(None, {"source.input": str(film), "storage.folder": folder, "page.port": 0})).run()
    return time.process_time()


def memory(film: Path, folder: Path) -> float:
    """Peak megabytes with two cameras, clips, a gallery made on the page, and a viewer of both."""
    cameras = {key: {"source": {"input": key}} for key in ("door", "garden")}
    with running({"cameras": cameras, "storage.folder": folder, "storage.clips": True}, film) as app:
        assert app.gallery
        named, end = False, time.monotonic() + MEMORY_SECONDS
        while time.monotonic() < end or not app.gallery.names:
            time.sleep(0.3)
            for visit in ask(app, "/api/latest")["visits"]:
                ask(app, f"/frame.jpg?camera={visit['camera']}")
                if visit["snapshot"] and not named:
                    named = not ask(app, f"/api/visits/{visit['id']}/name?name=Ada", {"also": []})["notes"]
        time.sleep(5)
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert peak
    return int(peak[1]) * 1024 / 1e6


def history(film: Path, folder: Path) -> dict[str, list[float]]:
    """Milliseconds of each of the page's questions, over HTTP, with a camera running."""
    from edgeface.comparison import Comparer, unit
    from edgeface.storage import FaceData, Store, Visit

    random, now = np.random.default_rng(0), time.time()
    names = itertools.cycle([None, "Ada", None, "Ben", "Ada", None, *(f"Friend {n}" for n in range(5))])
    visits = [
        Visit(f"{n:016x}", "face", "door" if n % 3 else "garden", start, start + 5, next(names))
        for n, start in enumerate(np.linspace(now - 3e7, now, VISITS).tolist())
    ]
    comparer = Comparer()
    (view,) = comparer.views(np.zeros((99, 99), np.uint8), [Face((20, 20, 50, 60), 1, 0)])
    features, shape = comparer.features, (VISITS, len(view.vector))
    with closing(Store(folder)) as store:
        store.open()
        for visit, vector in zip(visits, unit(random.standard_normal(shape, np.float32)), strict=True):
            store.history.record(visit, FaceData(None, bytes(161), features, vector))
    since, until = (datetime.fromtimestamp(now - days * 86_400).isoformat() for days in (301, 300))
    stranger = next(visit.id for visit in reversed(visits) if visit.name is None)
    paths = [
        *("/", "/state", "/api/latest", "/api/filters", "/api/people", "/api/person?name=Ada"),
        f"/api/visits/{stranger}/options",
        *(
            f"/api/visits?{quote(query, '=&')}"
            for query in (
                *("", "before=100", "kind=stranger", "kind=motion", "person=Friend 1&camera=garden"),
                *("person=Nobody&camera=door", "person=Ada&camera=attic", "kind=motion&camera=door"),
                *(f"since={since}&until={until}", f"since={since}&until={until}&person=Ada&camera=door"),
            )
        ),
    ]
    with running({"storage.folder": folder}, film) as app:

        def milliseconds(path: str) -> float:
            began = time.perf_counter()
            ask(app, path)
            return 1000 * (time.perf_counter() - began)

        return {path: [milliseconds(path) for _ in range(9)] for path in paths}


JOBS = {job.__name__: job for job in (watch_alone, watch_with_app, memory, history)}


def apart(job: str, film: Path) -> "subprocess.Popen[str]":
    command = [sys.executable, __file__, str(film), "--job", job]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def result(process: "subprocess.Popen[str]") -> Any:
    return json.loads(process.communicate()[0].splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("film", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=("cpu", "memory", "history"))
    parser.add_argument("--job", choices=JOBS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    film = arguments.film
    if arguments.job:
        with scratch_folder() as folder:
            print(json.dumps(JOBS[arguments.job](film, folder)))
        return
    if arguments.only in (None, "cpu"):
        compileall.compile_dir(edgeface.__path__[0], quiet=1)  # as pip does on installing
        # Each pair takes turns on one core, so that whatever slows one slows the other.
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {min(cores)})
        pairs = [
            [result(run) for run in [apart("watch_alone", film), apart("watch_with_app", film)]]
            for _ in range(arguments.rounds)
        ]
        os.sched_setaffinity(0, cores)
        added = sorted(with_app / alone - 1 for alone, with_app in pairs)
        print(f"CPU time added: {statistics.median(added):.1%} ({added[0]:.1%} to {added[-1]:.1%})")
    if arguments.only in (None, "memory"):
        print(f"peak memory with two cameras: {result(apart('memory', film)):.0f} MB")
    if arguments.only in (None, "history"):
        took = result(apart("history", film))
        print("median    best  ms")
        for path in sorted(took, key=lambda path: -statistics.median(took[path])):
            print(f"{statistics.median(took[path]):6.1f}  {min(took[path]):6.1f}  {path}")


if __name__ == "__main__":
    main()
