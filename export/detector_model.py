"""Rebuild the shipped detector and its filters. Needs the `tune` extra, 9 GB and three hours of two cores.

usage: python -m export.detector_model DATA WORK

DATA has a folder for each of the card's data sets, with its faces.csv. Every step is kept in WORK, so the
same command resumes a stopped run; delete a step's file there to repeat it.
"""

import argparse
import multiprocessing
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from edgeface.common.arrays import Floats
from edgeface.common.extras import needs
from edgeface.detection.features import FilterBank, Planes
from edgeface.detection.fitting.recipes import ScanRecipe
from edgeface.detection.one_pass import OnePassSearch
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

    from export.detection.augmentation import Places
    from export.detection.corpus import QUALITY, ROLL, YAW, Photo, Source, read_corpus
    from export.detection.lookalikes import write_lookalikes
    from export.detection.mosaics import draw_batch
    from export.detection.network import Start
    from export.detection.proposals import Mistakes, mine_proposals
    from export.detection.proposer import tune_proposer
    from export.detection.rounding import round_search
    from export.detection.verifier import tune_verifier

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
DRAFT_STEPS, PROPOSER_STEPS, VERIFIER_STEPS = 4000, (52_000, 5000, 44_000), (44_000, 6500, 40_000, 6000)
GENTLY, BRISKLY = 0.2, 0.6  # the paces of short and of long later rounds
LOOKALIKES, MINING_RUNS, FITTED_PICTURES = 1200, (60_000, 35_000, 50_000), 9000
KEEP = 0.988, 0.975
MINING_ODDS, ROUNDING_SAMPLES = -1.7, 100
LEAST_QUALITY = 0.6  # of a face for the SVMs, which know no doubt


class Tuning:
    """The steps. Each reads its file in `work` if that is there."""

    def __init__(self, photos: Sequence[Photo], work: Path, effort: float) -> None:
        self.work, self.effort = work, effort
        self.first = Places([photo for photo in photos if photo.source in SOURCES], SOURCES)
        self.later = Places(photos, LATER_SOURCES, PROFILES)

    def _run(
        self, name: str, steps: Sequence[int], number: int, pace: float
    ) -> tuple[Places, int, Path, Start | None]:
        start = Start(self.work / f"{name}-{number - 1}.pt", pace) if number > 1 else None
        count = round(self.effort * steps[number - 1])
        return self.later if start else self.first, count, self.work / f"{name}-{number}.pt", start

    def proposer(self, number: int, pace: float = 1, proposals: Floats | None = None) -> Scan:
        mistakes = None if proposals is None else Mistakes(self.later.photos, proposals)
        return tune_proposer(*self._run("proposer", PROPOSER_STEPS, number, pace), mistakes).scan(MINING_ODDS)

    def draft(self) -> Scan:
        steps = round(self.effort * DRAFT_STEPS)
        return tune_proposer(self.first, steps, self.work / "draft.pt").scan(MINING_ODDS)

    def mined(self, number: int, scan: Scan) -> Floats:
        if not (path := self.work / f"proposals-{number}.npy").exists():
            photos, sources = (
                (self.later.photos, LATER_SOURCES) if number > 1 else (self.first.photos, SOURCES)
            )
            np.save(path, mine_proposals(photos, sources, scan, round(self.effort * MINING_RUNS[number - 1])))
        return np.asarray(np.load(path))

    def verifier(self, number: int, pace: float, proposals: Floats) -> Verifier:
        places, steps, saved, start = self._run("verifier", VERIFIER_STEPS, number, pace)
        return tune_verifier(places, proposals, steps, saved, start).verifier()

    def all(self) -> tuple[Scan, Verifier]:
        """In the long rounds the verifier learns from an earlier proposer, so that both cores are busy."""
        with beside(self.proposer, 1):
            self.verifier(1, 1, drafted := self.mined(1, self.draft()))
        self.verifier(2, GENTLY, second := self.mined(2, self.proposer(2, GENTLY)))
        both = np.vstack([drafted, second])
        with beside(self.verifier, 3, BRISKLY, both):
            scan = self.proposer(3, BRISKLY, both)
            last = self.mined(3, scan)
        return scan, self.verifier(4, GENTLY, last)


@contextmanager
def beside(job: Callable[..., object], *arguments: object) -> Iterator[None]:
    process = multiprocessing.get_context("fork").Process(target=job, args=arguments, daemon=True)
    process.start()
    yield
    process.join()
    if process.exitcode:
        raise SystemExit(f"tuning the {job.__name__} failed")


def rounded_filters(scan: Scan, verifier: Verifier, places: Places) -> Filters:
    levels = draw_batch(places, ROUNDING_SAMPLES, 128, random.Random(0))
    search, bank = scan.search, verifier.front_end
    assert isinstance(search, OnePassSearch) and isinstance(bank, FilterBank)
    search = round_search(search, Planes(levels.grey[:, None], levels.chroma.transpose(0, 3, 1, 2)))
    return Filters(search, bank, verifier.patches, scan.stages[0].machine, scan.placement)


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
    tuning = Tuning(fitted, work, effort)
    scan, tuned = tuning.all()
    filters = rounded_filters(scan, tuned, tuning.later)
    store.save(filters, arguments.filters)
    pictures = draw_pictures(photos, round(effort * FITTED_PICTURES), YawEstimator(tuned))
    del photos, fitted, tuning
    recipe = Recipe(
        filters=str(arguments.filters),
        scan=ScanRecipe(tuned=True, keep=KEEP),
        false_alarms_per_megapixel=0.03,
    )
    export(train(pictures, recipe, work / "edgeface.npz"), arguments.model)


if __name__ == "__main__":
    main()
