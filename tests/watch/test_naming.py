"""Names, and whose face a visit is."""

import hashlib
import io
import itertools
import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from edgeface.cli import main
from edgeface.detector import SHIPPED_MODEL
from edgeface.gallery import Gallery
from edgeface.images.frame import Frame
from edgeface.tracker import Tracker
from edgeface.watch import reloading
from edgeface.watch.outputs.lines import describe
from edgeface.watch.sources import Source

NAME = "Zoë 李"
FPS = 12.5
WALL = np.full((270, 480, 3), 170, np.uint8)


@pytest.fixture(scope="module")
def galleries(tmp_path_factory, videos, clip, make_service):
    """Of the man in `two-people`, and of the signer from a snapshot that watch took."""
    folder = tmp_path_factory.mktemp("galleries")
    settings = {"source.input": str(videos / "signer.mkv"), "storage.folder": folder / NAME}
    make_service(settings).run()
    (folder / NAME / "snapshots").rename(folder / NAME / NAME)
    (folder / "Ben" / "Ben").mkdir(parents=True)
    for index in (1, 4):
        Image.fromarray(clip("two-people")[index][:, 240:]).save(folder / "Ben" / "Ben" / f"{index}.jpg")
    for name in ("Ben", NAME):
        people = folder / name
        result = CliRunner().invoke(main, ["enroll", str(people), "-o", str(folder / f"{name}.onnx")])
        assert result.exit_code == 0, result.output
    return folder


@pytest.fixture(scope="module")
def heads(clip, detector):
    """Ben and a stranger, 160 px square, with their faces in the same place. Hers is a little larger."""

    def head(rgb, size):
        x, y, width, height = max(detector.detect(rgb), key=lambda face: face.box[0]).box
        half, x, y = 80 * height / size, x + width / 2, y + height / 2
        cut = Image.fromarray(rgb).crop((x - half, y - half, x + half, y + half))
        return np.asarray(cut.resize((160, 160)))

    return {"Ben": head(clip("two-people")[0], 72), None: head(clip("head-turn")[-4], 84)}


def scene(*people):
    frame = WALL.copy()
    for head, left in people:
        frame[50:210, left : left + 160] = head
    return frame


@pytest.fixture(params=[False, True], ids=["events", "fresh"])
def follow(detector, heads, request):
    """Each event's kind, visit and name, and who is in its picture."""

    def shown(portrait):
        picture = Image.open(io.BytesIO(portrait.jpeg(whole_frame=True)))
        rgb, centre = np.asarray(picture, float), round(portrait.face.box[0] + portrait.face.box[2] / 2)
        lefts = range(max(0, centre - 90), min(320, centre - 70) + 1)
        middle = np.s_[50:110, 60:100]
        error = {
            name: min(np.abs(rgb[50:210, x : x + 160][middle] - head[middle]).mean() for x in lefts)
            for name, head in heads.items()
        }
        return min(error, key=error.get)

    def follow(frames, gallery=None):
        tracker = Tracker(detector, gallery=gallery)
        frames = (Frame.of(Image.fromarray(rgb), index / FPS) for index, rgb in enumerate(frames))
        events = [event for frame in frames for event in tracker.step(frame, request.param)] + tracker.close()
        return [(e.kind, e.track, e.details["name"], shown(e.portrait)) for e in events]

    return follow


@pytest.mark.parametrize("gap", [0, 0.5, 1.5])
def test_a_stranger_who_takes_a_known_person_s_place_gets_neither_name_nor_snapshot(
    follow, heads, galleries, gap
):
    frames = [scene((heads["Ben"], 160))] * 20 + [WALL] * round(gap * FPS) + [scene((heads[None], 160))] * 40
    assert follow(frames, galleries / "Ben.onnx") == [
        ("enter", 1, None, "Ben"),
        ("identified", 1, "Ben", "Ben"),
        ("leave", 1, "Ben", "Ben"),
        ("enter", 2, None, None),
        ("identified", 2, None, None),
        ("leave", 2, None, None),
    ]
    assert [(kind, track, who) for kind, track, _, who in follow(frames)] == [
        ("enter", 1, "Ben"),
        ("leave", 1, "Ben"),
        ("enter", 2, None),
        ("leave", 2, None),
    ]


def test_a_face_that_slowly_becomes_another_is_noticed(follow, heads):
    blend = [(heads["Ben"] * (1 - t) + heads[None] * t).astype(np.uint8) for t in np.linspace(0, 1, 10)]
    frames = [scene((head, 160)) for head in blend[:1] * 10 + blend + blend[-1:] * 50]
    assert [(kind, track) for kind, track, *_ in follow(frames)] == [
        ("enter", 1),
        ("leave", 1),
        ("enter", 2),
        ("leave", 2),
    ]


@pytest.mark.parametrize("turn_back", [False, True])
def test_two_who_meet_keep_their_own_visits(follow, heads, galleries, turn_back):
    steps = [0] * 15 + list(range(0, 160, 16))
    steps += steps[::-1] if turn_back else list(range(160, 320, 16)) + [320] * 15
    frames = [scene((heads["Ben"], step), (heads[None], 320 - step)) for step in steps]
    events = follow(frames, galleries / "Ben.onnx")
    assert sum(kind == "enter" for kind, *_ in events) == 2
    assert {(name, who) for kind, _, name, who in events if kind == "leave"} == {("Ben", "Ben"), (None, None)}


def test_the_same_person_after_a_gap_keeps_their_visit(follow, heads):
    frames = [scene((heads["Ben"], 0))] * 10 + [WALL] * 20 + [scene((heads["Ben"][:, ::-1], 320))] * 10
    assert [kind for kind, *_ in follow(frames)] == ["enter", "leave"]


def test_identified_comes_once_and_the_name_stays_with_the_visit(watch, videos, galleries):
    config = "[storage]\nfolder = 'out'\nclips = true"
    run = watch(videos / "signer.mkv", "--gallery", galleries / f"{NAME}.onnx", config=config)
    assert run.wait() == 0
    assert [(e["event"], e["name"]) for e in run.events] == [
        ("enter", None),
        ("identified", NAME),
        ("leave", NAME),
    ]
    enter, identified, leave = run.events
    assert enter["id"] == identified["id"] == leave["id"]
    assert enter["match"] is None
    assert 0.5 <= identified["match"] == leave["match"] <= 1
    assert f"{leave['id']}-Zoë-李" in Path(leave["snapshot"]).name
    assert f"{leave['id']}-Zoë-李" in Path(leave["clip"]).name
    assert NAME in describe(identified)


@pytest.mark.parametrize("fps", [1, FPS])
def test_a_stranger_is_announced_within_two_seconds_of_a_usable_face(play, one_face, galleries, fps):
    events = play([WALL] * 2 + [one_face] * round(5 * fps), fps=fps, gallery=galleries / "Ben.onnx")
    assert [(e["event"], e["name"]) for e in events] == [
        ("enter", None),
        ("identified", None),
        ("leave", None),
    ]
    assert events[1]["position"] - 2 / fps <= 2


def test_a_short_visit_is_identified_before_it_leaves(play, heads, galleries):
    events = play([scene((heads["Ben"], 160))] * 4, gallery=galleries / "Ben.onnx")
    assert [(e["event"], e["name"]) for e in events] == [
        ("enter", None),
        ("identified", "Ben"),
        ("leave", "Ben"),
    ]


def test_one_name_goes_to_one_of_two_alike_faces(play, heads, galleries):
    twins = scene((heads["Ben"], 0), (heads["Ben"], 320))
    events = play([twins] * 30, gallery=galleries / "Ben.onnx")
    assert sorted(str(e["name"]) for e in events if e["event"] == "leave") == ["Ben", "None"]


@pytest.mark.parametrize("strength", [0.9, 0.4])
@pytest.mark.parametrize("head_start", [0, 8])
def test_a_reflection_is_no_visit_even_if_it_is_seen_first(play, heads, galleries, strength, head_start):
    image = (strength * heads["Ben"][:, ::-1] + (1 - strength) * 170).astype(np.uint8)
    frames = [scene((image, 300))] * head_start
    frames += [scene((heads["Ben"], 20 + step % 5), (image, 300 - step % 5)) for step in range(40)]
    events = play(frames, gallery=galleries / "Ben.onnx")
    assert [event["event"] for event in events] == ["enter", "identified", "leave"]
    assert events[-1]["name"] == "Ben"
    assert events[-1]["box"][0] < 200 or (head_start and strength > 0.5)


def test_someone_who_steps_in_front_of_the_mirror_is_announced(play, heads, galleries):
    mirrored, joined = (
        scene((heads["Ben"], 20), (other, 300)) for other in (heads["Ben"][:, ::-1], heads[None])
    )
    events = play(
        [mirrored] * 20 + [joined] * 45 + [scene((heads[None], 300))] * 40, gallery=galleries / "Ben.onnx"
    )
    told = [(event["track"], event["name"]) for event in events if event["event"] == "identified"]
    assert told == [(1, "Ben"), (2, None)]
    assert (events[-1]["track"], events[-1]["name"]) == (2, None)
    assert next(event["position"] for event in events if event["track"] == 2) < 20 / FPS + 2


def test_no_frame_gives_a_stranger_the_name_of_whoever_stood_there(detector, heads, galleries):
    tracker = Tracker(detector, gallery=galleries / "Ben.onnx")
    frames = [scene((heads["Ben"], 160))] * 20 + [scene((heads[None], 160))] * 20
    names = [[face.name for face in tracker.update(rgb, n / FPS)[0]] for n, rgb in enumerate(frames)]
    assert (names[19], names[-1]) == (["Ben"], [None])
    assert ["Ben"] not in names[20:]


def test_a_gallery_of_format_1_still_names(play, format_1, rgb):
    gallery = Gallery(format_1 / "gallery.onnx")
    names = {e["name"] for e in play([rgb] * 25, gallery=gallery) if e["event"] == "identified"}
    assert names - {None}
    assert names <= {*gallery.names, None}


@pytest.fixture
def changing(make_service, tmp_path, galleries, capsys):
    """The events of a service on Ben's gallery. A function among the frames is called with the service."""

    class Script(Source):
        label, live = "script", False

        def __init__(self, items):
            self.items, self.service = items, None

        def frames(self):
            clock = itertools.count(0, 1 / FPS)
            for item in self.items:
                if callable(item):
                    item(self.service)
                else:
                    yield Frame.of(Image.fromarray(item), next(clock))

    def run(items):
        shutil.copy(galleries / "Ben.onnx", tmp_path / "people.onnx")
        shutil.copy(SHIPPED_MODEL, tmp_path / "model.onnx")
        files = {"detection.gallery": tmp_path / "people.onnx", "detection.model": tmp_path / "model.onnx"}
        script = Script(items)
        script.service = make_service({"json": True, **files}, script)
        script.service.run()
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reloading, "POLLS_A_SECOND", math.inf)
        yield run


def sha(data):
    return hashlib.sha256(data).hexdigest()[:12]


def test_a_replaced_gallery_is_picked_up_and_a_broken_one_is_a_problem(changing, clip, galleries, tmp_path):
    path, visit, gap = tmp_path / "people.onnx", clip("signer")[:1] * 15, [WALL] * 40
    old, new = ((galleries / f"{name}.onnx").read_bytes() for name in ("Ben", NAME))
    health = []
    replaced = [lambda _: path.write_bytes(new), *visit, *gap]
    broken = [lambda _: path.write_text("half a file"), *visit]
    events = changing([*visit, *gap, *replaced, *broken, lambda s: health.append(s.status.health())])
    named = [(e["name"], e["gallery"]) for e in events if e["event"] == "identified"]
    assert named == [(None, sha(old)), (NAME, sha(new)), (NAME, sha(new))]
    assert health[0]["problems"] == {"gallery": f"{path}: not an ONNX file"}
    assert health[0]["gallery"] == sha(new)


def test_a_replaced_model_takes_over_within_the_visit_and_a_bad_one_does_not(
    changing, one_face, format_1, tmp_path
):
    path, health = tmp_path / "model.onnx", []
    old, new = SHIPPED_MODEL.read_bytes(), (format_1 / "detector.onnx").read_bytes()
    steps = [one_face] * 6
    for data in (old[:5000], new):
        steps += [lambda _, data=data: path.write_bytes(data), *[one_face] * 6]
        steps += [lambda service: health.append(service.status.health())]
    events = [event for event in changing(steps) if event["event"] != "identified"]
    assert [(e["event"], e["model"]) for e in events] == [("enter", sha(old)), ("leave", sha(new))]
    assert (health[0]["model"], list(health[0]["problems"])) == (sha(old), ["model"])
    assert "truncated" in health[0]["problems"]["model"]
    assert (health[1]["model"], health[1]["problems"]) == (sha(new), {})


def test_someone_whom_a_new_gallery_lacks_leaves_without_a_name(changing, heads, galleries, tmp_path):
    def enrol_another(_):
        shutil.copy(galleries / f"{NAME}.onnx", tmp_path / "people.onnx")

    ben = [scene((heads["Ben"], 160))]
    assert [event["name"] for event in changing(ben * 20 + [enrol_another] + ben)] == [None, "Ben", None]


def test_a_stranger_who_is_enrolled_during_a_still_visit_gets_the_name(changing, clip, galleries, tmp_path):
    def enrol_her(_):
        shutil.copy(galleries / f"{NAME}.onnx", tmp_path / "people.onnx")

    visit = clip("signer")[:1] * 25
    assert [event["name"] for event in changing([*visit, enrol_her, *visit])] == [None, None, NAME]


@pytest.mark.parametrize("new", ["Benjamin", None])
def test_renaming_and_forgetting_hold_while_the_gallery_is_behind(changing, heads, new):
    ben = [scene((heads["Ben"], 160))] * 20
    events = changing([*ben, lambda service: service.rename("Ben", new), *[WALL] * 40, *ben])
    assert [event["name"] for event in events] == [None, "Ben", new, None, new, new]


@pytest.mark.parametrize("name", ["Cleo", None])
def test_a_corrected_visit_keeps_its_name_through_a_new_gallery(changing, heads, galleries, tmp_path, name):
    ben = [scene((heads["Ben"], 160))] * 20

    def correct(service):
        (visitor,) = service.tracker.scene(Frame.of(Image.fromarray(WALL), 0)).visits
        assert service.set_name(visitor.id, name)
        assert not service.set_name("gone", name)
        (tmp_path / "people.onnx").unlink()
        shutil.copy(galleries / "Ben.onnx", tmp_path / "people.onnx")

    assert [event["name"] for event in changing([*ben, correct, *ben])] == [None, "Ben", name]
