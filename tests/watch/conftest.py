import json
import os
import queue
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing
from functools import cache

import pytest
from PIL import Image

from edgeface.face import Face
from edgeface.images.frame import Frame
from edgeface.storage import Limits, Store
from edgeface.tracking.events import Event
from edgeface.tracking.portrait import Portrait
from edgeface.watch.config import load_config
from edgeface.watch.outputs.recorder import Recorder
from edgeface.watch.reloading import DetectorFile, GalleryFile
from edgeface.watch.service import Service
from edgeface.watch.sources import Source, open_source
from edgeface.watch.systemd import Notifier

PATIENCE = 60  # seconds; only a failing test waits this long


def as_frame(rgb, clock):
    return Frame.of(Image.fromarray(rgb), clock)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


@pytest.fixture(name="until")
def until_fixture():
    return wait_until


@pytest.fixture(scope="session")
def make_service(comparer):
    """A camera's service with its outputs, but without the app's page."""
    models = cache(DetectorFile)

    def make(settings=None, source=None):
        config = load_config(None, settings)
        store, extra = None, []
        if storage := config.storage:
            store = stores.enter_context(closing(Store(storage.folder, Limits(storage.max_mb))))
            store.open()
            extra.append(Recorder(store, storage, comparer.features))
        return Service(
            config,
            source or open_source(config.source),
            models(config.detection.model),
            threading.Event(),
            store=store,
            gallery=config.detection.gallery and GalleryFile(config.detection.gallery),
            comparer=comparer,
            extra=extra,
            notifier=Notifier(),
        )

    with ExitStack() as stores:
        yield make


@pytest.fixture
def make_event(one_face):
    def make(kind="enter", count=1, name=None, track=1):
        portrait = Portrait(as_frame(one_face, 0.0), Face((205, 50, 60, 80), 0.99, 0.0))
        return Event(
            kind, count, track, None, {"name": name, "box": [205, 50, 60, 80]}, portrait, id=f"{track:016x}"
        )

    return make


@pytest.fixture
def finish():
    """Lets an output do all that is queued, and closes it."""

    def finish(output):
        output.close()
        assert output.join(PATIENCE)

    return finish


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "store", Limits())) as store:
        store.open()
        yield store


class Studio(Source):
    """A live source that shows whatever is put in `showing`, and raises it if it is an exception."""

    label, live = "studio", True

    def __init__(self, showing):
        self.showing = showing

    def frames(self):
        while True:
            time.sleep(0.04)
            if isinstance(showing := self.showing, Exception):
                raise showing
            if showing is not None:
                yield as_frame(showing, time.monotonic())


@pytest.fixture
def serve(make_service):
    """Starts the service in a thread, on a Studio."""
    running = []

    def serve(showing, settings=None):
        service = make_service({"events.leave_after": 0.4, **(settings or {})}, Studio(showing))
        running.append((service, threading.Thread(target=service.run)))
        running[-1][1].start()
        wait_until(lambda: any(output.name == "stdout" for output in service.outputs.all))
        return service

    yield serve
    for service, thread in running:
        service.source.showing = EOFError()
        service.stop.set()
        thread.join()


class Watch:
    """`edgeface watch --json` in a process of its own."""

    def __init__(self, arguments, **options):
        self.process = subprocess.Popen(
            [sys.executable, "-m", "edgeface", "watch", "--json", *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )
        self.events = []
        self._lines = queue.Queue()
        self._reader = threading.Thread(target=lambda: [self._lines.put(x) for x in self.process.stdout])
        self._reader.start()

    def wait_for(self, kind):
        while True:
            self.events.append(json.loads(self._lines.get(timeout=PATIENCE)))
            if self.events[-1]["event"] == kind:
                return self.events[-1]

    def wait(self):
        status = self.process.wait(PATIENCE)
        self._reader.join()
        self.events += map(json.loads, self._lines.queue)
        self._lines.queue.clear()
        self.stderr = self.process.stderr.read()
        return status

    @property
    def kinds(self):
        return [event["event"] for event in self.events]


@pytest.fixture
def watch(tmp_path):
    started = []

    def start(*arguments, config=None, **options):
        if config is not None:
            (tmp_path / "watch.toml").write_text(config, encoding="utf-8")
            arguments = (*arguments, "--config", "watch.toml")
        started.append(Watch(arguments, cwd=tmp_path, **options))
        return started[-1]

    yield start
    for run in started:
        with run.process:
            run.process.kill()
            run.wait()


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="session")
def program():
    """The path of a system program. CI installs them all, so there a missing one is a failure."""

    def find(*names):
        path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
        for name in names:
            if found := shutil.which(name, path=path):
                return found
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")

    return find
