"""CPU time of `edgeface watch` against detecting on every frame, on the films from watch_film.py.

    python benchmarks/watch_cost.py FILM...

Both sides get the same frames, decoded beforehand as a camera would deliver them, in turns; the lesser of
two runs counts. "with decoding" adds the time to decode the file to both.
"""

import argparse
import contextlib
import io
import threading
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from edgeface.comparison import Comparer
from edgeface.images.frame import Frame
from edgeface.tracking.scanner import default_min_size
from edgeface.watch.config import SourceConfig, load_config
from edgeface.watch.reloading import DetectorFile
from edgeface.watch.service import Service
from edgeface.watch.sources import Source, open_source
from edgeface.watch.sources.base import Frames
from edgeface.watch.systemd import Notifier

UNCAPPED = {"source.max_fps": 1000}
UNGATED = {"trigger.motion_gate": False}
RUNS = 2
STRIDE = 15  # detection alone is timed on one frame in so many, and scaled up


class Replay(Source):
    label, live = "replay", False

    def __init__(self, frames: list[Frame]) -> None:
        self._frames = frames

    def frames(self) -> Frames:
        yield from self._frames


@cache
def comparer() -> Comparer:
    """Loaded once, like the detector, and outside the timing."""
    return Comparer()


def visits(frames: list[Frame], detector: DetectorFile, settings: dict[str, Any]) -> int:
    shared: dict[str, Any] = {
        "store": None,
        "gallery": None,
        "comparer": comparer(),
        "extra": (),
        "notifier": Notifier(),
    }
    service = Service(load_config(None, settings), Replay(frames), detector, threading.Event(), **shared)
    with contextlib.redirect_stdout(io.StringIO()):
        service.run()
    return service.status.events["enter"]


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def measure(film: Path, detector: DetectorFile) -> list[str]:
    source = open_source(SourceConfig(str(film)))
    frames = list(source.frames())
    height, width = frames[0].grey.shape
    whole, smallest = (0, 0, width, height), default_min_size(width, height)
    planes = [(frame.cut_grey(*whole), frame.cut_chroma(*whole)) for frame in frames[::STRIDE]]
    jobs: list[Callable[[], object]] = [
        lambda: [detector.current.detect(grey, chroma=chroma, min_size=smallest) for grey, chroma in planes],
        partial(visits, frames, detector, {}),
        partial(visits, frames, detector, UNCAPPED),
        lambda: sum(1 for _ in source.frames()),
    ]
    comparer()
    runs = [[cpu_seconds(job) for job in jobs] for _ in range(RUNS)]
    every, default, uncapped, decoding = map(min, zip(*runs, strict=True))
    every *= len(frames) / len(planes)
    return [
        film.stem,
        f"{1000 * every / len(frames):.2f}",
        f"{default / every:.3f}",
        f"{uncapped / every:.3f}",
        f"{(default + decoding) / (every + decoding):.3f}",
        f"{visits(frames, detector, {})} / {visits(frames, detector, UNGATED)}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("films", type=Path, nargs="+")
    detector = DetectorFile()
    print("| film | every frame, ms | watch | without the cap | with decoding | visits / without the gate |")
    print("|---" * 6 + "|")
    for film in parser.parse_args().films:
        print("|", " | ".join(measure(film, detector)), "|", flush=True)


if __name__ == "__main__":
    main()
