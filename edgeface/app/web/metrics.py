"""The cameras' counters in Prometheus's text format."""

import time
from collections.abc import Iterator

from edgeface.app.camera import Camera
from edgeface.app.web.backend import Backend
from edgeface.tracking.settings import EVENT_KINDS

MEANINGS = {
    "info": "The digests of the model and the gallery in use",
    "problem": "1 for each problem that /health lists",
    "source_up": "Whether frames arrive",
    "present": "Visits in progress",
    "frames_per_second": "Recent frame rate",
    "frames_total": "Frames taken from the source",
    "scans_total": "Frames on which the detector ran",
    "busy_seconds_total": "Time spent on motion, detection and tracking",
    "events_total": "Events",
    "output_failures_total": "Deliveries that failed",
    "output_dropped_total": "Deliveries dropped from a full queue",
    "cpu_seconds_total": "CPU time of the process",
    "uptime_seconds": "Time since the start",
}
Sample = tuple[str, dict[str, str], float]


def prometheus(backend: Backend) -> str:
    """No label holds a name. Only several cameras get the label `camera`, whose values need no escapes."""
    cameras = list(backend.cameras.values())
    samples: list[Sample] = [
        (name, ({"camera": camera.id} if len(cameras) > 1 else {}) | labels, value)
        for camera in cameras
        for name, labels, value in _samples(camera)
    ]
    samples += [("problem", {"of": part}, 1) for part in backend.health()["problems"]]
    samples.append(("cpu_seconds_total", {}, time.process_time()))
    samples.append(("uptime_seconds", {}, time.monotonic() - cameras[0].service.status.started))
    lines = []
    for name, meaning in MEANINGS.items():
        kind = "counter" if name.endswith("_total") else "gauge"
        lines += [f"# HELP edgeface_{name} {meaning}.", f"# TYPE edgeface_{name} {kind}"]
        lines += [f"edgeface_{name}{_braces(labels)} {value}" for of, labels, value in samples if of == name]
    return "\n".join(lines) + "\n"


def _samples(camera: Camera) -> Iterator[Sample]:
    status = camera.service.status
    yield "info", {"model": status.model or "", "gallery": status.gallery or ""}, 1
    yield "source_up", {}, int(status.source_up)
    yield "present", {}, status.present
    yield "frames_per_second", {}, status.fps
    yield "frames_total", {}, status.frames
    yield "scans_total", {}, status.scans
    yield "busy_seconds_total", {}, status.busy_seconds
    for kind in EVENT_KINDS:
        yield "events_total", {"event": kind}, status.events[kind]
    for output in camera.service.outputs.all:
        yield "output_failures_total", {"output": output.name}, output.failures
        yield "output_dropped_total", {"output": output.name}, output.dropped


def _braces(labels: dict[str, str]) -> str:
    return "{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "}" if labels else ""
