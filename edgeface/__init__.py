"""Find faces from frontal to profile, which way they look and who they are."""

import importlib
import os
from typing import TYPE_CHECKING

# onnxruntime reads this once, as it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from edgeface.errors import EdgefaceError
from edgeface.face import Face, Match

__all__ = ["Detector", "EdgefaceError", "Face", "Match", "Tracker"]

if TYPE_CHECKING:
    from edgeface.detector import Detector
    from edgeface.tracker import Tracker
else:

    def __getattr__(name: str) -> type:
        """Import these on first use, so that `edgeface --help` does not wait for onnxruntime."""
        if name not in ("Detector", "Tracker"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{name.lower()}"), name)
