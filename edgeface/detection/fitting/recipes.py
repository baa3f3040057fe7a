"""The tables of a recipe that say how each stage is fitted."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from edgeface.common.settings import require_range
from edgeface.errors import SettingError


@dataclass(frozen=True)
class ScanRecipe:
    vectors: tuple[int, ...] = (4, 32)
    keep: tuple[float, ...] = (0.985, 0.96)
    penalty: float = 3.0
    gamma_factor: float = 0.03
    samples: int = 12_000
    rounds: int = 1
    tuned: bool = False

    def __post_init__(self) -> None:
        if not self.vectors or any(first >= second for first, second in pairwise(self.vectors)):
            raise SettingError(f"vectors must be rising numbers, not {list(self.vectors)}")
        if len(self.keep) != len(self.vectors):
            raise SettingError(f"keep needs a share for each of the {len(self.vectors)} stages in `vectors`")
        require_range(self, 1, 1024, "vectors")
        require_range(self, 0.1, 1, "keep")
        require_range(self, 1e-3, 1e3, "penalty", "gamma_factor")
        require_range(self, 100, 40_000, "samples")
        require_range(self, 0, 20, "rounds")


@dataclass(frozen=True)
class VerifierRecipe:
    front_end: Literal["filters", "pixels"] = "filters"
    kernel: Literal["rbf", "poly", "linear"] = "rbf"
    gamma_factor: float = 0.1
    poly_gamma: float = 0.001
    poly_coef0: float = -1.0
    poly_degree: int = 3
    components: int = 24
    basis: int = 1000
    background_share: float = 0.4
    kpca_vectors: int = 32
    svm_vectors: int = 32
    penalty: float = 0.3
    svm_gamma_factor: float = 0.1
    faces_per_view: int = 800
    non_faces: int = 6000
    tuning_steps: int = 40
    rounds: int = 1
    tuned: bool = False

    def __post_init__(self) -> None:
        require_range(self, 1e-6, 1e3, "gamma_factor", "poly_gamma", "penalty", "svm_gamma_factor")
        require_range(self, -1e3, 1e3, "poly_coef0")
        require_range(self, 1, 6, "poly_degree")
        require_range(self, 1, 500, "components")
        require_range(self, 10, 5000, "basis", "faces_per_view")
        require_range(self, 0, 0.9, "background_share")
        require_range(self, 0, 1024, "kpca_vectors", "svm_vectors", "tuning_steps")
        require_range(self, 10, 50_000, "non_faces")
        if self.tuned and self.front_end != "filters":
            raise SettingError('tuned needs front_end = "filters"')
        if self.kernel == "poly" and self.poly_coef0 < 0 and self.kpca_vectors:
            raise SettingError("kernel is indefinite with a negative poly_coef0, so kpca_vectors must be 0")
        require_range(self, 0, 20, "rounds")
