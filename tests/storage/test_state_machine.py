"""Random visits, changes, clock jumps, damage and kills, against a model of what must and must not exist.

EDGEFACE_STEPS=10000 pytest tests/storage/test_state_machine.py -k random -s
"""

import copy
import os
import random
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field

import pytest

from edgeface.storage import View
from edgeface.storage.changes import Forget, Journal
from edgeface.storage.clock import DAY
from edgeface.storage.database import Database
from edgeface.storage.people import photo_file, visit_file

# Some look alike in a file's name, one has no letters, and one could be read as a visit.
NAMES = ("Zqada", "Zqada 👵", "Xwen-Marie", "Xwen Marie", "🐈", "李明", "visit7")
PLAIN_TO_FIND = ("Zqada", "Xwen", "🐈", "李明")
KEEP_DAYS, KEEP_STRANGERS_DAYS = 30, 7


class Killed(BaseException):
    pass


class Power:
    """Once it has run out, nothing more is written, not even by a `finally`."""

    def __init__(self, monkeypatch):
        self.steps_left = None
        for name in ("replace", "rename", "unlink", "mkdir", "rmdir", "symlink", "fsync"):
            monkeypatch.setattr(os, name, self._guarded(getattr(os, name)))
        run, write = Database.run, self._guarded(Database.run)
        monkeypatch.setattr(
            Database, "run", lambda db, sql, *v: (run if sql.startswith("SELECT") else write)(db, sql, *v)
        )

    def _guarded(self, function):
        def call(*arguments, **options):
            if self.steps_left is not None:
                self.steps_left -= 1
                if self.steps_left < 0:
                    raise Killed
            return function(*arguments, **options)

        return call


@dataclass
class Entry:
    born: float  # by the time that really passes
    name: str | None
    partner: str | None = None  # who came at the same time
    has_clip: bool = False
    mark: str | None = None
    held_picture: bool = False


@dataclass
class Model:
    visits: dict = field(default_factory=dict)
    pictures: dict = field(default_factory=dict)  # whose each is, by file name
    marks: set = field(default_factory=set)
    view: View | None = None

    def name(self, key, name):
        self.visits[key].name = name
        self.pictures.pop(visit_file(key), None)
        if name:
            self.pictures[visit_file(key)] = name

    def rename(self, old, new):
        for entry in self.visits.values():
            entry.name = new if entry.name == old else entry.name
        self.pictures = {file: new if name == old else name for file, name in self.pictures.items()}

    def forget(self, name):
        for key, entry in list(self.visits.items()):
            if entry.name == name and entry.mark:
                entry.name, entry.held_picture = None, False
            elif entry.name == name:
                del self.visits[key]
                if entry.partner in self.visits:
                    self.visits[entry.partner].has_clip = False
        self.pictures = {file: owner for file, owner in self.pictures.items() if owner != name}

    def expire(self, now):
        for key, entry in list(self.visits.items()):
            if now - entry.born > (KEEP_DAYS if entry.name else KEEP_STRANGERS_DAYS) * DAY:
                del self.visits[key]

    def summary(self):
        visits = {k: (None if e.mark else e.name, bool(e.mark), e.has_clip) for k, e in self.visits.items()}
        return visits, self.pictures, self.marks, self.view


class World:
    """Each action changes the model, and returns what does the same to the store."""

    def __init__(self, bench, power, traces, seed):
        self.bench, self.power, self.traces, self.random = bench, power, traces, random.Random(seed)
        self.model, self.gallery, self.photos = Model(), set(), 0
        bench.start(keep_days=KEEP_DAYS, keep_strangers_days=KEEP_STRANGERS_DAYS)

    @property
    def store(self):
        return self.bench.store

    def step(self, action, kill_after=None):
        """True if it was killed. A change that is cut short has then happened wholly, or not at all."""
        before = copy.deepcopy(self.model)
        act = getattr(self, action)()
        self.power.steps_left, killed = kill_after, False
        while True:
            try:
                if killed:
                    self.bench.start()
                elif act:
                    act()
                break
            except Killed:
                self.power.steps_left = None
                self.store._folder.close()  # as the kernel does
                self.bench.store = None
                self.power.steps_left = self.random.choice((None, self.random.randrange(40)))
                killed = True
        self.power.steps_left = None
        self.bench.clocks.wait(700)  # a sweep is due
        self.store.maintain()
        for model in (before, self.model):
            model.expire(self.bench.clocks.steady)
        if killed and action == "visit":
            self.adopt(before)
        elif killed and self.summary() != self.model.summary():
            self.model = before
        self.check()
        return killed

    def adopt(self, before):
        """Visits that a kill cut short may have got any part of the way. They are deleted again."""
        self.store.delete_visits(self.summary()[0].keys() - before.visits.keys())
        self.model = before

    def visits(self):
        return self.store.history.find() + self.store.history.find(kind="not-a-face")

    def summary(self):
        visits = {
            v.id: (v.name, v.kind == "not-a-face", bool(self.store.path(v.clip))) for v in self.visits()
        }
        pictures = {p.path.name: name for name, album in self.store.people.albums().items() for p in album}
        return visits, pictures, {mark.id for mark in self.store.marks()}, self.store.view("camera")

    def check(self):
        assert self.summary() == self.model.summary()
        visits, clocks = self.visits(), self.bench.clocks
        assert self.bench.files() == sorted(
            {f for visit in visits for f in (visit.snapshot, visit.clip) if f}
        )
        assert all(visit.snapshot for visit in visits)
        assert not list(self.bench.folder.rglob("*.part"))
        for visit in visits:
            age = clocks.steady - self.model.visits[visit.id].born
            assert clocks.wall - visit.start == pytest.approx(age, abs=1)
        assert self.store.problems().keys() <= {"damage", "rebuilt"}

    def pick(self, marked=False):
        keys = [key for key, entry in self.model.visits.items() if bool(entry.mark) == marked]
        return self.random.choice(keys) if keys else None

    def visit(self):
        """One person, or two who share a clip."""
        names = [self.random.choice((None, *self.enrolled())) for _ in range(self.random.choice((1, 2)))]
        filmed, bench = self.random.random() < 0.7, self.bench

        def act():
            visits = [bench.begin(name) for name in names]
            clip = bench.clip(*visits) if filmed else None
            for visit, partner in zip(visits, reversed(visits), strict=True):
                bench.end(visit)
                self.model.visits[visit.id] = Entry(bench.clocks.steady, visit.name, partner.id, filmed)
            if clip:
                with clip.rewrite() as indexed:
                    indexed.write_bytes(b"indexed")
                clip.finish()

        return act

    def enrolled(self):
        return sorted(self.gallery - {old for old, _ in self.store.gallery_edits})

    def name(self):
        if key := self.pick():
            self.model.name(key, name := self.random.choice((None, *NAMES)))
            return lambda: self.store.name_visits([key], name, {key: b"face"} if name else {})

    def photograph(self):
        self.photos += 1
        name, jpeg = self.random.choice(NAMES), b"photo %d" % self.photos
        self.model.pictures[photo_file(jpeg)] = name
        return lambda: self.store.add_picture(name, jpeg)

    def remove_picture(self):
        if albums := self.store.people.albums():
            picture = self.random.choice(albums[name := self.random.choice(sorted(albums))])
            del self.model.pictures[picture.path.name]
            return lambda: self.store.remove_picture(name, picture)

    def rename(self):
        self.model.rename(*(names := self.random.sample(NAMES, 2)))
        return lambda: self.store.rename(*names)

    def forget(self):
        self.model.forget(name := self.random.choice(self.enrolled() or NAMES))
        from_outside = self.random.random() < 0.5

        def act():
            if from_outside:
                Journal(self.bench.folder).add(Forget(name))
                self.store.maintain()
            else:
                self.store.forget(name)

        return act

    def delete(self):
        if key := self.pick(marked=self.random.random() < 0.2):
            del self.model.visits[key]
            self.model.pictures.pop(visit_file(key), None)
            return lambda: self.store.delete_visits([key])

    def mark(self):
        if key := self.pick():
            entry = self.model.visits[key]
            entry.mark, entry.held_picture = key, bool(self.model.pictures.pop(visit_file(key), None))
            self.model.marks.add(key)
            return lambda: self.store.add_mark(key)

    def unmark(self):
        if self.model.marks:
            self.model.marks.remove(key := self.random.choice(sorted(self.model.marks)))
            if entry := self.model.visits.get(key):
                self.model.pictures |= {visit_file(key): entry.name} if entry.held_picture else {}
                entry.mark, entry.held_picture = None, False
            return lambda: self.store.remove_marks([key])

    def draw(self):
        view = self.model.view = View(((0.0, 0.0, self.random.random(), 0.5),), None)
        return lambda: self.store.set_view("camera", view)

    def enrol(self):
        def act():
            while job := self.store.gallery_job():
                kept = {job.rename.get(name, name) for name in self.gallery - set(job.remove)}
                self.gallery = kept | self.store.people.names()
                self.store.gallery_built(job, {})
            assert self.gallery == set(self.model.pictures.values())

        return act

    def wait(self):
        self.bench.clocks.wait(self.random.uniform(0, 2 * DAY))
        return self.store.maintain

    def restart(self):
        return self.bench.start

    def wrong_clock(self):
        """For some hours, with or without a restart. Someone comes meanwhile."""
        error, clocks = self.random.choice((-20_000, -2, 200, 7000)) * DAY, self.bench.clocks
        self.model.expire(clocks.steady)
        clocks.wall += error
        self.bench.start() if self.random.random() < 0.5 else self.store.maintain()
        assert "clock" in self.store.problems()
        assert self.summary() == self.model.summary()
        self.visit()()
        clocks.wait(self.random.uniform(0, DAY / 2))
        self.store.maintain()
        clocks.wall -= error
        self.store.maintain()

    def damage(self):
        self.bench.stop()
        history = self.bench.folder / "history.sqlite"
        kind = self.random.choice(("index", "header", "empty", "missing", "state"))
        if kind in ("empty", "missing"):
            history.write_bytes(b"") if kind == "empty" else history.unlink()
            for entry in self.model.visits.values():
                if entry.mark:  # what Undo would bring back was in the history alone
                    entry.name, entry.held_picture = None, False
        elif kind == "state":
            (self.bench.folder / "state.json").write_text('{"version": 1, "vie')
        else:
            with closing(sqlite3.connect(history)) as connection:
                index = self.random.choice(("by_start", "by_name", "by_camera"))
                ((page,),) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [index])
            with history.open("r+b") as file:
                file.seek(4096 * (page - 1) if kind == "index" else 0)
                file.write(bytes(4096 if kind == "index" else 100))
        self.bench.start()

    def check_forgetting_is_final(self):
        """Once everyone whose name has a text is forgotten, the text is nowhere in the folder."""
        text = self.random.choice(PLAIN_TO_FIND)
        for name in (name for name in NAMES if text in name):
            self.model.forget(name)
            self.store.forget(name)
        self.enrol()()
        assert self.traces(text, self.bench.folder) == []


CHANGES = "name photograph remove_picture rename forget delete mark unmark draw".split()  # noqa: SIM905
WEIGHTS = {"visit": 8, "name": 4, "enrol": 3, "wait": 3} | dict.fromkeys(
    ("photograph", "remove_picture", "rename", "forget", "delete", "mark", "unmark", "draw", "restart"), 1
)
WEIGHTS |= {"wrong_clock": 1, "damage": 1, "check_forgetting_is_final": 0.5}


@pytest.fixture
def make_world(make_bench, traces, monkeypatch, tmp_path):
    power = Power(monkeypatch)
    return lambda seed, folder="recordings": World(make_bench(tmp_path / folder), power, traces, seed)


@pytest.mark.timeout(0)
def test_random_steps(make_world):
    world, counts = make_world(int(os.environ.get("EDGEFACE_SEED", 0))), Counter()
    for _ in range(int(os.environ.get("EDGEFACE_STEPS", 300))):
        (action,) = world.random.choices(list(WEIGHTS), list(WEIGHTS.values()))
        counts["kills"] += world.step(action, world.random.choice((None, world.random.randrange(50))))
        counts[action] += 1
    print(dict(counts))
    assert counts.keys() >= WEIGHTS.keys()
    assert counts["kills"] > 20


@pytest.mark.parametrize("change", CHANGES)
def test_a_kill_at_every_step_of_a_change(make_world, change):
    first = make_world(1)
    for action in ("photograph", "enrol", "visit", "visit", "name", "name", "mark", "enrol"):
        getattr(first, action)()()
        first.bench.clocks.wait(60)
    first.bench.stop()
    for steps in range(200):
        shutil.copytree(first.bench.folder, first.bench.folder.with_name(f"{steps}"))
        world = make_world(1, f"{steps}")
        world.model, world.gallery = copy.deepcopy(first.model), set(first.gallery)
        world.photos = first.photos
        killed = world.step(change, kill_after=steps)
        world.check_forgetting_is_final()
        world.bench.stop()
        if not killed:
            break
    assert 2 < steps < 199
