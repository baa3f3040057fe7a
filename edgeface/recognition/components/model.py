"""What the hand-made features are fitted with: the locator, the projections and the background people."""

from dataclasses import dataclass
from pathlib import Path

import onnx
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.comparison import SHIPPED_FEATURES, Thresholds
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored
from edgeface.recognition.components.embedding import Embedding, Reduction, embed_graph
from edgeface.recognition.components.locator import FRAMING, Locator, locate_graph
from edgeface.recognition.features import features_model
from edgeface.recognition.quantised import Quantised
from edgeface.recognition.values import integers, reshape

SHIPPED_COMPONENTS: Path = SHIPPED_FEATURES.with_name("components.npz")

# The reductions that each space joins.
SPACES = {"combined": ("components", "face"), "components": ("components",), "face": ("face",)}
# Pictures of one person from two cameras can be wholly unlike in these spaces.
THRESHOLDS = Thresholds(same=0.6, different=-1.0, unlike=-1.0)


@Stored("discriminant")
@dataclass(frozen=True)
class Space:
    projection: Quantised
    centre: Floats
    background: Quantised  # (faces, dimensions) of people whom the projection was not fitted to


@Stored("components")
@dataclass(frozen=True)
class ComponentModel:
    locator: Locator
    reductions: dict[str, Reduction]
    spaces: dict[str, Space]


def component_model(model: ComponentModel, space: str) -> onnx.ModelProto:
    reductions = tuple(model.reductions[name] for name in SPACES[space])
    embedding = Embedding(reductions, model.spaces[space].projection, model.spaces[space].centre)

    def describe(crops: Var) -> tuple[Var, Var, Var]:
        landmarks = locate_graph(crops, model.locator)
        vectors = embed_graph(crops, landmarks, embedding)
        # These features have no measure of quality; the length is 1 unless the crop is blank.
        return reshape(landmarks, -1, 5, 2), vectors, op.reduce_l2(vectors, integers(1), keepdims=0)

    return features_model(describe, FRAMING, THRESHOLDS)
