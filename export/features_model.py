"""Rebuild the default features: edgeface/models/features.onnx and background.npz.

    python -m export.features_model SETS DATA TEACHER.onnx WORK --start EARLIER.onnx

SETS has a folder for each set in recognition/splits.py, and DATA is the training set with the folder london.
Finished stages are kept in WORK: delete one to have it made again. The card, edgeface/models/recognition.md,
says which teacher and which earlier features made the shipped file.
"""

import argparse
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from tqdm import tqdm

from edgeface.common.files import write_atomically
from edgeface.comparison import SHIPPED_FEATURES, Comparer, unit
from edgeface.graphs import store
from edgeface.recognition.learned.background import SHIPPED_BACKGROUND, Background
from edgeface.recognition.learned.embedding import WINDOW, embed, learned_model
from edgeface.recognition.learned.network import Network
from edgeface.recognition.quantised import quantise
from export.recognition.checkpoint import load_networks
from export.recognition.conditions import as_in_training, changed, in_sunglasses
from export.recognition.distillation import Stage, distil, make_targets, views
from export.recognition.faces import Faces, join
from export.recognition.locator import train_locator
from export.recognition.network import to_int8
from export.recognition.projection import fit_projection, network_outputs, projected
from export.recognition.sets import read_set
from export.recognition.splits import SETS
from export.recognition.teacher import teacher_embeddings
from export.recognition.thresholds import People, choose_offset, choose_thresholds

LOCATOR_STEPS = 7000
# Each stage, its steps, and its part of the learning rate's schedule.
STAGES = (Stage(frozen=2, augmented=1.0), 1100, 0.0, 0.42), (Stage(frozen=5, augmented=0.55), 4300, 0.42, 1.0)
WEIGHTS = {"lfw": 1.5, "london": 4.0}  # how often a set's faces are drawn, if not once in an epoch
# The projection sees up to five pictures each of so many people, and the background one.
PROJECTION = {"celeba": 500, "lfw": 250, "cfp": 100, "relatives": 200}
BACKGROUND = {"lfw": 700, "fairface": 700, "celeba": 400, "ages": 200, "relatives": 150}
HOUSEHOLDS, INT8_SAMPLES = 96, 300

Load = Callable[[str], Faces]


def prepare(name: str, arguments: argparse.Namespace, locator: Network | None) -> None:
    """Put a set's crops, its held-out crops and the teacher's embeddings in WORK."""
    if not (labels := arguments.work / f"{name}-teacher.npy").exists():
        training, held_out = read_set(name, arguments.sets, arguments.data, locator)
        np.savez(arguments.work / f"{name}.npz", **vars(training))
        if held_out:
            np.savez(arguments.work / f"{name}-held-out.npz", **vars(held_out))
        np.save(labels, teacher_embeddings(training, arguments.teacher))


def trained(path: Path, steps: float, span: tuple[float, float], train: Callable[..., Network]) -> Network:
    if not path.exists():
        torch.manual_seed(0)
        schedule: Iterable[float] = tqdm(np.linspace(*span, max(round(steps), 1), endpoint=False), path.stem)
        store.save(train(schedule, np.random.default_rng(0)), path)
    return store.load(Network, path)


def train_network(load: Load, start: Network | None, work: Path, effort: float) -> Network:
    def train(start: Network | None, stage: Stage, schedule: Iterable[float], rng: Generator) -> Network:
        faces = join([load(name) for name in SETS])
        weights = np.concatenate([np.full(len(load(name)), WEIGHTS.get(name, 1.0)) for name in SETS])
        embeddings = np.concatenate([np.load(work / f"{name}-teacher.npy") for name in SETS])
        return distil(faces, make_targets(embeddings, faces.persons), weights, start, stage, schedule, rng)

    for number, (stage, steps, first, last) in enumerate(STAGES, 1):
        start = trained(
            work / f"stage-{number}.npz", effort * steps, (first, last), partial(train, start, stage)
        )
    assert start
    return start


def some_people(load: Load, counts: dict[str, int], least: int, most: int, rng: Generator) -> Faces:
    """From each set, so many people with `least` pictures or more, and at most `most` of each."""
    parts = []
    for name, count in counts.items():
        persons, sizes = np.unique(load(name).persons, return_counts=True)
        albums = (
            np.flatnonzero(load(name).persons == p) for p in rng.permutation(persons[sizes >= least])[:count]
        )
        parts.append(load(name)[np.concatenate([rng.permutation(rows)[:most] for rows in albums])])
    return join(parts)


def finish(load: Load, locator: Network, network: Network, output: Path) -> None:
    """Round the network to int8, fit its projection, and choose the thresholds on held-out people."""
    rng, london = np.random.default_rng(0), load("london")
    network = to_int8(
        network, WINDOW, views(load("lfw")[rng.permutation(len(load("lfw")))[:INT8_SAMPLES]], rng)
    )
    albums = changed(some_people(load, PROJECTION, 3, 5, rng), as_in_training, rng, 0.25)
    studio = changed(london[np.tile(np.arange(len(london)), 2)], in_sunglasses, rng, 0.3)
    outputs = partial(network_outputs, locator=locator, network=network)
    network = projected(
        network, *fit_projection(outputs(albums), albums.persons, outputs(studio), studio.persons)
    )

    def people(faces: Faces) -> People:
        return People(*embed(network_outputs(faces, locator, network)), faces.persons)

    strangers = join([some_people(load, BACKGROUND, 1, 1, rng), london])
    strangers = changed(changed(strangers, as_in_training, rng, 0.15), in_sunglasses, rng, 0.1)
    background = quantise(unit(people(strangers).vectors))
    one_camera, many_cameras = people(load("london-held-out")), people(load("lfw-held-out"))
    thresholds = choose_thresholds(one_camera.good_only(), many_cameras)
    offset, right = choose_offset(many_cameras, background.expanded(), HOUSEHOLDS, rng)

    model = learned_model(locator, network, thresholds).SerializeToString()
    write_atomically(output / SHIPPED_FEATURES.name, model)
    store.save(
        Background(Comparer(model=model).features, background, offset), output / SHIPPED_BACKGROUND.name
    )
    print(f"{thresholds}; offset {offset:.3f}, which names {right:.1%} of held-out pictures rightly")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("sets", "data", "teacher", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument(
        "--start", type=Path, help="features whose landmarks are kept, and whose network is trained on"
    )
    parser.add_argument("--effort", type=float, default=1.0, help="multiplies the numbers of steps")
    parser.add_argument("-o", "--output", type=Path, default=SHIPPED_FEATURES.parent, help="a folder")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    work, labelled = arguments.work, [name for name, plan in SETS.items() if plan.landmarks]
    work.mkdir(parents=True, exist_ok=True)

    @cache
    def load(name: str) -> Faces:
        with np.load(work / f"{name}.npz") as arrays:
            return Faces(**arrays)

    for name in labelled:
        prepare(name, arguments, None)
    if arguments.start:
        locator, start = load_networks(arguments.start)
    else:
        train = partial(train_locator, join([load(name) for name in labelled]))
        locator, start = trained(work / "locator.npz", arguments.effort * LOCATOR_STEPS, (0, 1), train), None
    for name in SETS:
        prepare(name, arguments, locator)
    finish(load, locator, train_network(load, start, work, arguments.effort), arguments.output)


if __name__ == "__main__":
    main()
