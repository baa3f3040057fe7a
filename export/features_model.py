"""Rebuild the default features: edgeface/models/features.onnx and background.npz.

    python -m export.features_model SETS DATA TEACHER.onnx WORK --minutes 21 --landmarks EARLIER.onnx

SETS has a folder for each set in recognition/splits.py, and DATA is the training set with the folder london.
Finished stages are kept in WORK: delete one to have it made again. A GPU is used if there is one. The card,
edgeface/models/recognition.md, says which teacher and how much training made the shipped file.
"""

import argparse
from collections.abc import Callable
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
from export.recognition.augmentation import augment
from export.recognition.batches import tensor
from export.recognition.checkpoint import load_networks
from export.recognition.conditions import changed, in_sunglasses
from export.recognition.distillation import distil, views
from export.recognition.faces import Faces, join
from export.recognition.lessons import Lessons
from export.recognition.locator import train_locator
from export.recognition.projection import fit_projection, network_outputs, projected
from export.recognition.rounding import to_int8
from export.recognition.sets import read_set
from export.recognition.splits import SETS
from export.recognition.teacher import Teacher
from export.recognition.thresholds import (
    People,
    choose_thresholds,
    offset_for_relatives,
    offset_for_strangers,
)
from export.steps import progress

LOCATOR_STEPS = 7000
# The projection sees up to five pictures each of so many people, and the background one.
PROJECTION = {"celeba": 500, "lfw": 250, "cfp": 100, "relatives": 200}
BACKGROUND = {"lfw": 550, "fairface": 650, "celeba": 250, "ages": 200, "relatives": 150}
BACKGROUND_LEVELS = 7  # on each side of zero; its vectors need no more, and so take half the space
HOUSEHOLDS, INT8_SAMPLES = 96, 300

Load = Callable[[str], Faces]


def prepare(name: str, arguments: argparse.Namespace, locator: Network | None) -> None:
    """Put a set's crops and its held-out crops in WORK."""
    if not (path := arguments.work / f"{name}.npz").exists():
        training, held_out = read_set(name, arguments.sets, arguments.data, locator)
        if held_out:
            np.savez(arguments.work / f"{name}-held-out.npz", **vars(held_out))
        np.savez(path, **vars(training))


def trained(path: Path, train: Callable[[], Network]) -> Network:
    if not path.exists():
        torch.manual_seed(0)
        store.save(train(), path)
    return store.load(Network, path)


def train_network(load: Load, teacher: Path, minutes: float) -> Network:
    weights = np.concatenate([np.full(len(load(name)), plan.weight) for name, plan in SETS.items()])
    lessons = Lessons(join([load(name) for name in SETS]), weights, Teacher(teacher))
    steps = tqdm(progress(60 * minutes), "network")
    return distil(lessons, steps, lambda _, cosine: steps.set_postfix(cosine=cosine, refresh=False))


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
    torch.manual_seed(0)
    some = load("lfw")[rng.permutation(len(load("lfw")))[:INT8_SAMPLES]]
    network = to_int8(network, WINDOW, views(tensor(some.crops), tensor(some.landmarks)).cpu().numpy())
    albums = changed(some_people(load, PROJECTION, 3, 5, rng), augment, rng, 0.25)
    studio = changed(london[np.tile(np.arange(len(london)), 2)], in_sunglasses, rng, 0.3)
    outputs = partial(network_outputs, locator=locator, network=network)
    network = projected(
        network, *fit_projection(outputs(albums), albums.persons, outputs(studio), studio.persons)
    )

    def people(faces: Faces) -> People:
        return People(*embed(network_outputs(faces, locator, network)), faces.persons)

    strangers = join([some_people(load, BACKGROUND, 1, 1, rng), london])
    strangers = changed(changed(strangers, augment, rng, 0.15), in_sunglasses, rng, 0.1)
    background = quantise(unit(people(strangers).vectors), largest=BACKGROUND_LEVELS)
    one_camera, many_cameras = people(load("london-held-out")), people(load("lfw-held-out"))
    thresholds = choose_thresholds(one_camera.good_only(), many_cameras)
    offsets = (
        offset_for_strangers(many_cameras, background.expanded(), HOUSEHOLDS, rng),
        offset_for_relatives(people(load("relatives-held-out")), background.expanded()),
    )

    model = learned_model(locator, network, thresholds).SerializeToString()
    write_atomically(output / SHIPPED_FEATURES.name, model)
    store.save(
        Background(Comparer(model=model).features, background, max(offsets)), output / SHIPPED_BACKGROUND.name
    )
    print(f"{thresholds}; the offsets for strangers and for relatives are {np.round(offsets, 3)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("sets", "data", "teacher", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--minutes", type=float, required=True, help="that the network is trained for")
    parser.add_argument("--landmarks", type=Path, help="features whose landmark network is kept")
    parser.add_argument("-o", "--output", type=Path, default=SHIPPED_FEATURES.parent, help="a folder")
    arguments = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    torch.set_flush_denormal(True)
    work, labelled = arguments.work, [name for name, plan in SETS.items() if plan.landmarks]
    work.mkdir(parents=True, exist_ok=True)

    @cache
    def load(name: str) -> Faces:
        with np.load(work / f"{name}.npz") as arrays:
            return Faces(**arrays)

    for name in labelled:
        prepare(name, arguments, None)
    if arguments.landmarks:
        locator = load_networks(arguments.landmarks)[0]
    else:
        faces, schedule = join([load(name) for name in labelled]), np.arange(LOCATOR_STEPS) / LOCATOR_STEPS
        locator = trained(work / "locator.npz", lambda: train_locator(faces, tqdm(schedule, "landmarks")))
    for name in SETS:
        prepare(name, arguments, locator)
    network = trained(work / "network.npz", lambda: train_network(load, arguments.teacher, arguments.minutes))
    finish(load, locator, network, arguments.output)


if __name__ == "__main__":
    main()
