"""The instructions of `Tracker.update` as a share of `Detector.detect`'s, on a Pi 4's and a Pi 5's processor.

    uv build --wheel && tests/rigs/arm-python setup dist/*.whl
    python benchmarks/tracker_count.py tests/data/videos

The films are those of tracker_figures.py, in I420. Counts are not times.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from counting import count, counted

from edgeface import Detector, Tracker
from edgeface.common.tables import markdown

CPUS = ("a72", "a76")


def run_emulated(film: Path) -> None:
    with np.load(film) as stored:
        frames, fps = stored["frames"], float(stored["fps"])
    detector = Detector()
    detector.detect(frames[0], layout="I420")  # warm up
    tracker = Tracker(detector)
    for index, frame in enumerate(frames):
        counted("update", partial(tracker.update, frame, index / fps, layout="I420"))
    for frame in frames[::10]:
        counted("detect", partial(detector.detect, frame, layout="I420"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("videos", type=Path)
    parser.add_argument("--emulated", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.emulated:
        run_emulated(arguments.videos)
        return
    from tracker_figures import Clips, as_i420  # the rig cannot decode video

    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, (frames, fps) in Clips(arguments.videos).films().items():
            np.savez(film := f"{folder}/film.npz", frames=np.array(as_i420(frames)), fps=fps)
            counts = (count(__file__, cpu, [film]) for cpu in CPUS)
            rows.append([name, *(f"{each['update'] / each['detect']:.3f}" for each in counts)])
    print(markdown([["film", *(f"Cortex-{cpu.upper()}" for cpu in CPUS)], *rows]))


if __name__ == "__main__":
    main()
