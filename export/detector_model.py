"""Rebuild the shipped detector and its filters. Needs the `tune` extra and 10 GB, and uses any GPU.

usage: python -m export.detector_model DATA WORK [--start FILTERS.npz | --from-scratch] [--minutes N]

DATA has a folder for each of the card's data sets, with its faces.csv. Tuning goes on from the shipped
filters. Every step is kept in WORK, so the same command resumes a stopped run; delete a step's file there to
repeat it.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgeface.common.extras import needs
from edgeface.detection import sampling
from edgeface.detection.features import FilterBank
from edgeface.detection.fitting.recipes import ScanRecipe, VerifierRecipe
from edgeface.detection.patches import RotatedBoxes
from edgeface.detection.terms import Linear
from edgeface.detection.verifier import Verifier, verify
from edgeface.detector import SHIPPED_MODEL
from edgeface.graphs import store
from edgeface.images.labelled import Picture, Side
from edgeface.training.datasets.yaw import YawEstimator
from edgeface.training.export import export
from edgeface.training.filters import SHIPPED_FILTERS, Filters
from edgeface.training.recipe import Recipe
from edgeface.training.train import train
from edgeface.training.workers import all_cores

with needs("tune"):
    from export.detection.corpus import PITCH, QUALITY, ROLL, YAW, Photo, read_corpus
    from export.detection.lookalikes import write_lookalikes
    from export.detection.sources import SOURCES
    from export.detection.tuning import tune_networks

LOOKALIKES, FITTED_PICTURES = 1200, 6000
KEEP = 0.99, 0.97
LEAST_PITCHES, CLEAR_YAW = 100, 45  # held-out faces, and degrees up to which a labelled pitch is trusted
LEAST_QUALITY = 0.6  # of a face for the SVMs, which know no doubt


def with_unbiased_pitch(verifier: Verifier, held_out: Sequence[Photo]) -> Verifier:
    """Most faces are level, so the read-out learns too small a pitch. Held-out faces say by how much."""
    labelled, predicted = list[float](), list[float]()
    for photo in held_out:
        faces = photo.faces[(photo.faces[:, QUALITY] == 1) & np.isfinite(photo.faces[:, PITCH])]
        if len(faces := faces[np.abs(faces[:, YAW]) <= CLEAR_YAW]):
            source = sampling.sampler(sampling.Picture(photo.luma, photo.chroma.transpose(2, 0, 1)))
            places = RotatedBoxes(
                faces[:, :4], np.column_stack([np.cos(faces[:, ROLL]), np.sin(faces[:, ROLL])])
            )
            pose = verify(verifier, source, places, faces[:, :1]).pose
            labelled += faces[:, PITCH].tolist()
            predicted += pose[:, 0].tolist()
    if not verifier.pose or len(predicted) < LEAST_PITCHES:
        return verifier
    slope, offset = np.polyfit(np.radians(labelled), np.radians(predicted), 1)
    weights, bias = verifier.pose.weights.copy(), verifier.pose.bias.copy()
    weights[:, 0], bias[0] = weights[:, 0] / slope, (bias[0] - offset) / slope
    return replace(verifier, pose=Linear(weights, bias))


def draw_pictures(photos: Sequence[Photo], count: int, estimate_yaw: YawEstimator) -> list[Picture]:
    """All that are held out, and of the others each source's share."""
    rng, pictures = np.random.default_rng(0), []
    for name, source in SOURCES.items():
        own = [photo for photo in photos if photo.source == name]
        share = count * (2 * source.faces + source.others) / 3 / len(own)
        pictures += [_picture(photo, estimate_yaw) for photo in own if photo.held_out or rng.random() < share]
    return pictures


def _picture(photo: Photo, estimate_yaw: YawEstimator) -> Picture:
    faces, name = photo.faces, str(photo.path)
    boxes, yaw = np.hstack([faces[:, :2] - faces[:, 2:4] / 2, faces[:, 2:4]]), faces[:, YAW].copy()
    if (unknown := np.isnan(yaw)).any():
        yaw[unknown] = estimate_yaw(photo.luma, boxes[unknown])
    boxes /= photo.scale
    ignore, landmarks = faces[:, QUALITY] < LEAST_QUALITY, np.full((len(faces), 5, 2), np.nan, np.float32)
    roll, persons = np.degrees(faces[:, ROLL]), ("",) * len(faces)
    return Picture(
        photo.path, name, boxes, yaw, roll, ignore, landmarks, persons, side=Side(name, photo.held_out)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--start", type=Path, default=SHIPPED_FILTERS, help="the filters to go on from")
    parser.add_argument("--from-scratch", action="store_true", help="start from random filters")
    parser.add_argument("--minutes", type=float, default=90, help="of tuning")
    parser.add_argument("--pictures", type=int, default=FITTED_PICTURES, help="that the SVMs are fitted to")
    parser.add_argument("--filters", type=Path, default=SHIPPED_FILTERS, help="where the filters go")
    parser.add_argument("--model", type=Path, default=SHIPPED_MODEL, help="where the model goes")
    arguments = parser.parse_args()
    data, work = arguments.data, arguments.work
    work.mkdir(parents=True, exist_ok=True)

    if not (data / "lookalikes").exists():
        write_lookalikes(data / "lookalikes", LOOKALIKES, seed=0)
    photos = read_corpus(data, SOURCES, work)
    start = None if arguments.from_scratch else store.load(Filters, arguments.start)
    fitted = [photo for photo in photos if not photo.held_out]
    scan, tuned = tune_networks(fitted, SOURCES, start, work, 60 * arguments.minutes)
    tuned = with_unbiased_pitch(tuned, [photo for photo in photos if photo.held_out])
    assert isinstance(tuned.front_end, FilterBank)
    filters = Filters(
        scan.search,
        tuned.front_end,
        tuned.patches,
        scan.stages[0].machine,
        scan.placement,
        tuned.pose,
        tuned.machine,
        tuned.correction,
    )
    store.save(filters, arguments.filters)
    pictures = draw_pictures(photos, arguments.pictures, YawEstimator(tuned))
    del photos, fitted
    recipe = Recipe(
        filters=str(arguments.filters),
        scan=ScanRecipe(tuned=True, keep=KEEP),
        verifier=VerifierRecipe(rounds=0, tuned=True),
        false_alarms_per_megapixel=0.032,
    )
    with all_cores():
        export(train(pictures, recipe, work / "edgeface.npz"), arguments.model)


if __name__ == "__main__":
    main()
