import http.client
import io
import json
import os
import shutil
import threading
import time
from contextlib import closing
from typing import NamedTuple
from urllib.parse import urlencode

import numpy as np
import pytest
from PIL import Image, ImageOps

from edgeface.app.application import App
from edgeface.images.frame import Frame
from edgeface.images.video import read_frames
from edgeface.watch.config import load_config
from edgeface.watch.sources import Source

PATIENCE = 60  # seconds; only a failing test waits this long
SIZE = (480, 270)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


@pytest.fixture(scope="session", name="until")
def until_fixture():
    return wait_until


@pytest.fixture(scope="session")
def scenes(videos):
    """Pictures of 480x270: `woman` and `man` alone, `three` side by side, and `nobody`."""

    def frames(name):
        return [picture for _, picture in read_frames(videos / name, every=0.08)]

    nobody = Image.new("RGB", SIZE, (150, 145, 140))
    man = nobody.copy()
    man.paste(frames("two-people.mp4")[0].crop((240, 0, 480, 270)), (20, 0))
    return {
        "woman": frames("head-turn.mp4")[-4],
        "man": man,
        "three": frames("walk-up.mp4")[-1],
        "nobody": nobody,
    }


@pytest.fixture(scope="session")
def photograph(scenes):
    """A scene as a phone saves it: on its side, with a tag that says so, and with the place."""

    def make(scene):
        exif, buffer = Image.Exif(), io.BytesIO()
        exif[0x0112], exif[0x010E] = 6, "taken at home"
        ImageOps.scale(scenes[scene], 2).rotate(90, expand=True).save(buffer, "JPEG", exif=exif)
        return buffer.getvalue()

    return make


class Studio(Source):
    """A live source that shows the picture in `showing`, raises an exception, and stalls on None."""

    label, live = "studio", True

    def __init__(self, showing):
        self.showing = showing

    def frames(self):
        shown = None
        while True:
            time.sleep(0.08)
            if isinstance(showing := self.showing, Exception):
                raise showing
            if showing is not None:
                if showing is not shown:
                    shown, grey, rgb = showing, np.asarray(showing.convert("L")), np.asarray(showing)
                yield Frame(grey, time.monotonic(), lambda rgb=rgb: rgb)


class Reply(NamedTuple):
    status: int
    body: object  # JSON is parsed
    headers: object


class Home:
    """A running app whose cameras are studios, and a client of its page."""

    def __init__(self, config, scenes):
        self.scenes = scenes
        self.studios = {camera.camera: Studio(scenes["nobody"]) for camera in config.each_camera()}
        self.app = App(config, sources=self.studios)
        self.history = self.app.store.history
        self._thread = threading.Thread(target=self.app.run)
        self._thread.start()
        wait_until(lambda: all(camera.service.status.frames for camera in self.app.cameras.values()))
        self.address = f"http://127.0.0.1:{self.app.port}"

    def stop(self):
        self.app.stop.set()
        self._thread.join()
        for studio in self.studios.values():
            studio.showing = EOFError()

    def ask(self, method, path, body=None, headers=None, **query):
        headers = dict(headers or {})
        if isinstance(body, dict | list):
            body, headers["Content-Type"] = json.dumps(body), "application/json"
        with closing(http.client.HTTPConnection("127.0.0.1", self.app.port, timeout=PATIENCE)) as connection:
            connection.request(method, f"{path}?{urlencode(query)}" if query else path, body, headers)
            response = connection.getresponse()
            content = response.read()
        is_json = response.headers["Content-Type"] == "application/json"
        return Reply(response.status, json.loads(content) if is_json else content, response.headers)

    def ok(self, method, path, body=None, **query):
        reply = self.ask(method, path, body, **query)
        assert reply.status == 200, reply.body
        return reply.body

    def show(self, scene, camera=None):
        self.studios[camera or next(iter(self.studios))].showing = self.scenes.get(scene)

    def frames(self, count, camera=None):
        """Wait for so many more."""
        status = self.app.cameras[camera or next(iter(self.studios))].service.status
        goal = status.frames + count
        wait_until(lambda: status.frames >= goal)

    def here(self):
        """The ids of the visits in progress."""
        return [visit.id for visit in self.history.find() if self.app.store.is_active(visit.id)]

    def visit(self, scene, camera=None):
        """Someone comes, stays for a dozen frames and goes. Returns the visit, with all its files."""
        self.show(scene, camera)
        (visit,) = wait_until(self.here)
        self.frames(12, camera)
        self.show("nobody", camera)
        wait_until(lambda: not self.here())
        for output in self.app.cameras[camera or next(iter(self.studios))].service.outputs.all:
            done = threading.Event()
            output.submit(done.set)
            assert done.wait(PATIENCE)
        return self.history.get(visit)

    def name(self, visit, name, also=(), **query):
        return self.ask("POST", f"/api/visits/{visit.id}/name", {"also": list(also)}, name=name, **query)

    def offers(self, visit):
        """Whether each visit or photograph that is offered with this one comes ticked."""
        return {
            offer["id"]: offer["sure"] for offer in self.ok("GET", f"/api/visits/{visit.id}/naming")["offers"]
        }

    def knows(self, *names):
        wait_until(lambda: sorted(self.app.gallery.names) == sorted(names))


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "recordings"


@pytest.fixture
def start(scenes, folder):
    """Starts the app with storage and the page. A setting of None is left out."""
    running = []

    def start(**settings):
        defaults = {"storage.folder": folder, "page.port": 0, "events.leave_after": 0.3}
        given = defaults | {key.replace("__", "."): value for key, value in settings.items()}
        running.append(Home(load_config(None, {k: v for k, v in given.items() if v is not None}), scenes))
        return running[-1]

    yield start
    for home in running:
        home.stop()


@pytest.fixture
def two_cameras():
    return {"door": {"name": "Front door"}, "garden": {"source": {"input": "garden.mp4"}}}


@pytest.fixture(scope="session")
def traces():
    """The files under a folder that hold a name, in their bytes or in their own name."""

    def find(name, folder):
        forms = {name.encode(), name.encode("utf-16-le"), json.dumps(name)[1:-1].encode()}
        return [
            path
            for path in folder.rglob("*")
            if name in path.name or (path.is_file() and any(form in path.read_bytes() for form in forms))
        ]

    return find


@pytest.fixture(scope="session")
def program():
    """The path of a system program. CI installs them all, so there a missing one is a failure."""

    def find(*names):
        for name in names:
            if found := shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"])):
                return found
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")

    return find
