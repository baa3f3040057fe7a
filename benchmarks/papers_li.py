"""Li et al. (2001): tables 1 to 4 and the classification matrices, against PCA with Fisher discriminants."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from papers_crops import Faces
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from edgeface.common.arrays import AnyFloats
from edgeface.detection.fitting.recipes import VerifierRecipe
from edgeface.detection.fitting.verifier import fused_classifier
from edgeface.kernels.evidence import view_evidence

Counts = NDArray[np.intp]
Rows = list[list[str]]

NON_FACE_RATIO = 0.4  # the report's 10,000 non-faces to 25,000 faces
SINGLE_VIEWS = (0, 20, 50, 90)  # the report's 90, 70, 40 and 0 degrees
KERNEL, LINEAR, MIXED = "KPCA + SVM", "PCA + FLD", "PCA + SVM"
# Per cent missed, false alarms, within 20 and within 10 degrees; for each single view, then fused.
PUBLISHED = {
    KERNEL: [
        (2.16, 3.27, 99.14, 96.80),
        (2.20, 3.81, 99.27, 96.84),
        (2.43, 3.38, 99.35, 97.0),
        (2.13, 3.73, 99.11, 97.06),
        (2.15, 2.50, 99.46, 97.52),
    ],
    LINEAR: [
        (22.26, 44.40, 92.10, 81.40),
        (24.66, 42.53, 93.15, 83.34),
        (21.34, 46.55, 93.68, 84.25),
        (24.65, 54.00, 91.47, 83.38),
        (19.41, 50.18, 94.06, 84.56),
    ],
}
PUBLISHED_BY_BASIS = {300: (8.16, 0.30), 500: (6.82, 0.31), 2000: (5.13, 0.21), 3000: (5.03, 0.12)}


@dataclass(frozen=True)
class Experiment:
    angles: AnyFloats
    sets: Sequence[Faces]
    non_faces: AnyFloats
    test_non_faces: AnyFloats
    recipe: VerifierRecipe

    def training_rows(self) -> tuple[AnyFloats, Counts, NDArray[np.bool_]]:
        """Sets 1 and 2 with their labels, and which rows are set 1."""
        first, first_views = self.sets[0].first(self.recipe.basis)
        second, second_views = self.sets[1].first(self.recipe.faces_per_view)
        others = self.non_faces[: round(NON_FACE_RATIO * (len(first) + len(second)))]
        labels = np.concatenate([first_views, second_views, np.full(len(others), len(self.angles))])
        return np.vstack([first, second, others]), labels, np.arange(len(labels)) < len(first)

    def test_rows(self) -> tuple[AnyFloats, Counts]:
        faces, views = self.sets[2].first(None)
        labels = np.append(views, np.full(len(self.test_non_faces), len(self.angles)))
        return np.vstack([faces, self.test_non_faces]), labels


def kernel_evidence(experiment: Experiment) -> AnyFloats:
    """(views, test rows, classes), from the very estimator that `edgeface train` fits."""
    x, labels, basis = experiment.training_rows()
    classifier = fused_classifier(experiment.recipe, seed=0)
    classifier.set_params(background=len(experiment.angles), classes=None).fit(x, labels, basis=basis)
    return view_evidence(classifier.machine_, experiment.test_rows()[0])


def linear_evidence(experiment: Experiment) -> AnyFloats:
    """The same from linear PCA and one-against-the-rest Fisher discriminants, as log odds."""
    x, labels, basis = experiment.training_rows()
    test, views = experiment.test_rows()[0], []
    for view in range(len(experiment.angles)):
        pca = PCA(experiment.recipe.components, svd_solver="full").fit(x[basis & (labels == view)])
        known, unknown = pca.transform(x), pca.transform(test)
        fits = [LinearDiscriminantAnalysis().fit(known, labels == label) for label in np.unique(labels)]
        views.append(np.column_stack([fit.decision_function(unknown) for fit in fits]))
    return np.stack(views)


def matrices(experiment: Experiment, evidence: AnyFloats) -> dict[str, Counts]:
    """Classification matrices, a row for each true class: of the single views, then fused."""
    angles, truth = experiment.angles, experiment.test_rows()[1]
    nearest = [np.abs(angles - angle).argmin() for angle in SINGLE_VIEWS]
    channels = {f"{angles[view]:g}°": evidence[view] for view in nearest} | {"fused": evidence.sum(axis=0)}
    size = len(angles) + 1
    return {
        name: np.bincount(size * truth + scores.argmax(axis=1), minlength=size**2).reshape(size, size)
        for name, scores in channels.items()
    }


def rates(matrix: Counts, angles: AnyFloats) -> list[float]:
    """Per cent missed, false alarms, within 20 and 10 degrees, and within 10 degrees among the faces found.

    The report's own matrices show that its pose accuracy counts a missed face as no error.
    """
    found, faces = matrix[:-1, :-1], matrix[:-1].sum()
    wrong = {limit: found[np.abs(angles[:, None] - angles) > limit].sum() for limit in (10, 20)}
    shares = [1 - found.sum() / faces, matrix[-1, :-1].sum() / matrix[-1].sum()]
    shares += [1 - wrong[20] / faces, 1 - wrong[10] / faces, 1 - wrong[10] / found.sum()]
    return [100 * float(share) for share in shares]


def beside(measured: Sequence[float], published: Sequence[float]) -> list[str]:
    cells = [f"{value:.1f} ({known:.2f})" for value, known in zip(measured, published, strict=False)]
    return cells + [f"{value:.1f}" for value in measured[len(published) :]]


def composition(experiment: Experiment) -> Rows:
    """Table 1."""
    rows = [["Faces at", *(f"{angle:g}°" for angle in experiment.angles)]]
    return rows + [[f"Set {n}", *map(str, faces.distinct)] for n, faces in enumerate(experiment.sets, 1)]


def compare(experiment: Experiment, sizes: Sequence[int], figure: Path) -> tuple[Rows, Rows]:
    """Table 2 for bases of these sizes, and tables 3 and 4 as one. The matrices are drawn in `figure`."""
    recipe, angles = experiment.recipe, experiment.angles
    by_size = {
        size: matrices(experiment, kernel_evidence(replace(experiment, recipe=replace(recipe, basis=size))))
        for size in sorted({*sizes, recipe.basis})
    }
    bases = [["Crops a view", "Missed", "False alarms"]]
    for size, channels in by_size.items():
        bases.append(
            [str(size), *beside(rates(channels["fused"], angles)[:2], PUBLISHED_BY_BASIS.get(size, ()))]
        )

    results = {KERNEL: by_size[recipe.basis], LINEAR: matrices(experiment, linear_evidence(experiment))}
    draw(results, angles, figure)
    methods = [["Method", "View", "Missed", "False alarms", "±20°", "±10°", "±10° of found"]]
    for method, channels in results.items():
        for (view, matrix), published in zip(channels.items(), PUBLISHED[method], strict=True):
            methods.append([method, view, *beside(rates(matrix, angles), published)])
    mixed = matrices(
        experiment, kernel_evidence(replace(experiment, recipe=replace(recipe, kernel="linear")))
    )
    return bases, [*methods, [MIXED, "fused", *beside(rates(mixed["fused"], angles), ())]]


def draw(results: dict[str, dict[str, Counts]], angles: AnyFloats, path: Path) -> None:
    figure = Figure(figsize=(9, 19), layout="constrained")
    ticks = range(len(angles) + 1), [*(f"{angle:g}" for angle in angles), "none"]
    for column, (method, channels) in zip(
        figure.subplots(len(SINGLE_VIEWS) + 1, 2).T, results.items(), strict=True
    ):
        for axes, (view, matrix) in zip(column, reversed(channels.items()), strict=True):
            axes.imshow(
                matrix / matrix.sum(axis=1, keepdims=True), cmap="Blues", vmin=0, vmax=2, aspect="auto"
            )
            for (row, place), count in np.ndenumerate(matrix):
                axes.text(place, row, str(count), ha="center", va="center", fontsize=8)
            axes.set(title=f"{method}, {view}", xlabel="classified as", ylabel="labelled")
            axes.set_xticks(*ticks)
            axes.set_yticks(*ticks)
    figure.savefig(path, dpi=90)
    Image.open(path).convert("RGB").quantize(32).save(path)  # a fraction of the size
