"""Rebuild the shipped detector and its filters. Needs the `tune` extra, 12 GB and 90 minutes of one core.

usage: python -m export.detector_model DATA WORK [--start FILTERS.npz | --from-scratch] [--effort X]

DATA has a folder for each of the card's data sets, with its faces.csv. Tuning goes on from the shipped
filters; from scratch it needs about five times the effort. Every step is kept in WORK, so the same command
resumes a stopped run; delete a step's file there to repeat it.
"""

import argparse
import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgeface.common.arrays import Floats
from edgeface.common.extras import needs
from edgeface.detection import sampling
from edgeface.detection.features import FilterBank, Planes
from edgeface.detection.fitting.recipes import ScanRecipe
from edgeface.detection.one_pass import OnePassSearch
from edgeface.detection.patches import RotatedBoxes
from edgeface.detection.scan import Scan, Stage
from edgeface.detection.terms import Linear
from edgeface.detection.verifier import Verifier, verify
from edgeface.detector import SHIPPED_MODEL
from edgeface.graphs import store
from edgeface.images import upright_size
from edgeface.images.labelled import Picture, Side
from edgeface.training.datasets.yaw import YawEstimator
from edgeface.training.export import export
from edgeface.training.filters import SHIPPED_FILTERS, Filters
from edgeface.training.recipe import Recipe
from edgeface.training.train import train
from edgeface.training.workers import all_cores

with needs("tune"):
    import cv2
    import torch

    from export.detection.augmentation import FaceSampler
    from export.detection.corpus import PITCH, QUALITY, ROLL, YAW, Photo, Source, read_corpus
    from export.detection.lookalikes import write_lookalikes
    from export.detection.mosaics import draw_batch
    from export.detection.proposals import Mistakes, mine_proposals
    from export.detection.proposer import SIZES, ProposerNetwork, tune_proposer
    from export.detection.quantization import quantize_search, quantize_verifier
    from export.detection.verifier import VerifierNetwork, draw_faces, stack, tune_verifier

SOURCES = {
    "news": Source(faces=0.36, others=0.25),
    "wider": Source(faces=0.15, others=0.12),
    "wider-2": Source(faces=0.06, others=0.05),
    "mafa": Source(faces=0.06, others=0.02),
    "classrooms": Source(faces=0.07, others=0.02),
    "voc": Source(faces=0.07, others=0.38),
    "masks": Source(faces=0.06, others=0.01),
    "fairface": Source(faces=0.10, others=0, portraits=True),
    "cfp": Source(faces=0.04, others=0, portraits=True),
    "london": Source(faces=0.02, others=0, portraits=True),
    "fgnet": Source(faces=0.01, others=0, portraits=True),
    "clothing": Source(faces=0, others=0.05),
    "backgrounds": Source(faces=0, others=0.07),
    "lookalikes": Source(faces=0, others=0.03),
}
PROFILES = 2.0  # Full profiles are rare, so they are drawn this many times more.
# Each round's steps, and its share of the full learning rates.
PROPOSER_ROUNDS = [(16_000, 0.4), (20_000, 0.3)]
VERIFIER_STEPS, VERIFIER_PACE = 32_000, 0.45
READ_OUT_STEPS, HELD_STEPS = 500, 300  # in which the verifier's read-outs catch up with loaded filters
MINING_RUNS, MINING_ODDS = (14_000, 36_000), (-1.5, -1.8)  # before and after the proposer's first round
LOOKALIKES, FITTED_PICTURES = 1200, 6000
KEEP = 0.99, 0.961
SAMPLE_LEVELS, SAMPLE_PATCHES = 60, 600  # that set the steps of int8 maps
LEAST_PITCHES, CLEAR_YAW = 100, 45  # held-out faces, and degrees up to which a labelled pitch is trusted
LEAST_QUALITY = 0.6  # of a face for the SVMs, which know no doubt


class Tuning:
    """The steps. Each reads its file in `work` if that is there."""

    def __init__(self, photos: Sequence[Photo], work: Path, effort: float) -> None:
        self.work, self.effort = work, effort
        self.sampler, rng = FaceSampler(photos, SOURCES, PROFILES), random.Random(0)
        self.levels = draw_batch(self.sampler, SAMPLE_LEVELS, 128, rng)
        self.patches = stack(draw_faces(self.sampler, SAMPLE_PATCHES, rng))[:2]
        torch.manual_seed(0)
        self.proposer, self.verifier = ProposerNetwork(), VerifierNetwork()

    def _scaled(self, count: int) -> int:
        return max(1, round(self.effort * count))

    def mined(self, number: int, scan: Scan) -> Floats:
        if not (path := self.work / f"proposals-{number}.npy").exists():
            scan = replace(scan, stages=(Stage(scan.stages[-1].machine, MINING_ODDS[number]),))
            np.save(
                path, mine_proposals(self.sampler.photos, SOURCES, scan, self._scaled(MINING_RUNS[number]))
            )
        return np.asarray(np.load(path))

    def scan(self) -> Scan:
        scan = self.proposer.scan(0)
        assert isinstance(scan.search, OnePassSearch)
        return replace(
            scan, search=quantize_search(scan.search, _planes(self.levels.grey, self.levels.chroma))
        )

    def run(self, start: Filters | None) -> tuple[Scan, Verifier]:
        mined = []
        if start:
            assert start.reduced_set and start.placement
            self.proposer.load(start, self.levels)
            self.verifier.load(start.verifier, *self.patches)
            search = replace(start.search, sizes=SIZES)
            mined.append(self.mined(0, Scan(search, (Stage(start.reduced_set, 0),), start.placement)))
            steps, held = self._scaled(READ_OUT_STEPS), self._scaled(HELD_STEPS)
            tune_verifier(
                self.verifier, self.sampler, mined[0], steps, 0.4, self.work / "verifier-0.pt", held
            )
        for number, (steps, pace) in enumerate(PROPOSER_ROUNDS, 1):
            mistakes = Mistakes(self.sampler.photos, mined[-1]) if mined else None
            saved = self.work / f"proposer-{number}.pt"
            tune_proposer(self.proposer, self.sampler, self._scaled(steps), pace, saved, mistakes)
            if number == 1:
                mined.append(self.mined(number, self.scan()))
        steps, saved = self._scaled(VERIFIER_STEPS), self.work / "verifier-1.pt"
        tune_verifier(self.verifier, self.sampler, np.vstack(mined), steps, VERIFIER_PACE, saved)
        verifier = self.verifier.verifier()
        assert isinstance(verifier.front_end, FilterBank)
        return self.scan(), replace(
            verifier, front_end=quantize_verifier(verifier.front_end, _planes(*self.patches))
        )


def _planes(grey: Floats, chroma: Floats) -> Planes[Floats]:
    return Planes(grey[:, None], chroma.transpose(0, 3, 1, 2))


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
            predicted += [] if pose is None else pose[:, 0].tolist()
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
    boxes *= round(upright_size(photo.path)[0] / photo.luma.shape[1])  # the corpus halves some pictures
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
    photos = read_corpus(data, SOURCES, work)
    start = None if arguments.from_scratch else store.load(Filters, arguments.start)
    scan, tuned = Tuning([photo for photo in photos if not photo.held_out], work, effort).run(start)
    tuned = with_unbiased_pitch(tuned, [photo for photo in photos if photo.held_out])
    assert isinstance(tuned.front_end, FilterBank)
    filters = Filters(
        scan.search, tuned.front_end, tuned.patches, scan.stages[0].machine, scan.placement, tuned.pose
    )
    store.save(filters, arguments.filters)
    pictures = draw_pictures(photos, round(effort * FITTED_PICTURES), YawEstimator(tuned))
    del photos
    recipe = Recipe(
        filters=str(arguments.filters),
        scan=ScanRecipe(tuned=True, keep=KEEP),
        false_alarms_per_megapixel=0.032,
    )
    with all_cores():
        export(train(pictures, recipe, work / "edgeface.npz"), arguments.model)


if __name__ == "__main__":
    main()
