"""Resident memory of `edgeface watch` over 30,000 frames of a film from watch_film.py, on Linux.

    python benchmarks/watch_memory.py OUT_DIR/visits.mp4 [--config FILE.toml] [--frames N]

Every frame counts, as the frame-rate cap is lifted. Without --config, snapshots and samples under a small
disk cap and the page are on, so that queues and histories are at work.
"""

import argparse
import contextlib
import os
import re
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from edgeface.app.application import App
from edgeface.tracking.settings import ONLY_CAMERA
from edgeface.watch.config import SourceConfig, load_config
from edgeface.watch.sources import Source, open_source
from edgeface.watch.sources.base import Frames


def megabytes(key: str) -> float:
    found = re.search(rf"{key}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024 / 1e6


class Loop(Source):
    label, live = "loop", False

    def __init__(self, film: Path, length: int) -> None:
        self._film, self._length = open_source(SourceConfig(str(film))), length

    def frames(self) -> Frames:
        count, clock = 0, 0.0
        while True:
            start = clock + 0.04
            for frame in self._film.frames():
                count, clock = count + 1, start + frame.clock
                yield replace(frame, clock=clock)
                if count % (self._length // 10) == 0:
                    print(f"{count:7d} frames: {megabytes('VmRSS'):.1f} MB", file=sys.stderr, flush=True)
                if count == self._length:
                    return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("film", type=Path)
    parser.add_argument("--config", type=Path)
    parser.add_argument("--frames", type=int, default=30_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Path(os.devnull).open("w") as nowhere:
        settings: dict[str, Any] = {"source.max_fps": 1000}
        if arguments.config is None:
            settings |= {
                "storage.folder": folder,
                "storage.max_mb": 2,
                "storage.samples": True,
                "page.port": 0,
            }
        sources = {ONLY_CAMERA: Loop(arguments.film, arguments.frames)}
        app = App(load_config(arguments.config, settings), sources=sources)
        with contextlib.redirect_stdout(nowhere):
            app.run()
    visits = app.cameras[ONLY_CAMERA].service.status.events["enter"]
    print(f"peak {megabytes('VmHWM'):.1f} MB, {visits} visits")


if __name__ == "__main__":
    main()
