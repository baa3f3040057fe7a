"""The classifier of Li et al. (2001): a kernel PCA for each class, SVMs on each, evidence summed."""

from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from edgeface.common.arrays import AnyFloats
from edgeface.kernels.evidence import FusedMachine, evidence
from edgeface.kernels.expansion import Expansion, Kernel
from edgeface.kernels.inputs import check_count, check_positive, round_to_float16, total_variance
from edgeface.kernels.pca import ReducedKernelPCA
from edgeface.kernels.reduction import reduce_expansion
from edgeface.kernels.svm import one_against_the_rest

Indices = NDArray[np.intp]


class FusedKernelClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Looks at the data from each class's kernel PCA subspace, its view, and sums what the views say.

    In every view, one RBF SVM for each class separates it from the rest.

    Parameters
    ----------
    kpca : the `ReducedKernelPCA` that is cloned for each view; None for its defaults.
    C : the SVMs' penalty.
    gamma_factor : the SVMs' gamma is this over the total variance of a view's components.
    n_vectors : size of the reduced set that a view's SVMs share, or None to keep their support vectors.
    background : label of a class that has no view of its own.
    background_share : the share of each view's basis that is drawn from the background.
    max_basis : the most samples in a view's basis.
    max_samples : the most samples for a view's SVMs. Each view draws its own, sparing small classes.
    classes : labels that get a column of evidence even without samples. They are never predicted.
    tuning_steps : L-BFGS steps that move the SVMs' reduced vectors together.
    float16 : round all vectors, those of `kpca` too, to float16 before deriving the weights.
    n_jobs : views fitted at once, through joblib. Each needs 8 max_samples^2 bytes.
    random_state : seeds the draws and the reductions.

    Attributes
    ----------
    machine_ : the fitted `FusedMachine`.
    classes_ : the label of each column of evidence.
    class_count_ : the samples of each class.
    views_ : the label of each view: the classes that have samples, but for the background.
    """

    def __init__(
        self,
        kpca: ReducedKernelPCA | None = None,
        *,
        C: float = 1.0,
        gamma_factor: float = 1.0,
        n_vectors: int | None = 64,
        background: object = None,
        background_share: float = 0.0,
        max_basis: int = 1000,
        max_samples: int = 8000,
        classes: ArrayLike | None = None,
        tuning_steps: int = 40,
        float16: bool = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.kpca = kpca
        self.C = C
        self.gamma_factor = gamma_factor
        self.n_vectors = n_vectors
        self.background = background
        self.background_share = background_share
        self.max_basis = max_basis
        self.max_samples = max_samples
        self.classes = classes
        self.tuning_steps = tuning_steps
        self.float16 = float16
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, *, basis: ArrayLike | None = None) -> Self:
        """Fit to X (n, d) and labels y (n,). The mask `basis` (n,) limits the rows that a kernel PCA uses."""
        self._check_settings()
        x, targets = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(targets)
        allowed = np.ones(len(x), bool) if basis is None else np.asarray(basis)
        if allowed.dtype != bool or allowed.shape != (len(x),) or not allowed.any():
            raise ValueError(f"basis must be a boolean mask that selects some of the {len(x)} rows")
        self.classes_ = np.unique(targets) if self.classes is None else np.union1d(targets, self.classes)
        labels = np.searchsorted(self.classes_, targets)
        self.class_count_ = np.bincount(labels, minlength=len(self.classes_))
        if np.count_nonzero(self.class_count_) < 2:
            raise ValueError("y holds only one class, and at least two are needed")
        is_background = np.array([label == self.background for label in self.classes_])
        if self.background is not None and not is_background.any():
            raise ValueError(f"background={self.background!r} is not among {self.classes_.tolist()}")
        views = np.flatnonzero((self.class_count_ > 0) & ~is_background)
        self.views_ = self.classes_[views]
        # Seeds are drawn here, so that the result depends on neither the back end nor the order of the jobs.
        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=len(views))
        fitted = Parallel(n_jobs=self.n_jobs)(
            delayed(self._fit_view)(x, labels, allowed, labels == view, is_background[labels], seed)
            for view, seed in zip(views, seeds, strict=True)
        )
        self.machine_ = FusedMachine(*zip(*fitted, strict=True))
        return self

    def evidence(self, X: ArrayLike) -> AnyFloats:
        """The evidence (n, classes) for each class, summed over the views."""
        check_is_fitted(self, "machine_")
        return evidence(self.machine_, validate_data(self, X, dtype=np.float64, reset=False))

    def decision_function(self, X: ArrayLike) -> AnyFloats:
        """`evidence`; for two classes, by scikit-learn's convention, the second's less the first's, (n,)."""
        scores = self.evidence(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The class (n,) with the most evidence."""
        scores = self.evidence(X)
        return np.asarray(self.classes_[np.where(self.class_count_ > 0, scores, -np.inf).argmax(axis=1)])

    def _check_settings(self) -> None:
        if not isinstance(self.kpca, ReducedKernelPCA | None):
            raise TypeError(f"kpca must be a ReducedKernelPCA or None, not {self.kpca!r}")
        check_positive(self.C, "C")
        check_positive(self.gamma_factor, "gamma_factor")
        check_count(self.max_basis, "max_basis", least=2)
        check_count(self.max_samples, "max_samples", least=2)
        check_count(self.tuning_steps, "tuning_steps", least=0)
        if self.n_vectors is not None:
            check_count(self.n_vectors, "n_vectors")
        share = self.background_share
        check_scalar(share, "background_share", (int, float), min_val=0, max_val=1, include_boundaries="left")

    def _fit_view(
        self,
        x: AnyFloats,
        labels: Indices,
        allowed: NDArray[np.bool_],
        own: NDArray[np.bool_],
        background: NDArray[np.bool_],
        seed: int,
    ) -> tuple[Expansion, Expansion]:
        random = np.random.RandomState(seed)
        kpca = ReducedKernelPCA() if self.kpca is None else clone(self.kpca)
        kpca.set_params(random_state=random, float16=self.float16 or kpca.float16)
        candidates = random.permutation(np.flatnonzero(allowed))
        basis = self._draw_basis(candidates, own, background, least=kpca.n_components + 1)
        # The SVMs learn from the projection as it will run, so they make up for its reduction.
        components = np.asarray(kpca.fit(x[basis], probes=x).transform(x))
        kernel = Kernel("rbf", self.gamma_factor / total_variance(components))
        if self.float16 and self.n_vectors is None:
            components = round_to_float16(components)
        rows = draw_evenly(labels, self.max_samples, random)
        svms = one_against_the_rest(kernel, components[rows], labels[rows], len(self.classes_), self.C)
        if self.n_vectors is not None:
            (svms,) = reduce_expansion(
                svms,
                components,
                [self.n_vectors],
                tuning_steps=self.tuning_steps,
                float16=self.float16,
                random=random,
            )
        return kpca.expansion_, svms

    def _draw_basis(
        self, candidates: Indices, own: NDArray[np.bool_], background: NDArray[np.bool_], least: int
    ) -> Indices:
        """A view's own rows and its share of the background; other rows make up a basis that is too small."""
        share = self.background_share if background.any() else 0.0
        mine = candidates[own[candidates]][: max(1, round(self.max_basis * (1 - share)))]
        guests = candidates[background[candidates]][: round(len(mine) * share / (1 - share))]
        basis = np.concatenate([mine, guests])
        missing = max(0, min(least, self.max_basis) - len(basis))
        return np.concatenate([basis, candidates[~np.isin(candidates, basis)][:missing]])


def draw_evenly(labels: Indices, limit: int, random: np.random.RandomState) -> Indices:
    """About `limit` rows, with the classes in proportion, except that each keeps a few rows at least."""
    if len(labels) <= limit:
        return np.arange(len(labels))
    order, counts = random.permutation(len(labels)), np.bincount(labels)
    quotas = np.maximum(counts * limit // len(labels), max(1, limit // (20 * len(counts))))
    return np.concatenate([order[labels[order] == label][:quota] for label, quota in enumerate(quotas)])
