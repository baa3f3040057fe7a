"""Tune both networks: mine, tune the proposer on its mistakes, mine again, tune the verifier."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

from edgeface.common.arrays import Floats
from edgeface.detection.features import FilterBank, Planes
from edgeface.detection.one_pass import OnePassSearch
from edgeface.detection.scan import Scan, Stage
from edgeface.detection.verifier import Verifier
from edgeface.training.filters import Filters
from export.detection.augmentation import FaceSampler
from export.detection.corpus import Photo, Source
from export.detection.mosaics import draw_batch
from export.detection.network import resume
from export.detection.proposals import Mistakes, mine_proposals
from export.detection.proposer import ProposerNetwork, tune_proposer
from export.detection.quantization import quantize_search, quantize_verifier
from export.detection.verifier import VerifierNetwork, draw_faces, stack, tune_verifier
from export.steps import progress

PROFILES = 2.0  # Full profiles and tilted heads are rare, so they are drawn this many times more.
PROPOSER_SHARE = 0.47  # of the time
MINING_RUNS, MINING_ODDS = (0.7, 2.2), (-1.7, -1.9)  # for each photograph, before and after the proposer
LEAST_RUNS = 20
SAMPLE_LEVELS, SAMPLE_PATCHES = 60, 600  # that set the steps of int8 maps


def tune_networks(
    photos: Sequence[Photo], sources: Mapping[str, Source], start: Filters | None, work: Path, seconds: float
) -> tuple[Scan, Verifier]:
    """Mining takes time beside the `seconds`. Each step reads its file in `work` if that is there."""
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    places, rng = FaceSampler(photos, sources, PROFILES), random.Random(0)
    levels = draw_batch(places, SAMPLE_LEVELS, 128, rng)
    patches = stack(draw_faces(places, SAMPLE_PATCHES, rng))[:2]
    proposer, verifier = ProposerNetwork(), VerifierNetwork()

    def scan() -> Scan:
        exact = proposer.scan(0)
        assert isinstance(exact.search, OnePassSearch)
        return replace(exact, search=quantize_search(exact.search, _planes(levels.grey, levels.chroma)))

    def mined(number: int) -> Floats:
        if not (path := work / f"proposals-{number}.npy").exists():
            loose = replace(now := scan(), stages=(Stage(now.stages[0].machine, MINING_ODDS[number]),))
            runs = max(LEAST_RUNS, round(MINING_RUNS[number] * len(photos)))
            np.save(path, mine_proposals(photos, sources, loose, runs))
        return np.asarray(np.load(path))

    if start:
        proposer.load(start, levels)
        verifier.load(start.verifier, *patches)
    if resume(proposer, saved := work / "proposer.pt") < 1:
        mistakes = Mistakes(photos, mined(0)) if start else None
        tune_proposer(proposer, places, partial(progress, PROPOSER_SHARE * seconds), saved, mistakes)
    if resume(verifier, saved := work / "verifier.pt") < 1:
        proposals = np.vstack([mined(number) for number in range(0 if start else 1, 2)])
        tune_verifier(verifier, places, proposals, partial(progress, (1 - PROPOSER_SHARE) * seconds), saved)
    tuned = verifier.verifier()
    assert isinstance(tuned.front_end, FilterBank)
    return scan(), replace(tuned, front_end=quantize_verifier(tuned.front_end, _planes(*patches)))


def _planes(grey: Floats, chroma: Floats) -> Planes[Floats]:
    return Planes(grey[:, None], chroma.transpose(0, 3, 1, 2))
