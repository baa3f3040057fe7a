"""CPU milliseconds a picture through each way into the detector, on a small and on a large picture.

usage: python benchmarks/interfaces.py [--model MODEL.onnx]

The picture is the bundled photograph, scaled. The folder and the video go through `edgeface detect`, less its
start-up; the large video is 4K.
"""

import argparse
import contextlib
import io
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageOps

from edgeface import Detector
from edgeface.cli.detect import command
from edgeface.common.tables import markdown
from edgeface.detector import SHIPPED_MODEL
from edgeface.images import SAMPLE, load_picture

SIZES = {(320, 240): 40, (6000, 4000): 3}  # and how many pictures are timed
LARGEST_VIDEO = (3840, 2160)


def milliseconds(job: Callable[[], object], runs: int = 3) -> float:
    times = []
    for _ in range(runs):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return 1e3 * float(np.median(times))


def write_video(picture: Image.Image, path: Path, frames: int) -> None:
    picture = ImageOps.fit(picture, min(picture.size, LARGEST_VIDEO))
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 10, {"preset": "ultrafast"})
        stream.width, stream.height = picture.size
        for frame in [av.VideoFrame.from_ndarray(np.asarray(picture), format="rgb24")] * frames + [None]:
            container.mux(stream.encode(frame))


def measure(model: Path, size: tuple[int, int], count: int, folder: Path) -> dict[str, float]:
    picture, detector = ImageOps.fit(load_picture(SAMPLE), size), Detector(model)
    rgb, yuv = (
        np.asarray(picture),
        av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24").to_ndarray(format="yuv420p"),
    )
    for name, number in ("few", 1), ("many", 1 + count):
        (folder / name).mkdir()
        for index in range(number):
            picture.save(folder / name / f"{index}.jpg", quality=90)
        write_video(picture, folder / f"{name}.mp4", number)

    def detect(name: str) -> None:
        with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())):
            command(
                [str(folder / name), "--model", str(model), "--every", "0", "--json"], standalone_mode=False
            )

    def each(suffix: str) -> float:
        return (
            milliseconds(lambda: detect("many" + suffix)) - milliseconds(lambda: detect("few" + suffix))
        ) / count

    return {
        "YUV420 array": milliseconds(lambda: detector.detect(yuv, layout="I420"), count),
        "RGB array": milliseconds(lambda: detector.detect(rgb), count),
        "PIL image": milliseconds(lambda: detector.detect(picture), count),
        "path of a JPEG": milliseconds(lambda: detector.detect(folder / "few" / "0.jpg"), count),
        "folder of JPEGs": each(""),
        "video": each(".mp4"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", type=Path, default=SHIPPED_MODEL)
    model, columns = parser.parse_args().model, []
    for size, count in SIZES.items():
        with tempfile.TemporaryDirectory() as folder:
            columns.append(measure(model, size, count, Path(folder)))
    rows = [[way, *(f"{column[way]:.1f}" for column in columns)] for way in columns[0]]
    print(markdown([["ms a picture", *(f"{width}x{height}" for width, height in SIZES)], *rows]))


if __name__ == "__main__":
    main()
