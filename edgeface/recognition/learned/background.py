"""The people whom every gallery's SVMs are fitted against."""

from dataclasses import dataclass

from edgeface.comparison import SHIPPED_FEATURES
from edgeface.graphs.parts import Stored
from edgeface.recognition.quantised import Quantised

SHIPPED_BACKGROUND = SHIPPED_FEATURES.with_name("background.npz")


@Stored("background")
@dataclass(frozen=True)
class Background:
    features: str  # `Comparer.features` of the network that gave the vectors
    vectors: Quantised  # (faces, dimensions)
    offset: float  # of every threshold: see `calibration.TailRule`
