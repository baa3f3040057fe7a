"""The tuned filters that `train` uses frozen."""

from dataclasses import dataclass
from pathlib import Path

from edgeface.detection.features import FilterBank
from edgeface.detection.migrations import filters_1_to_2
from edgeface.detection.patches import PatchSampler
from edgeface.detection.scan import Search
from edgeface.detection.terms import Linear
from edgeface.graphs.parts import Stored
from edgeface.kernels.evidence import FusedMachine
from edgeface.kernels.expansion import Expansion

SHIPPED_FILTERS = Path(__file__).parent / "recipes" / "filters.npz"


@Stored("filters", migrations=(filters_1_to_2,))
@dataclass(frozen=True)
class Filters:
    search: Search
    verifier: FilterBank
    patches: PatchSampler  # what the verifier's filters were tuned on
    reduced_set: Expansion | None = None  # what the search's filters were tuned through
    placement: Linear | None = None  # tuned beside it
    pose: Linear | None = None  # tuned beside the verifier's filters
    machine: FusedMachine | None = None  # what those were tuned through
    correction: Linear | None = None  # tuned beside it
