"""A tiny real train, export and detect."""

import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner
from dask.distributed import Client, LocalCluster
from joblib import parallel_config

from edgeface import Detector
from edgeface.cli import main
from edgeface.detection.features import GreyPixels
from edgeface.detection.fitting.mining import mine
from edgeface.detection.fitting.subgraphs import compile_proposals
from edgeface.detection.storage import load_model
from edgeface.errors import DataError, SettingError
from edgeface.graphs import store
from edgeface.training import train as training
from edgeface.training.datasets import read_dataset
from edgeface.training.export import export
from edgeface.training.filters import SHIPPED_FILTERS, Filters
from edgeface.training.recipe import read_recipe
from edgeface.training.workers import gather


def edgeface(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def assert_finds_the_pilots(model, pilots):
    wanted = np.array([face.box for face in Detector().detect(pilots)])
    found = np.array([face.box for face in Detector(model, threshold=0.2).detect(pilots)]).reshape(-1, 4)
    assert (np.abs(wanted[:, None] - found).max(axis=2).min(axis=1) < 0.3 * wanted[:, 3]).all()


@pytest.fixture(scope="module")
def trained(tmp_path_factory, tiny_data, tiny_recipe):
    path = tmp_path_factory.mktemp("model") / "tiny.npz"
    result = edgeface("train", tiny_data, "-o", path, "--recipe", tiny_recipe)
    assert result.exit_code == 0, result.output
    return path


def test_train_export_and_detect_strangers(trained, pilots):
    exported = trained.with_suffix(".onnx")
    assert edgeface("export", trained, "-o", exported).exit_code == 0
    assert sorted(path.name for path in trained.parent.iterdir()) == ["tiny.npz", "tiny.onnx"]
    assert_finds_the_pilots(exported, pilots)
    face, wanted = (
        min(Detector(model, threshold=0.2).detect(pilots), key=lambda f: abs(f.box[0] - 267))
        for model in (exported, None)
    )
    assert np.abs(np.subtract(face.landmarks, wanted.landmarks)).mean() < 3  # though no label has any
    assert '"faces_per_view": 15' in Detector(exported).metadata["edgeface.recipe"]


def test_a_stopped_run_resumes_to_the_same_model(
    trained, tiny_data, tiny_recipe, tmp_path, monkeypatch, capsys
):
    def stop(*_):
        raise KeyboardInterrupt

    pictures, recipe, output = read_dataset(tiny_data), read_recipe(str(tiny_recipe)), tmp_path / "model.npz"
    with monkeypatch.context() as stopping, pytest.raises(KeyboardInterrupt):
        stopping.setattr(training, "fit_verifier", stop)
        training.train(pictures, recipe, output)
    assert not output.exists()
    resumed = store.flatten(training.train(pictures, recipe, output))
    assert "proposal mining 1: resumed" in capsys.readouterr().err
    for name, unbroken in store.flatten(load_model(trained)).items():
        if unbroken.dtype.kind == "f":
            np.testing.assert_allclose(resumed[name], unbroken, rtol=1e-3, atol=1e-3, err_msg=name)


def test_the_paper_recipe_exports_and_detects(tiny_data, tiny_recipe, tmp_path, pilots):
    paper, tiny = read_recipe("paper"), read_recipe(str(tiny_recipe))
    verifier = replace(paper.verifier, faces_per_view=30, non_faces=300, rounds=0)
    model = training.train(read_dataset(tiny_data), replace(tiny, verifier=verifier), tmp_path / "paper.npz")
    export(model, tmp_path / "paper.onnx")
    assert isinstance(model.verifier.front_end, GreyPixels)
    assert model.verifier.machine.projections[0].kernel.name == "poly"
    faces = Detector(tmp_path / "paper.onnx").detect(tiny_data / "two-people-2.png")
    assert len(faces) == len(Detector().detect(tiny_data / "two-people-2.png")) > 0


def test_a_tuned_scan_keeps_the_filters_own_reduced_set(tiny_data, tiny_recipe, tmp_path, pilots):
    tiny = read_recipe(str(tiny_recipe))
    recipe = replace(tiny, scan=replace(tiny.scan, tuned=True), verifier=replace(tiny.verifier, rounds=0))
    model = training.train(read_dataset(tiny_data), recipe, tmp_path / "tuned.npz")
    early, last = (stage.machine.vectors for stage in model.scan.stages)
    np.testing.assert_array_equal(last, store.load(Filters, SHIPPED_FILTERS).reduced_set.vectors)
    assert len(early) == 4
    export(model, tmp_path / "tuned.onnx")
    assert_finds_the_pilots(tmp_path / "tuned.onnx", pilots)


def test_a_tuned_verifier_keeps_the_filters_own_correction(tiny_data, tiny_recipe, tmp_path, pilots):
    tiny = read_recipe(str(tiny_recipe))
    recipe = replace(tiny, verifier=replace(tiny.verifier, rounds=0, tuned=True))
    model = training.train(read_dataset(tiny_data), recipe, tmp_path / "tuned.npz")
    own = store.load(Filters, SHIPPED_FILTERS).correction
    np.testing.assert_array_equal(model.verifier.correction.weights, own.weights)
    export(model, tmp_path / "tuned.onnx")
    assert_finds_the_pilots(tmp_path / "tuned.onnx", pilots)


def test_a_tuned_verifier_needs_filters_that_hold_their_machine(tiny_data, tiny_recipe, tmp_path, format_2):
    tiny = read_recipe(str(tiny_recipe))
    recipe = replace(tiny, filters=str(format_2 / "filters.npz"), verifier=replace(tiny.verifier, tuned=True))
    with pytest.raises(SettingError, match="holds no tuned machine"):
        training.train(read_dataset(tiny_data), recipe, tmp_path / "tuned.npz")


def test_mining_on_dask_gives_the_same_samples(shipped, tiny_data):
    job = partial(
        mine,
        search=shipped.scan.search,
        proposals=compile_proposals(shipped.scan),
        strength=0.5,
    )
    pictures = read_dataset(tiny_data)[-4:]
    cluster = LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster), parallel_config(backend="dask"):
        remote = gather("mining", job, pictures, [0])
    assert remote.is_face.any()
    np.testing.assert_array_equal(remote.descriptors, gather("mining", job, pictures, [0]).descriptors)


def test_too_few_faces_says_what_to_add(tiny_data, tmp_path):
    with pytest.raises(DataError, match=r"at least 10 labelled faces.*--from shipped"):
        training.train(read_dataset(tiny_data)[:2], read_recipe("quick"), tmp_path / "model.npz")


def test_faces_too_small_to_find_say_so(tiny_data, tiny_recipe, tmp_path):
    pictures = [replace(p, boxes=p.boxes * np.float32([1, 1, 0.05, 0.05])) for p in read_dataset(tiny_data)]
    with pytest.raises(DataError, match="at least 24 pixels"):
        training.train(pictures, read_recipe(str(tiny_recipe)), tmp_path / "model.npz")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[look]\ncomponent = 3", "line 2.*component"),
        ("[scan]\nvectors = [8, 4]", "line 2.*rising"),
        ("[scan]\nvectors = [8]", "keep needs a share"),
        ("augmentation = 7", "line 1.*from 0 to 1"),
    ],
)
def test_a_wrong_recipe_is_named(tmp_path, text, message):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(SettingError, match=message):
        read_recipe(str(tmp_path / "recipe.toml"))


def test_export_never_overwrites_the_trained_model(trained, tmp_path):
    copy = shutil.copy(trained, tmp_path)
    assert edgeface("export", copy, "-o", copy).exit_code == 2
    assert (tmp_path / trained.name).read_bytes() == trained.read_bytes()


def test_a_picture_that_nobody_labelled_is_not_learned_as_background(
    tiny_data, tiny_recipe, pilots, tmp_path, monkeypatch, caplog
):
    def stop(_folder, pictures, *_):
        raise InterruptedError([picture.name for picture in pictures])

    data = shutil.copytree(tiny_data, tmp_path / "data")
    shutil.copy(pilots, data / "new.jpg")
    monkeypatch.setattr(training.Checkpoints, "of", stop)
    with pytest.raises(InterruptedError) as stopped:
        training.train(read_dataset(data), read_recipe(str(tiny_recipe)), tmp_path / "model.npz")
    assert "no-faces-0.png" in stopped.value.args[0] and "new.jpg" not in stopped.value.args[0]
    assert "new.jpg" in caplog.text
