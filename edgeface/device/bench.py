"""How fast a detector is on this device. Needs the runtime alone."""

import hashlib
import json
import math
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import numpy as np
import onnxruntime
import PIL
from PIL import ImageOps

from edgeface.detector import SHIPPED_MODEL, Detector
from edgeface.device.board import Board, Condition, read_board, read_condition
from edgeface.device.profiling import profile_stages
from edgeface.errors import EdgefaceError
from edgeface.images import load_picture
from edgeface.images.colour import planes
from edgeface.images.layouts import Planes
from edgeface.images.pixels import Pixels, check_size

Size = tuple[int, int]  # width, height

FORMAT = 1
Frame = tuple[Pixels, Pixels | None]  # luma and chroma

MAX_PICTURES = 16
MIN_RUNS = 10
_WARM_UP_RUNS = 2
_PROFILED_RUNS = 8

# A program that does nothing but detect once, so that the benchmark's own memory and imports do not count.
_FIRST_RESULT = """
import json, sys
import numpy
from edgeface import Detector
from edgeface.device.board import peak_memory_mb

model, min_size, shape = json.loads(sys.argv[1])
Detector(model, min_size).detect(numpy.frombuffer(sys.stdin.buffer.read(), "uint8").reshape(shape))
print(json.dumps(peak_memory_mb()))
"""


@dataclass(frozen=True)
class Latency:
    """Wall-clock time from a frame's planes to its faces. Below 100 runs, `p99_ms` is the slowest run."""

    threads: int
    runs: int
    median_ms: float
    p99_ms: float
    fps: float

    @classmethod
    def of(cls, threads: int, seconds: Sequence[float]) -> "Latency":
        p99 = np.percentile(seconds, 99, method="inverted_cdf")
        median, fps = np.median(seconds), len(seconds) / sum(seconds)
        return cls(threads, len(seconds), 1e3 * float(median), 1e3 * float(p99), fps)


@dataclass(frozen=True)
class FrameResult:
    """Everything measured at one frame size. All but `latency` is on one thread."""

    width: int
    height: int
    latency: list[Latency]
    startup_ms: float  # a new Python process that loads the model, detects once and ends
    peak_memory_mb: float | None  # of that process
    stage_ms: dict[str, float]
    windows_alive: dict[str, float]


@dataclass(frozen=True)
class Benchmark:
    """Made to be shared: it holds no picture and no path."""

    format: int
    board: Board
    versions: dict[str, str]
    model_sha256: str
    min_size: float | None
    pictures: int
    frames: list[FrameResult]
    before: Condition
    after: Condition


def benchmark(
    pictures: Sequence[Path],
    sizes: Sequence[Size],
    thread_counts: Sequence[int],
    seconds: float,
    model: Path | None = None,
    min_size: float | None = None,
    on_step: Callable[[], object] = lambda: None,
) -> Benchmark:
    """Time each size with each thread count for `seconds`, calling `on_step` after each such pair."""
    model = model or SHIPPED_MODEL
    detectors = {threads: Detector(model, min_size, threads=threads) for threads in thread_counts}
    chosen = pictures[:: math.ceil(len(pictures) / MAX_PICTURES)]
    for size in sizes:
        check_size(*size)
    before, results = read_condition(), []
    for size in sizes:
        frames = [as_frame(path, size) for path in chosen]
        latency = []
        for threads, detector in detectors.items():
            latency.append(Latency.of(threads, _time_runs(detector, frames, seconds)))
            on_step()
        startup_ms, memory = _first_result(model, min_size, frames[0][0])
        stage_ms, alive = _stages(model, min_size, frames)
        results.append(FrameResult(*size, latency, startup_ms, memory, stage_ms, alive))
    after = read_condition()
    digest = hashlib.sha256(model.read_bytes()).hexdigest()
    return Benchmark(FORMAT, read_board(), _versions(), digest, min_size, len(chosen), results, before, after)


def as_frame(path: Path, size: Size) -> Frame:
    """The picture as a camera would give it: scaled to fill the frame and cropped, never stretched."""
    return planes(ImageOps.fit(load_picture(path), size))


def _time_runs(detector: Detector, frames: Sequence[Frame], seconds: float) -> list[float]:
    """Whole rounds through the frames, so that each weighs the same."""
    for _ in range(_WARM_UP_RUNS):
        detector.detect(frames[0][0])
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < MIN_RUNS or time.perf_counter() < deadline:
        for grey, chroma in frames:
            start = time.perf_counter()
            detector.detect(grey, chroma=chroma)
            times.append(time.perf_counter() - start)
    return times


def _first_result(model: Path, min_size: float | None, frame: Pixels) -> tuple[float, float | None]:
    command = [sys.executable, "-P", "-c", _FIRST_RESULT, json.dumps([str(model), min_size, frame.shape])]
    start = time.perf_counter()
    child = subprocess.run(command, input=frame.tobytes(), capture_output=True)
    milliseconds = 1e3 * (time.perf_counter() - start)
    if child.returncode:
        cause = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise EdgefaceError(f"measuring start-up failed with status {child.returncode}: {cause}")
    return milliseconds, json.loads(child.stdout)


def _stages(
    model: Path, min_size: float | None, frames: Sequence[Frame]
) -> tuple[dict[str, float], dict[str, float]]:
    rounds = math.ceil(_PROFILED_RUNS / len(frames))
    profile = profile_stages(
        model,
        [Planes(grey, None if chroma is None else tuple(chroma)) for grey, chroma in frames] * rounds,
        min_size,
    )
    return {stage: 1e3 * seconds for stage, seconds in profile.seconds.items()}, profile.alive


def _versions() -> dict[str, str]:
    return {
        "edgeface": metadata.version("edgeface"),
        "python": platform.python_version(),
        "onnxruntime": onnxruntime.__version__,
        "numpy": np.__version__,
        "pillow": PIL.__version__,
    }
