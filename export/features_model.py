"""Rebuild the learned features, edgeface/models/features.onnx and background.npz.

    python -m export.features_model SETS DATA WORK

SETS has the folders lfw, cfp, fgnet, bollywood, pins and fairface, each with a faces.csv. DATA is the
training set with the folder london. Finished stages are kept in WORK: delete one to have it made again.
"""

import argparse
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from tqdm import trange

from edgeface.common.files import write_atomically
from edgeface.comparison import SHIPPED_FEATURES, Comparer
from edgeface.graphs import store
from edgeface.images.labelled import Picture
from edgeface.recognition.calibration import TailRule
from edgeface.recognition.components.model import SHIPPED_COMPONENTS, ComponentModel
from edgeface.recognition.learned.background import SHIPPED_BACKGROUND, Background
from edgeface.recognition.learned.embedding import WINDOW, Describer, embed, learned_model
from edgeface.recognition.learned.network import Network
from edgeface.recognition.quantised import quantise
from edgeface.training.datasets import read_dataset
from export.recognition.embedding import train_embedding, views
from export.recognition.faces import Faces, cut_faces, join
from export.recognition.locator import landmark_errors, train_locator
from export.recognition.network import in_whole_numbers
from export.recognition.projection import at_a_camera, describe, fit_embedding, varied
from export.recognition.thresholds import People, choose_likeness, choose_offset, strangers_named

# Who is held out of each set: so many people with from so many to so many pictures.
HELD_OUT = {
    "lfw": ((40, 8, 20), (700, 1, 1)),
    "cfp": ((20, 8, 20),),
    "fgnet": ((10, 8, 20),),
    "bollywood": (),
    "pins": (),
    "fairface": ((4000, 1, 1),),
    "london": ((40, 2, 20),),
}
IDENTITY_SETS = ("lfw", "cfp", "fgnet", "bollywood", "pins")
# The projections see people with this many pictures or more, and at most so many of each.
LEAST_PICTURES, MOST_PICTURES = 3, 8
BACKGROUND = {"lfw": 1100, "fairface": 1200}
HOUSEHOLDS, CAMERAS, ROUNDING_SAMPLES = 96, 10, 300


def read_faces(name: str, sets: Path, data: Path, work: Path) -> Faces:
    def pictures() -> list[Picture]:
        if name != "london":
            return read_dataset(sets / name)
        return [p for p in read_dataset(data) if p.name.startswith("london/") and "profile" not in p.name]

    if not (path := work / f"{name}.npz").exists():
        np.savez(partial := work / "partial.npz", **vars(cut_faces(pictures())))
        partial.replace(path)
    with np.load(path) as arrays:
        return Faces(**arrays)


def split(faces: Faces, name: str) -> tuple[Faces, Faces]:
    """The faces to fit to, and the held-out ones."""
    persons, counts = np.unique(faces.persons, return_counts=True)
    chosen = []
    for number, least, most in HELD_OUT[name]:
        eligible = persons[(counts >= least) & (counts <= most)]
        chosen += sorted(eligible, key=lambda person: zlib.crc32(person.encode()))[:number]
    held_out = np.isin(faces.persons, chosen)
    return faces[~held_out], faces[held_out]


def some_of_each(faces: Faces, least: int, most: int, rng: np.random.Generator) -> Faces:
    persons, counts = np.unique(faces.persons, return_counts=True)
    albums = (np.flatnonzero(faces.persons == person) for person in persons[counts >= least])
    return faces[np.concatenate([rng.permutation(rows)[:most] for rows in albums])]


def trained(
    path: Path, steps: int, train: Callable[[Iterator[float], np.random.Generator], Network]
) -> Network:
    if not path.exists():
        torch.manual_seed(0)
        store.save(
            train((step / steps for step in trange(steps, desc=path.stem)), np.random.default_rng(0)), path
        )
    return store.load(Network, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("sets", "data", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--locator-steps", type=int, default=7000)
    parser.add_argument("--steps", type=int, default=28_000)
    parser.add_argument("-o", "--output", type=Path, default=SHIPPED_FEATURES.parent, help="a folder")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    work, rng = arguments.work, np.random.default_rng(0)
    work.mkdir(parents=True, exist_ok=True)

    fitted, held_out = {}, {}
    for name in HELD_OUT:
        fitted[name], held_out[name] = split(read_faces(name, arguments.sets, arguments.data, work), name)
        print(f"{name}: {len(fitted[name])} faces of {len(set(fitted[name].persons))} people", flush=True)

    def known() -> Faces:
        return join([fitted[name] for name in IDENTITY_SETS])

    locator = trained(
        work / "locator.npz",
        arguments.locator_steps,
        lambda *rest: train_locator(join([known(), fitted["fairface"]]), *rest),
    )
    network = trained(
        work / "network.npz",
        arguments.steps,
        lambda *rest: train_embedding(known(), fitted["fairface"], *rest),
    )
    some = fitted["lfw"][rng.permutation(len(fitted["lfw"]))[:ROUNDING_SAMPLES]]
    network = in_whole_numbers(network, WINDOW, views(some, rng))
    reductions = tuple(store.load(ComponentModel, SHIPPED_COMPONENTS).reductions.values())
    describer = Describer(locator, network, reductions)

    albums = join([some_of_each(fitted[name], LEAST_PICTURES, MOST_PICTURES, rng) for name in IDENTITY_SETS])
    studio = varied(fitted["london"][np.tile(np.arange(len(fitted["london"])), 2)], rng, dark_glasses=0.4)
    embedding = fit_embedding(
        describe(varied(albums, rng, 0.2, 0.05), describer),
        albums.persons,
        describe(studio, describer),
        studio.persons,
    )

    def people(faces: Faces) -> People:
        return People(embed(describe(faces, describer), embedding), faces.persons)

    strangers = [some_of_each(fitted[name], 1, 1, rng) for name in BACKGROUND]
    strangers = [
        faces[rng.permutation(len(faces))[:n]]
        for faces, n in zip(strangers, BACKGROUND.values(), strict=True)
    ]
    background = quantise(people(varied(join([*strangers, fitted["london"]]), rng, 0.1, 0.12)).vectors)
    many_cameras = people(held_out["lfw"])
    likeness = choose_likeness(people(held_out["london"]), many_cameras)
    offset, right = choose_offset(many_cameras, background.expanded(), HOUSEHOLDS, rng)

    model = learned_model(describer, embedding, likeness).SerializeToString()
    write_atomically(arguments.output / SHIPPED_FEATURES.name, model)
    store.save(
        Background(Comparer(model=model).features, background, offset),
        arguments.output / SHIPPED_BACKGROUND.name,
    )
    print(f"{likeness}; offset {offset:.3f}, which names {right:.1%} of held-out pictures rightly")
    cameras = [people(at_a_camera(held_out["london"], seed)) for seed in range(CAMERAS)]
    for size in 1, 5:
        share = strangers_named(cameras, TailRule(background.expanded(), offset), size, rng)
        print(f"held-out people at made-up cameras, {size} enrolled: {share:.1%} of strangers named")
    for name in ("lfw", "cfp", "fgnet", "fairface"):
        median, worst = np.quantile(landmark_errors(held_out[name][np.arange(100)], locator), [0.5, 0.95])
        print(f"{name}: landmark error in face heights: median {median:.1%}, 95th centile {worst:.1%}")


if __name__ == "__main__":
    main()
