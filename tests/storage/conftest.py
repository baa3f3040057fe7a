import io
import os
import time
from contextlib import ExitStack, closing
from datetime import datetime

import pytest
from PIL import Image

from edgeface.storage import FaceData, Limits, Sighting, Store, Visit, clock


class Clocks:
    """The time of day, which a test may set, and the time that really passes."""

    def __init__(self, monkeypatch):
        self.wall, self.steady = time.time(), 1000.0
        monkeypatch.setattr(clock, "time", self)
        for module in ("clock", "store"):
            monkeypatch.setattr(f"edgeface.storage.{module}.steady", lambda: self.steady)

    def time(self):
        return self.wall

    def wait(self, seconds):
        self.wall += seconds
        self.steady += seconds


class Bench:
    """A storage folder, and the store that has it open."""

    def __init__(self, folder, clocks, stack):
        self.folder, self.clocks, self._stack = folder, clocks, stack
        self.store, self.limits, self._count = None, Limits(), 0

    def start(self, **limits):
        """Start or restart. Limits that are given replace the earlier ones."""
        self.stop()
        self.limits = Limits(**limits) if limits else self.limits
        self.store = self._stack.enter_context(closing(Store(self.folder, self.limits)))
        self.store.open()
        return self.store

    def stop(self):
        if self.store:
            self.store.close()

    def begin(self, name=None, camera="camera", jpeg=None, crop=None, kind="face"):
        self._count += 1
        track = self._count if kind == "face" else None
        visit = Visit(f"{self._count:016x}", kind, camera, self.clocks.wall, name=name, track=track)
        face = FaceData(crop, b"decoy") if track else None
        self.store.record(Sighting(visit, face, jpeg or self.jpeg()))
        return visit

    def end(self, visit, **more):
        self.store.record(Sighting(visit._replace(end=visit.start + 5), **more))
        return self.store.history.get(visit.id)

    def visit(self, *arguments, **options):
        """Of five seconds, with a snapshot. A minute passes."""
        visit = self.end(self.begin(*arguments, **options))
        self.clocks.wait(60)
        return visit

    def clip(self, first, *others):
        """It is still being recorded."""
        clip = self.store.begin_clip(first.camera, datetime.fromtimestamp(first.start), first.id, first.track)
        clip.path.write_bytes(b"film")
        for other in others:
            clip.add_visit(other.id)
        return clip

    def files(self):
        return sorted(f"{path.parent.name}/{path.name}" for path in self.folder.glob("*/*") if path.is_file())

    def names(self):
        """Of the visits, oldest first."""
        return [visit.name for visit in reversed(self.store.history.find())]

    def build_gallery(self):
        while job := self.store.gallery_job():
            self.store.gallery_built(job, {})

    @staticmethod
    def jpeg(size=(8, 8), colour="grey"):
        Image.new("RGB", size, colour).save(buffer := io.BytesIO(), "JPEG")
        return buffer.getvalue()


@pytest.fixture
def clocks(monkeypatch):
    return Clocks(monkeypatch)


@pytest.fixture
def make_bench(clocks, monkeypatch, tmp_path):
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path / "state"))
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # no test cuts the power
    with ExitStack() as stack:
        yield lambda folder: Bench(folder, clocks, stack)


@pytest.fixture
def bench(make_bench, tmp_path):
    return make_bench(tmp_path / "recordings")


@pytest.fixture(scope="session")
def traces():
    """The files under a folder that hold a text, in their bytes or in their own name."""

    def find(text, folder):
        paths = folder.rglob("*")
        return [p.name for p in paths if text in p.name or (p.is_file() and text.encode() in p.read_bytes())]

    return find
