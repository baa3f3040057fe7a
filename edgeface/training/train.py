"""Train a detector from labelled pictures, step by step."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from edgeface.detection.features import FLAT, GreyPixels
from edgeface.detection.fitting.mining import Samples, mine, scanned_megapixels
from edgeface.detection.fitting.scan import WINDOWS_PER_FACE, fit_scan, keep_stages, loosen, sample_windows
from edgeface.detection.fitting.subgraphs import PatchEncoder, compile_proposals, compile_windows
from edgeface.detection.fitting.verifier import default_threshold, fit_verifier, prototypes_of
from edgeface.detection.model import Model
from edgeface.detection.one_pass import SampledSearch
from edgeface.detection.patches import SampledPatches, UprightPatches
from edgeface.detection.refinement import REFINEMENT
from edgeface.detection.reporting import REPORTING
from edgeface.detection.rescoring import RESCORING
from edgeface.detection.scan import Scan
from edgeface.detection.verifier import Verifier
from edgeface.errors import DataError, SettingError
from edgeface.graphs import store
from edgeface.images.labelled import Picture
from edgeface.training.checkpoints import Checkpoints
from edgeface.training.datasets import with_split, with_yaw
from edgeface.training.datasets.unlabelled import without_unlabelled
from edgeface.training.filters import SHIPPED_FILTERS, Filters
from edgeface.training.recipe import Recipe
from edgeface.training.workers import count_faces, draw_pictures, gather, say

LEAST_FACES = 10
LEAST_SAMPLES = 10  # of faces and of others, in every mined set
PIXELS = 20  # the side of a patch that is judged by its grey levels
MOST_NEGATIVES = 8  # from one variant of a picture
MOST_VARIANTS = 10
CALIBRATION_FACES = 8000  # held-out pictures are varied until they give about this many


def train(pictures: Sequence[Picture], recipe: Recipe, output: Path) -> Model:
    """Write the model to `output`. Checkpoints lie beside it until then."""
    if (faces := count_faces(pictures)) < LEAST_FACES:
        raise DataError(
            f"training needs at least {LEAST_FACES} labelled faces, and there are {faces}: label more, "
            "or adapt the shipped model with `--from shipped`"
        )
    filters_path = Path(recipe.filters or SHIPPED_FILTERS)
    filters = store.load(Filters, filters_path)
    if recipe.scan.tuned and not (filters.reduced_set and filters.placement):
        raise SettingError(f"scan.tuned is set, but {filters_path} holds no tuned reduced set")
    if recipe.verifier.tuned and not (filters.machine and filters.correction):
        raise SettingError(f"verifier.tuned is set, but {filters_path} holds no tuned machine")
    drawn = draw_pictures(with_split(pictures), recipe.max_pictures, recipe.max_megapixels, recipe.seed)
    pictures = with_yaw(without_unlabelled(drawn)[0])
    settings = recipe.to_json().encode(), filters_path.read_bytes()
    checkpoints = Checkpoints.of(output.with_name(f"{output.name}.checkpoints"), pictures, *settings)
    model = _Run(*_split(pictures), recipe, filters, checkpoints).model()
    store.save(model, output)
    checkpoints.clear()
    return model


def _split(pictures: Sequence[Picture]) -> tuple[list[Picture], list[Picture]]:
    training = [picture for picture in pictures if not picture.held_out]
    held_out = [picture for picture in pictures if picture.held_out]
    if min(count_faces(training), count_faces(held_out)) < LEAST_FACES:
        say("Too few faces to hold some out: scores are calibrated on training pictures, and run high.")
        training = held_out = list(pictures)
    else:
        say(f"{count_faces(training)} faces to train on; {count_faces(held_out)} more are held out.")
    return training, held_out


class _Run:
    def __init__(
        self,
        training: list[Picture],
        held_out: list[Picture],
        recipe: Recipe,
        filters: Filters,
        checkpoints: Checkpoints,
    ) -> None:
        self.training, self.held_out = training, held_out
        self.recipe, self.filters, self.checkpoints = recipe, filters, checkpoints
        self.steps = 0

    def _gather(
        self, title: str, job: partial[Samples], pictures: list[Picture], checked: bool = True
    ) -> Samples:
        self.steps += 1
        seed = (self.recipe.seed, self.steps)
        samples = self.checkpoints.step(title, Samples, lambda: gather(title, job, pictures, seed))
        if checked and samples.is_face.sum() < LEAST_SAMPLES:
            raise DataError(
                f"{title}: {samples.is_face.sum()} faces were usable: add faces at least 24 pixels "
                "high, and check that the boxes lie on them"
            )
        if checked and (~samples.is_face).sum() < LEAST_SAMPLES:
            raise DataError(
                f"{title}: too little background: add pictures without faces, such as empty rooms"
            )
        return samples

    def _windows(self, title: str, pictures: list[Picture]) -> Samples:
        search, wanted = self.filters.search, self.recipe.scan.samples // WINDOWS_PER_FACE
        pictures = _enough(wanted, pictures)
        job = partial(
            sample_windows,
            search=search,
            windows=compile_windows(search),
            strength=self.recipe.augmentation,
            variants=_variants(wanted, pictures),
        )
        return self._gather(title, job, pictures)

    def _mining(self, scan: Scan, view: PatchEncoder | None, variants: int) -> partial[Samples]:
        return partial(
            mine,
            search=scan.search,
            proposals=compile_proposals(scan, view),
            strength=self.recipe.augmentation,
            variants=variants,
            most_negatives=MOST_NEGATIVES,
        )

    def scan(self) -> tuple[Scan, Scan]:
        """The scan, and a looser one to mine with."""
        windows = self._windows("scan windows", self.training)
        held_out = self._windows("held-out windows", self.held_out)
        if self.recipe.scan.tuned and self.filters.reduced_set and self.filters.placement:
            stages = keep_stages(
                self.filters.reduced_set, windows, held_out, self.recipe.scan, self.recipe.seed
            )
            scan = Scan(self.filters.search, stages, self.filters.placement)
            return scan, loosen(scan, windows)
        mined = [Samples.none(windows.descriptors.shape[1])]
        for number in range(self.recipe.scan.rounds + 1):
            fit = partial(
                fit_scan,
                self.filters.search,
                windows,
                Samples.join(mined),
                held_out,
                self.recipe.scan,
                self.recipe.seed,
            )
            scan = self.checkpoints.step(f"reduced sets {number + 1}", Scan, fit)
            if number < self.recipe.scan.rounds:
                job = self._mining(loosen(scan, windows), None, 1)
                mined.append(self._gather(f"scan mining {number + 1}", job, self.training, checked=False))
        return scan, loosen(scan, windows)

    def model(self) -> Model:
        recipe, (scan, loose) = self.recipe, self.scan()
        tuned, sampled = recipe.verifier.front_end == "filters", isinstance(scan.search, SampledSearch)
        view: PatchEncoder = self.filters.patches, self.filters.verifier
        if not tuned:
            view = (
                SampledPatches(PIXELS, 1.0, None) if sampled else UprightPatches(PIXELS, 1.0, 0),
                GreyPixels(FLAT),
            )
        held_variants = _variants(CALIBRATION_FACES, self.held_out)
        held_out = self._gather("held-out proposals", self._mining(loose, view, held_variants), self.held_out)
        job = self._mining(loose, view, _variants(10 * recipe.verifier.faces_per_view, self.training))
        mined, verifier, machine = [], None, self.filters.machine if recipe.verifier.tuned else None
        prior = self.filters.correction if tuned else None
        for number in range(1, recipe.verifier.rounds + 2):
            mined.append(self._gather(f"proposal mining {number}", job, self.training))
            samples = Samples.join(mined)
            fit = partial(
                fit_verifier, view, samples, held_out, verifier, recipe.verifier, recipe.seed, machine, prior
            )
            verifier = self.checkpoints.step(f"fused machine {number}", Verifier, fit)
        assert verifier is not None
        if recipe.verifier.tuned and prior:
            verifier = replace(verifier, correction=prior)
        megapixels = held_variants * sum(map(scanned_megapixels, self.held_out))
        threshold = default_threshold(verifier, held_out, recipe.false_alarms_per_megapixel * megapixels)
        prototypes = prototypes_of(verifier, samples, recipe.seed)
        rescoring = (REFINEMENT if sampled else RESCORING) if tuned else None
        verifier = replace(verifier, pose=self.filters.pose if tuned else None)
        return Model(scan, verifier, rescoring, REPORTING, threshold, prototypes, recipe.to_json())


def _variants(wanted: int, pictures: Sequence[Picture]) -> int:
    return min(MOST_VARIANTS, math.ceil(wanted / count_faces(pictures)))


def _enough(faces: int, pictures: list[Picture]) -> list[Picture]:
    """The first pictures that hold so many faces."""
    held = np.cumsum([count_faces([picture]) for picture in pictures])
    return pictures[: int(np.searchsorted(held, faces)) + 1]
