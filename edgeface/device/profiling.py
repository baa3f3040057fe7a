"""Where a detector's time goes, and how many windows each stage leaves, from onnxruntime's own profile."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from edgeface.common.files import StrPath, scratch_folder
from edgeface.detector import OUTPUTS, SHIPPED_MODEL, graph_settings
from edgeface.errors import ImageError
from edgeface.images.graph_inputs import AnyPixels, picture_inputs
from edgeface.runtime.session import open_session

# onnxruntime holds a profile in memory, a few kilobytes a node, and drops what exceeds a million events.
_PICTURES_A_PROFILE = 16
# Their time is that of the nodes inside them, which are listed too, plus the profiler's own.
_CONTROL_FLOW = ("If", "Loop", "Scan")
_WHOLE = "whole graph"


@dataclass(frozen=True)
class StageProfile:
    """Means per picture, in the graph's order. The profiler slows a run, so read `seconds` as shares."""

    seconds: dict[str, float]
    alive: dict[str, float]


def profile_stages(
    model: StrPath | bytes | None, frames: Iterable[AnyPixels], min_size: float | None = None
) -> StageProfile:
    """Run a detector (None for the shipped one) on one thread."""
    pictures, settings = iter(frames), graph_settings(min_size)
    seconds: dict[str, float] = {}
    alive: dict[str, float] = {}
    count = 0
    while batch := list(islice(pictures, _PICTURES_A_PROFILE)):
        metadata, nodes = _record(SHIPPED_MODEL if model is None else model, batch, settings)
        stages, counters = _declared(metadata)
        if not count:
            seconds, alive = dict.fromkeys(stages, 0.0), dict.fromkeys(counters, 0.0)
        count += len(batch)
        stage = stages[0]
        for node in nodes:
            name = node["name"].removesuffix("_kernel_time")
            prefix = name.partition("/")[0]
            stage = prefix if prefix in seconds else stage  # onnxruntime inserts nodes of its own
            details = node.get("args", {})
            if details.get("op_name") not in _CONTROL_FLOW:
                seconds[stage] += node["dur"] / 1e6
            for label in (label for label, counter in counters.items() if counter == name):
                alive[label] += _rows(details)
    if not count:
        raise ImageError("there is no picture to profile")
    return StageProfile(
        {stage: total / count for stage, total in seconds.items()},
        {label: total / count for label, total in alive.items()},
    )


def _declared(metadata: dict[str, str]) -> tuple[list[str], dict[str, str]]:
    """A model's stages, and the node that counts each one's survivors. It runs without stating either."""
    try:
        stages, counters = json.loads(metadata["edgeface.stages"]), json.loads(metadata["edgeface.alive"])
        return list(map(str, stages)) or [_WHOLE], dict(counters)
    except (KeyError, TypeError, ValueError):
        return [_WHOLE], {}


def _rows(details: dict[str, Any]) -> int:
    """Of a node's first output. The profile may have no shape for one that is empty."""
    shapes = [shape for output in details.get("output_type_shape", []) for shape in output.values()]
    return int(shapes[0][0]) if shapes and shapes[0] else 0


def _record(
    model: StrPath | bytes, frames: list[AnyPixels], settings: dict[str, Any]
) -> tuple[dict[str, str], list[dict[str, Any]]]:
    """The model's metadata, and the nodes that ran after a warm-up, in the order they ended."""
    with scratch_folder() as folder:
        session = open_session(model, "detector", profile_prefix=folder / "profile")
        try:
            names = [value.name for value in session.get_inputs()]
            for frame in (frames[0], *frames):
                session.run(OUTPUTS, picture_inputs(frame, names) | settings)
        finally:
            events = json.loads(Path(session.end_profiling()).read_bytes())
    warm = next(index for index, event in enumerate(events) if event["name"] == "model_run")
    nodes = [event for event in events[warm:] if event["name"].endswith("_kernel_time")]
    return session.get_modelmeta().custom_metadata_map, nodes
