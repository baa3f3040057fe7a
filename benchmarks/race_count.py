"""Count the instructions that a 640x480 frame takes on three emulated Raspberry Pi processors.

    uv build --wheel && tests/rigs/arm-python setup dist/*.whl
    python benchmarks/race_count.py --yunet YUNET.onnx [--min-size PX...] [--pictures PATH...] [--every N]

edgeface is counted from a YUV420 frame to finished faces. YuNet is counted for its network alone, without
shrinking, conversion to floats, decoding and suppression, which favours it. Counts are not times.
"""

import argparse
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from counting import CPUS, Job, count, counted
from PIL import Image, ImageOps
from race_peers import YuNetGraph

from edgeface import Detector
from edgeface.common.tables import markdown
from edgeface.detector import SHIPPED_MODEL
from edgeface.images import SAMPLE, find_images, load_grey, load_picture
from edgeface.images.pixels import Pixels

FRAME = (640, 480)
YUNET_REDUCTIONS = (1, 2, 4)


def jobs(arguments: argparse.Namespace) -> Iterator[tuple[str, list[Job]]]:
    """Each entrant's name, and its work on each picture."""
    frames = [
        ImageOps.fit(load_picture(path), FRAME)
        for path in find_images(arguments.pictures)[:: arguments.every]
    ]
    for min_size in (None, *arguments.min_size):
        detector = Detector(arguments.model, min_size, threads=1)
        name = "edgeface" if min_size is None else f"edgeface:{min_size:g}"
        yield name, [partial(detector.detect, grey, chroma=chroma) for grey, chroma in map(_yuv420, frames)]
    graph = YuNetGraph(arguments.yunet)
    for reduction in YUNET_REDUCTIONS:  # its cost does not depend on the picture, so one will do
        batch = graph.prepare(np.asarray(frames[0].reduce(reduction)))
        yield "yunet" if reduction == 1 else f"yunet:{1 / reduction:g}", [partial(graph.run, batch)]


def _yuv420(frame: Image.Image) -> tuple[Pixels, Pixels]:
    return load_grey(frame), np.array(frame.reduce(2).convert("YCbCr").split()[1:])


def run_emulated(arguments: argparse.Namespace) -> None:
    for name, work in jobs(arguments):
        work[0]()  # warm up
        for job in work:
            counted(name, job)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--yunet", type=Path, required=True, help="YuNet's ONNX file, with a free input size")
    parser.add_argument("--min-size", type=float, nargs="+", default=[], help="besides the default")
    parser.add_argument("--pictures", type=Path, nargs="+", default=[SAMPLE])
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use every Nth picture")
    parser.add_argument("--cpus", nargs="+", choices=CPUS, default=CPUS)
    parser.add_argument("--model", type=Path, default=SHIPPED_MODEL)
    parser.add_argument("--emulated", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.emulated:
        run_emulated(arguments)
        return
    # Name the model, or the rig would count the one that was installed in it.
    counts = [
        count(__file__, cpu, [*sys.argv[1:], "--model", str(arguments.model)]) for cpu in arguments.cpus
    ]
    rows = [[name, *(f"{column[name] / 1e6:.1f}" for column in counts)] for name in counts[0]]
    print(markdown([["million instructions", *(f"Cortex-{cpu.upper()}" for cpu in arguments.cpus)], *rows]))


if __name__ == "__main__":
    main()
