"""The tuning code, from pictures to parts that the real graph runs. Needs the tune extra."""

import random
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

torch = pytest.importorskip("torch")
pytest.importorskip("cv2")

from edgeface import Detector
from edgeface.detection import features, scan, verifier
from edgeface.detection.features import Planes
from edgeface.graphs import store
from edgeface.kernels.expansion import expand
from edgeface.training.filters import SHIPPED_FILTERS, Filters
from export import detector_model
from export.detection import network, replay
from export.detection.augmentation import FaceSampler
from export.detection.corpus import YAW, Source, read_corpus
from export.detection.lookalikes import write_lookalikes
from export.detection.mosaics import draw_batch
from export.detection.proposals import FACE, PHOTO, PLACE, Mistakes, mine_proposals
from export.detection.proposer import ProposerNetwork, tune_proposer
from export.detection.quantization import quantize_search
from export.detection.verifier import VerifierNetwork, draw_faces, draw_patch, stack, tune_verifier

SOURCES = {"people": Source(1, 0.7, scales=(0.8, 1)), "lookalikes": Source(0, 0.3)}


def fifty_steps(done):
    return np.arange(done, 1, 1 / 50)


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("work")


@pytest.fixture(scope="module")
def places(work, rgb, reference):
    (work / "people").mkdir()
    Image.fromarray(rgb).save(work / "people" / "pilots.png")
    rows = [",".join(map(str, ["pilots.png", *face.box, face.yaw, 0.9])) for face in reference]
    (work / "people" / "faces.csv").write_text("\n".join(["file,x,y,width,height,yaw,score", *rows]))
    write_lookalikes(work / "lookalikes", 4, seed=0)
    return FaceSampler(read_corpus(work, SOURCES, work), SOURCES)


@pytest.fixture(scope="module")
def proposer(places, work):
    torch.manual_seed(0)
    tune_proposer(tuned := ProposerNetwork(), places, fifty_steps, work / "proposer.pt")
    return tuned


@pytest.fixture(scope="module")
def proposals(places, shipped):
    return mine_proposals(
        places.photos,
        SOURCES,
        scan.Scan(
            shipped.scan.search, (scan.Stage(shipped.scan.stages[-1].machine, -2.5),), shipped.scan.placement
        ),
        20,
    )


def test_tuning_the_proposer_lowers_its_loss(proposer, places):
    torch.manual_seed(0)
    batch, tuned = draw_batch(places, 8, 128, random.Random(99)), ProposerNetwork()
    before = tuned.loss(*batch).item()
    tuned.load_state_dict(proposer.state_dict())
    assert tuned.loss(*batch).item() < 0.9 * before


def test_a_finished_run_resumes_as_it_was(proposer, places, work):
    tune_proposer(again := ProposerNetwork(), places, fifty_steps, work / "proposer.pt")
    resumed = again.state_dict()
    assert all(torch.equal(values, resumed[name]) for name, values in proposer.state_dict().items())


def in_floats(layers):
    return tuple(map(features.float_layer, layers))


def cells(search, batch):
    """The first level's descriptors, in the network's order."""
    logs = features.logarithm(batch.grey[:1, None], search.knee)
    return np.vstack(
        [
            each.descriptors
            for each in search._cells(search.down[0], logs, batch.chroma[:1].transpose(0, 3, 1, 2))
        ][::-1]
    )


def test_the_shipped_filters_load_back_with_the_same_results(places):
    start, rng = store.load(Filters, SHIPPED_FILTERS), random.Random(0)
    batch, (grey, chroma, _) = draw_batch(places, 4, 128, rng), stack(draw_faces(places, 16, rng))
    proposer, judge = ProposerNetwork(), VerifierNetwork()
    proposer.load(start, batch)
    judge.load(start.verifier, grey, chroma)
    down = tuple(map(in_floats, start.search.down))
    wanted = cells(replace(start.search, down=down, up=in_floats(start.search.up)), batch)
    assert np.abs(cells(proposer.scan(0).search, batch) - wanted).mean() < 0.01 * wanted.mean()
    patches = Planes(grey[:, None], chroma.transpose(0, 3, 1, 2))
    wanted, got = (
        features.describe(bank, patches)
        for bank in (
            replace(start.verifier, layers=in_floats(start.verifier.layers)),
            judge.verifier().front_end,
        )
    )
    assert np.abs(got - wanted).mean() < 0.01 * wanted.mean()


def test_profiles_are_drawn_more_often_on_request(places):
    faces = places.photos[0].faces.copy()
    faces[:, YAW] = -80, 10, np.nan
    favouring, rng = (
        FaceSampler([replace(places.photos[0], faces=faces)], SOURCES, profiles=7),
        random.Random(0),
    )
    assert np.mean([favouring.face(rng)[1][YAW] == -80 for _ in range(500)]) == pytest.approx(0.8, abs=0.05)


def test_the_proposer_becomes_a_scan_that_says_the_same(proposer, places):
    batch, tuned = draw_batch(places, 1, 128, random.Random(0)), proposer.scan(-99)
    with torch.no_grad():
        descriptors = torch.cat(proposer(*network.planes(batch.grey, batch.chroma)), 1)[0]
        odds = proposer.machine(descriptors)[0]
    assert_allclose(cells(tuned.search, batch), descriptors, atol=0.05, rtol=0.01)
    assert_allclose(expand(tuned.stages[0].machine, cells(tuned.search, batch)), odds, atol=0.05)


def test_quantized_filters_say_about_the_same(proposer, places):
    batch, search = draw_batch(places, 8, 128, random.Random(0)), proposer.scan(0).search
    quantized = quantize_search(search, Planes(batch.grey[:, None], batch.chroma.transpose(0, 3, 1, 2)))
    exact = cells(search, batch)
    assert np.abs(cells(quantized, batch) - exact).mean() < 0.1 * exact.mean()
    assert not quantized.down[0][0].filters.sum(axis=(2, 3)).any()


def test_the_buffer_gives_whole_samples_and_replaces_its_oldest(monkeypatch):
    monkeypatch.setattr(replay, "MEMORY", 20 * 40)
    buffer = replay.ReplayBuffer(lambda rng: (np.full(3, number := rng.random()), np.full((1, 2), -number)))
    with buffer.drawing():
        first, second = buffer.batch(50)
        assert first.all() and torch.equal(first[::3], -second[:, 0])
        wanted = buffer.count + buffer.capacity
        while buffer.count < wanted:
            buffer.refill(1)
        assert not torch.isin(buffer.batch(50)[0], first).any()


def test_mistakes_are_drawn_and_right_answers_are_not(places):
    missed, found, false, doubted = (
        [0, face, x, 5, 30, 0, odds] for x, (face, odds) in enumerate([(0, -9), (1, 9), (-1, 9), (-1, -9)])
    )
    mistakes, rng = Mistakes(places.photos, np.float32([missed, found, false, doubted])), random.Random(0)
    assert {mistakes.face(rng)[1][0] for _ in range(100)} == {0, 2}
    assert np.isfinite(draw_batch(places, 4, 128, rng, mistakes).grey).all()


def test_proposals_on_turned_pictures_are_placed_in_the_photograph(places, proposals):
    on_faces = proposals[proposals[:, FACE] >= 0]
    faces = np.array([places.photos[int(row[PHOTO])].faces[int(row[FACE])] for row in on_faces])
    assert 10 < len(on_faces) < len(proposals)
    assert np.median(np.abs(on_faces[:, PLACE][:, :2] - faces[:, :2])) < 4
    assert np.abs(on_faces[:, PLACE][:, 3]).mean() < 0.25


def test_the_verifier_learns_and_becomes_one_that_says_the_same(places, proposals, work, monkeypatch):
    monkeypatch.setattr("export.detection.verifier.HELD_STEPS", 0)
    torch.manual_seed(0)
    tuned, rng = VerifierNetwork(), random.Random(0)
    tune_verifier(tuned, places, proposals, fifty_steps, work / "verifier.pt")
    drawn = [draw_patch(photo, face, [*face[[0, 1, 3]], 0], 0.1, rng) for photo, face in places.faces * 4]
    drawn += [draw_patch(photo, None, [100, 100, 70, 0], 0.1, rng) for photo in places.photos * 2]
    grey, chroma, targets = (np.array(part, np.float32) for part in zip(*drawn, strict=True))
    with torch.no_grad():
        rough, _, _, evidence = tuned(*network.planes(grey, chroma))
        torch.manual_seed(0)
        assert tuned.train().loss(grey, chroma, targets)[0] < VerifierNetwork().loss(grey, chroma, targets)[0]
    tune_verifier(tuned, places, proposals, fifty_steps, work / "verifier.pt")  # undoes the batch's moments
    parts = tuned.verifier()
    descriptors = features.describe(parts.front_end, Planes(grey[:, None], chroma.transpose(0, 3, 1, 2)))
    predictions = verifier.predict(parts, descriptors, np.zeros((len(grey), 1), np.float32))
    sure = (rough.abs() >= rough.abs().median()).numpy()  # of the side that it looks to
    assert_allclose(predictions.odds[sure, 0], -evidence[sure, -1], atol=0.3)


def test_the_script_goes_from_older_filters_to_a_model(
    tmp_path, monkeypatch, rgb, reference, format_2, are_the_pilots
):
    people = tmp_path / "data" / "people"
    people.mkdir(parents=True)
    rows = ["file,x,y,width,height,yaw"]
    for number in range(12):
        Image.fromarray(rgb).save(people / f"{number}.jpg", quality=60 + 3 * number)
        rows += [",".join(map(str, [f"{number}.jpg", *face.box, face.yaw])) for face in reference]
    (people / "faces.csv").write_text("\n".join(rows))
    options = ["--pictures", 18, "--start", format_2 / "filters.npz"]
    outputs = ["--filters", tmp_path / "filters.npz", "--model", tmp_path / "model.onnx"]
    monkeypatch.setattr(detector_model, "SOURCES", SOURCES)
    monkeypatch.setattr(detector_model, "LOOKALIKES", 4)
    monkeypatch.setattr("export.detection.tuning.progress", lambda seconds, done: fifty_steps(done)[::5])
    monkeypatch.setattr(
        "sys.argv", list(map(str, ["", people.parent, tmp_path / "work", *options, *outputs]))
    )
    detector_model.main()
    faces = Detector(tmp_path / "model.onnx").detect(rgb)
    assert are_the_pilots(faces[:3]) and all(len(face.landmarks) == 5 for face in faces)
