"""Rebuild the shipped detector and its filters. Needs the `tune` extra, 9 GB and 100 minutes of two cores.

usage: python export/detector_model.py DATA WORK

DATA has a folder for each of the card's data sets, with its faces.csv. Every step is kept in WORK, so the
same command resumes a stopped run; delete a step's file there to repeat it.
"""

import argparse
import multiprocessing
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgeface.common.extras import needs
from edgeface.detection.fitting.recipes import ScanRecipe
from edgeface.detection.scan import Scan
from edgeface.detection.verifier import Verifier
from edgeface.detector import SHIPPED_MODEL
from edgeface.graphs import store
from edgeface.images.labelled import Picture, Side
from edgeface.training.datasets.yaw import YawEstimator
from edgeface.training.export import export
from edgeface.training.filters import SHIPPED_FILTERS, Filters
from edgeface.training.recipe import Recipe
from edgeface.training.train import train

with needs("tune"):
    import cv2
    import torch

    from edgeface.detection.tuning.augmentation import Places
    from edgeface.detection.tuning.corpus import QUALITY, ROLL, YAW, Photo, Source, read_corpus
    from edgeface.detection.tuning.lookalikes import write_lookalikes
    from edgeface.detection.tuning.network import Start
    from edgeface.detection.tuning.proposals import Mistakes, mine_proposals
    from edgeface.detection.tuning.proposer import tune_proposer
    from edgeface.detection.tuning.verifier import tune_verifier

SOURCES = {
    "news": Source(faces=0.56, others=0.36),
    "voc": Source(faces=0.10, others=0.42),
    "masks": Source(faces=0.07, others=0.01),
    "fairface": Source(faces=0.17, others=0, portraits=True),
    "cfp": Source(faces=0.08, others=0, portraits=True),
    "fgnet": Source(faces=0.02, others=0, portraits=True),
    "clothing": Source(faces=0, others=0.07),
    "backgrounds": Source(faces=0, others=0.10),
    "lookalikes": Source(faces=0, others=0.04),
}
# Full profiles are rare in those, so the later rounds favour them.
LATER_SOURCES, PROFILES = SOURCES | {"london": Source(faces=0.03, others=0, portraits=True)}, 2.5
DRAFT_STEPS, PROPOSER_STEPS, VERIFIER_STEPS = 4000, 52_000, 44_000
LOOKALIKES, MINING_RUNS, FITTED_PICTURES = 1200, 60_000, 9000
MINING_ODDS = -1.7
LEAST_QUALITY = 0.6  # of a face for the SVMs, which know no doubt


class Round(NamedTuple):
    proposer_steps: int
    mining_runs: int
    verifier_steps: int
    pace: float
    mistakes: bool  # those of the earlier rounds are drawn again


LATER_ROUNDS = {2: Round(5000, 35_000, 6500, 0.2, False), 3: Round(44_000, 50_000, 40_000, 0.6, True)}


def first_round(photos: Sequence[Photo], work: Path, effort: float) -> None:
    """The verifier learns from the mistakes of a draft, so that the proposer can be tuned beside it."""
    places = Places([photo for photo in photos if photo.source in SOURCES], SOURCES)
    arguments = places, round(effort * PROPOSER_STEPS), work / "proposer.pt"
    beside = multiprocessing.get_context("fork").Process(target=tune_proposer, args=arguments, daemon=True)
    beside.start()
    if not (mined := work / "proposals.npy").exists():
        draft = tune_proposer(places, round(effort * DRAFT_STEPS), work / "draft.pt").scan(MINING_ODDS)
        np.save(mined, mine_proposals(places.photos, SOURCES, draft, round(effort * MINING_RUNS)))
    tune_verifier(places, np.load(mined), round(effort * VERIFIER_STEPS), work / "verifier.pt")
    beside.join()


def later_round(photos: Sequence[Photo], work: Path, effort: float, number: int) -> tuple[Scan, Verifier]:
    """The proposer goes back to the last mistakes, and then the verifier meets its new ones."""
    plan, places = LATER_ROUNDS[number], Places(photos, LATER_SOURCES, PROFILES)

    def file(name: str, number: int) -> Path:
        return work / (name.replace(".", f"-{number}.") if number > 1 else name)

    def run(name: str, steps: int) -> tuple[int, Path, Start]:
        return round(effort * steps), file(name, number), Start(file(name, number - 1), plan.pace)

    earlier = np.vstack([np.load(file("proposals.npy", each)) for each in range(1, number)])
    mistakes = Mistakes(photos, earlier) if plan.mistakes else None
    scan = tune_proposer(places, *run("proposer.pt", plan.proposer_steps), mistakes).scan(MINING_ODDS)
    if not (mined := file("proposals.npy", number)).exists():
        np.save(mined, mine_proposals(photos, LATER_SOURCES, scan, round(effort * plan.mining_runs)))
    proposals = np.vstack([np.load(mined), earlier]) if plan.mistakes else np.load(mined)
    return scan, tune_verifier(places, proposals, *run("verifier.pt", plan.verifier_steps)).verifier()


def draw_pictures(photos: Sequence[Photo], count: int, estimate_yaw: YawEstimator) -> list[Picture]:
    """All that are held out, and of the others each source's share."""
    rng, pictures = np.random.default_rng(0), []
    for name, source in LATER_SOURCES.items():
        own = [photo for photo in photos if photo.source == name]
        share = count * (2 * source.faces + source.others) / 3 / len(own)
        pictures += [_picture(photo, estimate_yaw) for photo in own if photo.held_out or rng.random() < share]
    return pictures


def _picture(photo: Photo, estimate_yaw: YawEstimator) -> Picture:
    faces, name = photo.faces, str(photo.path)
    boxes, yaw = np.hstack([faces[:, :2] - faces[:, 2:4] / 2, faces[:, 2:4]]), faces[:, YAW].copy()
    if (unknown := np.isnan(yaw)).any():
        yaw[unknown] = estimate_yaw(photo.luma, boxes[unknown])
    ignore, landmarks = faces[:, QUALITY] < LEAST_QUALITY, np.full((len(faces), 5, 2), np.nan, np.float32)
    roll, persons = np.degrees(faces[:, ROLL]), ("",) * len(faces)
    return Picture(
        photo.path, name, boxes, yaw, roll, ignore, landmarks, persons, side=Side(name, photo.held_out)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--effort", type=float, default=1.0, help="scales the steps and the pictures")
    parser.add_argument("--filters", type=Path, default=SHIPPED_FILTERS, help="where the filters go")
    parser.add_argument("--model", type=Path, default=SHIPPED_MODEL, help="where the model goes")
    arguments = parser.parse_args()
    data, work, effort = arguments.data, arguments.work, arguments.effort
    work.mkdir(parents=True, exist_ok=True)
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)

    if not (data / "lookalikes").exists():
        write_lookalikes(data / "lookalikes", round(effort * LOOKALIKES), seed=0)
    photos = read_corpus(data, LATER_SOURCES, work)
    fitted = [photo for photo in photos if not photo.held_out]
    first_round(fitted, work, effort)
    for number in LATER_ROUNDS:
        scan, tuned = later_round(fitted, work, effort, number)
    filters = Filters(scan.search, tuned.front_end, tuned.patches, scan.stages[0].machine, scan.placement)  # type: ignore[arg-type]
    store.save(filters, arguments.filters)
    pictures = draw_pictures(photos, round(effort * FITTED_PICTURES), YawEstimator(tuned))
    del photos, fitted
    recipe = Recipe(
        filters=str(arguments.filters), scan=ScanRecipe(tuned=True), false_alarms_per_megapixel=0.03
    )
    export(train(pictures, recipe, work / "edgeface.npz"), arguments.model)


if __name__ == "__main__":
    main()
