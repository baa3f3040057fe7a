"""What a gallery says of itself."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from edgeface.recognition.methods import LEARNED, Method

# A score is the logistic function of the margin times this, so every gallery's threshold is one half.
SLOPE = 10.0
# What `Gallery.decide` adds to the margin for views that differ wholly.
POOLING = 0.15


def gallery_metadata(names: Sequence[str], features: Mapping[str, str], method: Method) -> dict[str, str]:
    """`features` is the metadata of the gallery's features."""
    metadata = {
        "edgeface.kind": "gallery",
        "edgeface.format": "1",
        "edgeface.names": json.dumps(list(names)),
        "edgeface.threshold": "0.5",
        "edgeface.min_size": features["edgeface.min_size"],
        "edgeface.features": features["edgeface.features"],
        "edgeface.recipe": json.dumps(asdict(method)),
    }
    return metadata | ({"edgeface.pooling": str(SLOPE * POOLING)} if method.space == LEARNED else {})
