"""What the fused machine adds: the same model with linear read-outs of the same descriptors in its place.

usage: python benchmarks/linear_readout.py TRAINING_DATA TEST_DATA [--model MODEL] [--pictures N]

Give the data that the model's machines were fitted to. Logistic regression then gives the score, from the
descriptor and the scan's score, and ridge regression the yaw. Proposals and boxes stay as they are.
"""

import argparse
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from conditions import measure
from sklearn.linear_model import LogisticRegression

from edgeface import Detector
from edgeface.common.tables import markdown
from edgeface.detection.features import mirror_order
from edgeface.detection.fitting.mining import mine
from edgeface.detection.fitting.readouts import regress
from edgeface.detection.fitting.subgraphs import compile_proposals
from edgeface.detection.model import Model
from edgeface.detection.storage import load_model
from edgeface.detection.terms import Linear
from edgeface.detection.verifier import mirror
from edgeface.detector import SHIPPED_MODEL
from edgeface.images import load_picture
from edgeface.images.labelled import Picture
from edgeface.kernels.evidence import FusedMachine
from edgeface.kernels.expansion import Expansion, Kernel
from edgeface.training.datasets import read_dataset, with_yaw
from edgeface.training.export import compile_model
from edgeface.training.recipe import Recipe
from edgeface.training.workers import draw_pictures, gather

MOST_VARIANTS = 10


def with_linear_readout(model: Model, pictures: list[Picture], variants: int) -> Model:
    verifier, search = model.verifier, model.scan.search
    proposals = compile_proposals(model.scan, (verifier.patches, verifier.front_end))
    job = partial(mine, search=search, proposals=proposals, strength=Recipe().augmentation, variants=variants)
    samples = gather("proposals", job, pictures, [0])
    oriented, rough = mirror(
        verifier.side, mirror_order(verifier.front_end, verifier.patches.size), samples.descriptors
    )
    odds = LogisticRegression(C=0.1, max_iter=1000).fit(
        np.hstack([oriented, samples.scores]), samples.is_face
    )
    yaw = regress(oriented[samples.is_face], (np.sign(rough) * samples.yaw[:, None])[samples.is_face])
    # As a machine of one linear view, whose two evidences are the two read-outs.
    weights, linear, same = np.vstack([odds.coef_[:, :-1], yaw.weights.T]), Kernel("linear"), np.eye(2)
    machine = FusedMachine(*((Expansion(linear, vectors, same, np.zeros(2)),) for vectors in (weights, same)))
    score = Linear(np.array([[1], [0], odds.coef_[:, -1]], np.float32), odds.intercept_.astype(np.float32))
    degrees = Linear(np.array([[0], [1], [0]], np.float32), yaw.bias)
    return replace(model, verifier=replace(verifier, machine=machine, odds=score, yaw=degrees, emphasis=None))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("training", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--model", type=Path, default=SHIPPED_MODEL)
    parser.add_argument(
        "--pictures", type=int, default=4000, help="variants of training pictures to learn from"
    )
    arguments = parser.parse_args()
    model, test = load_model(arguments.model), read_dataset(arguments.test)
    pictures = with_yaw(draw_pictures(read_dataset(arguments.training), arguments.pictures, np.inf, 0))
    linear = with_linear_readout(model, pictures, min(MOST_VARIANTS, arguments.pictures // len(pictures)))
    detectors = {
        name: Detector(compile_model(each), threshold=0.05)
        for name, each in (("fused machine", model), ("linear read-out", linear))
    }
    seconds = dict.fromkeys(detectors, 0.0)
    for picture in test[:300]:
        rgb = np.asarray(load_picture(picture.path))
        for name, detector in detectors.items():
            start = time.process_time()
            detector.detect(rgb)
            seconds[name] += time.process_time() - start
    rows = [["", "recall at 0.01", "recall at 0.1", "time"]]
    for name, detector in detectors.items():
        scores, share = measure(detector, test), seconds[name] / seconds["fused machine"]
        rows.append([name, f"{scores.recall_at(0.01):.3f}", f"{scores.recall_at(0.1):.3f}", f"{share:.2f}"])
    print(markdown(rows))


if __name__ == "__main__":
    main()
