"""The sequential reduced-set machine of Romdhani et al. (2001)."""

from collections.abc import Sequence
from itertools import pairwise
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.svm import SVC, NuSVC
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from edgeface.common.arrays import AnyFloats
from edgeface.kernels.decisions import pair_scores, sequence_scores
from edgeface.kernels.expansion import Expansion, expand
from edgeface.kernels.inputs import check_count
from edgeface.kernels.reduction import reduce_expansion
from edgeface.kernels.svm import svc_expansion


class ReducedSetClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """An SVC approximated by a few synthetic vectors, which rejects easy negatives after fewer still.

    Parameters
    ----------
    estimator : the `SVC` to fit and reduce; None for `SVC()`. To reduce one that is already fitted,
        pass `FrozenEstimator(svc)`.
    stages : the number of vectors, or rising numbers such as (4, 16, 64). Each stage adds vectors to
        those before it. With more than two classes nothing can be rejected, and only the last counts.
    keep : the share of the positives reaching a stage that its threshold lets through; more, if it would
        otherwise reject rows that it scores above zero. The positive class is `classes_[1]`.
    tuning_steps : L-BFGS steps that move the vectors together; 0 leaves them as Romdhani finds them.
    float16 : round the vectors to float16 before deriving weights and thresholds.
    random_state : seeds the reduction.

    Attributes
    ----------
    stages_ : an `Expansion` for each stage, all with one kernel. It has one output for two classes,
        else one for each pair of classes.
    thresholds_ : (stages,) a row is rejected where a stage's output is below its threshold; empty for
        more than two classes. The last is for callers that pass survivors on to another machine:
        `predict` takes the sign of the last stage, as the SVC does.
    n_support_vectors_ : the size of the SVC that was reduced.
    """

    def __init__(
        self,
        estimator: SVC | FrozenEstimator | None = None,
        *,
        stages: int | Sequence[int] = 64,
        keep: float = 0.99,
        tuning_steps: int = 100,
        float16: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.estimator = estimator
        self.stages = stages
        self.keep = keep
        self.tuning_steps = tuning_steps
        self.float16 = float16
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the SVC to X (n, d) and y (n,) unless it is frozen, reduce it, and set the thresholds."""
        counts = self._checked_counts()
        x, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        svc = self._fitted_svc(x, labels)
        self.classes_ = svc.classes_
        binary = len(self.classes_) == 2
        if binary and self.classes_[1] not in labels:
            raise ValueError(f"y needs samples of the positive class, {self.classes_[1]}, to set thresholds")
        full = svc_expansion(svc)
        self.n_support_vectors_ = len(full.vectors)
        self.stages_ = reduce_expansion(
            full,
            x,
            counts if binary else counts[-1:],
            tuning_steps=self.tuning_steps,
            float16=self.float16,
            random=check_random_state(self.random_state),
        )
        self.thresholds_: AnyFloats = np.empty(0)
        if binary:
            self.thresholds_ = rejection_thresholds(self.stages_, x[labels == self.classes_[1]], self.keep)
        return self

    def decision_function(self, X: ArrayLike) -> AnyFloats:
        """Two classes: (n,), the last stage's output, or how far a rejected row fell short, below zero.

        More classes: (n, classes), each class's worst output against any other class.
        """
        x = self._checked_rows(X)
        if len(self.classes_) == 2:
            return sequence_scores(self.stages_, self.thresholds_, x)[0]
        return pair_scores(self.stages_[-1], len(self.classes_), x)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The class (n,) of each row."""
        scores = self.decision_function(X)
        return np.asarray(self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)])

    def kernel_evaluations(self, X: ArrayLike) -> NDArray[np.intp]:
        """How many kernel values (n,) it takes to classify each row."""
        x = self._checked_rows(X)
        return sequence_scores(self.stages_, self.thresholds_, x)[1]

    def _checked_rows(self, X: ArrayLike) -> AnyFloats:
        check_is_fitted(self, "stages_")
        return np.asarray(validate_data(self, X, dtype=np.float64, reset=False))

    def _checked_counts(self) -> list[int]:
        check_scalar(self.keep, "keep", Real, min_val=0, max_val=1, include_boundaries="right")
        check_count(self.tuning_steps, "tuning_steps", least=0)
        counts: list[int] = np.ravel(self.stages).tolist()
        for count in counts:
            check_count(count, "stages")
        if not counts or any(first >= second for first, second in pairwise(counts)):
            raise ValueError(f"stages must be rising numbers of vectors, not {self.stages!r}")
        return counts

    def _fitted_svc(self, x: AnyFloats, labels: NDArray[Any]) -> SVC:
        given = SVC() if self.estimator is None else self.estimator
        svc = given.estimator if isinstance(given, FrozenEstimator) else given
        if not isinstance(svc, SVC | NuSVC):
            raise TypeError(f"estimator must be an SVC, or a FrozenEstimator of one, not {svc!r}")
        if svc is given:
            return clone(svc).fit(x, labels)
        check_is_fitted(svc)
        if svc.n_features_in_ != x.shape[1]:
            raise ValueError(f"X has {x.shape[1]} features, but the SVC was fitted on {svc.n_features_in_}")
        if unknown := set(labels.tolist()) - set(svc.classes_.tolist()):
            raise ValueError(f"y has labels that the SVC was not fitted on: {sorted(unknown)}")
        return svc


def rejection_thresholds(stages: Sequence[Expansion], positives: AnyFloats, keep: float) -> AnyFloats:
    """For each stage, the threshold that passes at least the share `keep` of the positives that reach it."""
    thresholds = []
    for stage in stages:
        scores = expand(stage, positives)[:, 0]
        # Just under a sample's score, so that rounding in float32 does not reject that sample.
        threshold = float(np.quantile(scores, 1 - keep, method="lower")) - 1e-3
        # A stage fits its own positives better than new ones, so an early one rejects nothing above zero.
        thresholds.append(threshold if stage is stages[-1] else min(threshold, 0.0))
        positives = positives[scores >= thresholds[-1]]
    return np.array(thresholds)
