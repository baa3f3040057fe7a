"""How much longer a crowded 640x480 frame takes than a usual one, with and without `watch`'s bound.

usage: python benchmarks/crowd.py USUAL_PICTURES CROWDED_PICTURES [--model MODEL.onnx]

The last row is the worst that can be made: a frame tiled with the smallest faces.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from interfaces import milliseconds
from PIL import Image, ImageOps

from edgeface import Detector
from edgeface.common.tables import markdown
from edgeface.images import SAMPLE, find_images, load_picture
from edgeface.images.pixels import Pixels
from edgeface.tracking.scanner import PROPOSALS

FRAME, PICTURES, TILE = (640, 480), 150, (32, 40)


def frames(folder: Path) -> list[Pixels]:
    paths = find_images([folder])
    return [
        np.asarray(ImageOps.fit(load_picture(path), FRAME)) for path in paths[:: -(-len(paths) // PICTURES)]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in "usual", "crowded", "--model":
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    detector, sample = Detector(arguments.model), load_picture(SAMPLE)
    x, y, width, height = detector.detect(sample)[0].box
    tile = sample.resize(TILE, Image.Resampling.LANCZOS, (x - 4, y - 4, x + width + 4, y + height + 4))
    tiled = np.tile(np.asarray(tile), (FRAME[1] // TILE[1], FRAME[0] // TILE[0], 1))

    def times(pictures: list[Pixels], bound: int | None = None) -> list[float]:
        return [milliseconds(partial(detector.detect, picture, max_proposals=bound)) for picture in pictures]

    median = float(np.median(times(frames(arguments.usual))))
    rows = [["times the median frame", "unbounded", f"max_proposals={PROPOSALS}"]]
    for name, pictures in ("the worst crowd", frames(arguments.crowded)), ("tiled with faces", [tiled]):
        rows.append([name, *(f"{max(times(pictures, bound)) / median:.1f}" for bound in (None, PROPOSALS))])
    print(markdown(rows))


if __name__ == "__main__":
    main()
