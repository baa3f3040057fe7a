"""Rebuild edgeface/models/components.npz: the component locator, the projections and the background people.

    python -m export.component_model DATA

DATA has a faces.csv with landmarks, and with a person for some faces. Held-out pictures are left out, and the
locator's error on them is printed.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from edgeface.graphs import store
from edgeface.recognition.components.locator import CROPS, FRAMING, locate_graph
from edgeface.recognition.components.model import SHIPPED_COMPONENTS
from edgeface.training.datasets import read_dataset, with_split
from export.recognition.compiled import batched
from export.recognition.components.model import Sizes, cut_faces, fit_model

SEED = 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=SHIPPED_COMPONENTS)
    arguments = parser.parse_args()

    rng, sizes = np.random.default_rng(SEED), Sizes()
    pictures = with_split(read_dataset(arguments.data))
    faces = cut_faces([picture for picture in pictures if not picture.held_out], rng)
    model = fit_model(faces, sizes, rng)
    counts = {
        "faces": len(faces.crops),
        "faces_with_a_person": int((faces.persons != "").sum()),
        "people": len(set(faces.persons) - {""}),
    }
    store.save(model, arguments.output)
    print(f"{arguments.output}: {arguments.output.stat().st_size / 1e6:.2f} MB from {counts}")

    test = cut_faces([picture for picture in pictures if picture.held_out], rng)
    found = batched(partial(locate_graph, locator=model.locator), CROPS)(test.crops)
    errors = np.linalg.norm((found - test.landmarks).reshape(-1, 5, 2), axis=2).mean(axis=1)
    median, worst = np.quantile(errors * FRAMING.reach / 2, [0.5, 0.95])
    print(f"landmarks of {len(errors)} held-out faces are off by {median:.1%} of the face's height (median),")
    print(f"and by less than {worst:.1%} for 95% of faces")


if __name__ == "__main__":
    main()
