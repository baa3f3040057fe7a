"""Kernel PCA whose projection is one kernel expansion, exact or reduced."""

from typing import Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from edgeface.common.arrays import AnyFloats
from edgeface.kernels.expansion import Expansion, Kernel, KernelName, expand, kernel_values
from edgeface.kernels.inputs import check_count, check_positive, round_to_float16, total_variance
from edgeface.kernels.reduction import reduce_expansion


class ReducedKernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Kernel principal components, computed from a few synthetic vectors instead of every sample.

    Parameters
    ----------
    n_components : the most components to keep. Only those with a positive eigenvalue are kept.
    n_vectors : size of the reduced set, or None for the exact projection, which holds the samples.
    kernel, gamma, coef0, degree : as in scikit-learn. `kernel` is "rbf", "poly" or "linear".
    gamma_factor : when `gamma` is None, it is this over the total variance of the samples.
    tuning_steps : L-BFGS steps that move the reduced vectors together; 0 leaves them as found.
    float16 : round the vectors to float16 before deriving the weights, which halves their size in ONNX.
    random_state : seeds the reduction.

    Attributes
    ----------
    expansion_ : the projection, with the centring folded into its weights and bias.
    eigenvalues_ : (components,) of the centred Gram matrix, largest first.
    """

    def __init__(
        self,
        n_components: int = 32,
        *,
        n_vectors: int | None = 64,
        kernel: KernelName = "rbf",
        gamma: float | None = None,
        gamma_factor: float = 1.0,
        coef0: float = 1.0,
        degree: int = 3,
        tuning_steps: int = 40,
        float16: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_vectors = n_vectors
        self.kernel = kernel
        self.gamma = gamma
        self.gamma_factor = gamma_factor
        self.coef0 = coef0
        self.degree = degree
        self.tuning_steps = tuning_steps
        self.float16 = float16
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None, *, probes: ArrayLike | None = None) -> Self:
        """Find the components of X (n, d).

        A reduced set is accurate near the rows that it is tuned on: X, or `probes` (p, d) if the
        projection is meant for other data too.
        """
        x = validate_data(self, X, dtype=np.float64)
        kernel = self._checked_kernel(x)
        if self.n_vectors is None:
            basis = round_to_float16(x) if self.float16 else x.copy()
            self.expansion_, self.eigenvalues_ = principal_components(kernel, basis, self.n_components)
        else:
            exact, self.eigenvalues_ = principal_components(kernel, x, self.n_components)
            (self.expansion_,) = reduce_expansion(
                exact,
                x if probes is None else validate_data(self, probes, dtype=np.float64, reset=False),
                [self.n_vectors],
                tuning_steps=self.tuning_steps,
                float16=self.float16,
                random=check_random_state(self.random_state),
            )
        self._n_features_out = len(self.eigenvalues_)
        return self

    def transform(self, X: ArrayLike) -> AnyFloats:
        """The components (n, components) of X (n, d)."""
        check_is_fitted(self, "expansion_")
        return expand(self.expansion_, validate_data(self, X, dtype=np.float64, reset=False))

    def _checked_kernel(self, x: AnyFloats) -> Kernel:
        if self.kernel not in get_args(KernelName):
            raise ValueError(f"kernel must be one of {get_args(KernelName)}, not {self.kernel!r}")
        check_count(self.n_components, "n_components")
        check_count(self.degree, "degree")
        check_count(self.tuning_steps, "tuning_steps", least=0)
        check_positive(self.gamma_factor, "gamma_factor")
        if self.n_vectors is not None:
            check_count(self.n_vectors, "n_vectors")
        gamma = self.gamma_factor / total_variance(x) if self.gamma is None else self.gamma
        check_positive(gamma, "gamma")
        return Kernel(self.kernel, float(gamma), float(self.coef0), int(self.degree))


def principal_components(kernel: Kernel, x: AnyFloats, count: int) -> tuple[Expansion, AnyFloats]:
    """The projection on at most `count` components of x (n, d), and their eigenvalues (Li et al., eq. 13).

    Samples without any variance give one component that is always zero.
    """
    gram = kernel_values(kernel, x, x)
    noise = 100 * len(x) * np.finfo(np.float64).eps * np.abs(gram).max()
    means = gram.mean(axis=0)
    gram -= means
    gram -= (means - means.mean())[:, None]
    values, axes = eigh(gram, subset_by_index=(max(0, len(x) - count), len(x) - 1), overwrite_a=True)
    # An indefinite kernel has negative eigenvalues too, whose directions have no real length.
    kept = np.flatnonzero(values > noise)[::-1]
    if not len(kept):
        return Expansion(kernel, x, np.zeros((len(x), 1)), np.zeros(1)), np.zeros(1)
    values, axes = values[kept], axes[:, kept]
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(kept))])  # so that runs repeat
    # With weights that sum to zero, centring a new point's kernel values changes only the bias.
    weights = (axes - axes.mean(axis=0)) / np.sqrt(values)
    return Expansion(kernel, x, weights, -means @ weights), values
