"""The figures of the detector's card, with default settings, for one model or several side by side.

usage: python benchmarks/accuracy.py DATA [--model MODEL.onnx...] [--every N] [--only PART...]

DATA has the folders fddb, pointing04, london, fairface-test and masks-test, and animals and things,
whose pictures show no person.
"""

import argparse
import csv
import itertools
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from conditions import Condition, darkened, grey, measure, night, rolled, side_lit, upright
from PIL import Image, ImageOps

from edgeface import Detector
from edgeface.common.tables import markdown
from edgeface.detector import SHIPPED_MODEL
from edgeface.images import SAMPLE, find_images, load_picture
from edgeface.training.datasets import read_dataset

Rows = Iterator[tuple[str, str]]

CONDITIONS: dict[str, Condition] = {
    "as it is": upright,
    "in grey": grey,
    "darkened to a quarter": darkened,
    "lit from one side": side_lit,
    "at night": night,
    **{f"rolled {degrees} degrees": partial(rolled, degrees) for degrees in (20, 45, 60)},
}
CHILDREN = ("0-2", "3-9")
PORTRAIT, MARGIN, CLASS_FACE = 64, 32, 65  # pixels


def _detection(model: Path, folder: Path, every: int, condition: Condition = upright) -> str:
    default = Detector(model).threshold
    scores = measure(Detector(model, threshold=0.05), read_dataset(folder)[::every], condition)
    return f"{scores.recall_at(0.1):.3f}, {scores.recall(default):.3f}, {scores.false_per_image(default):.3f}"


def fddb(model: Path, data: Path, every: int) -> Rows:
    """Recall at 0.1 false positives a picture; then recall and false positives at the default threshold."""
    for name, condition in CONDITIONS.items():
        yield f"FDDB {name}", _detection(model, data / "fddb", every, condition)


def masks(model: Path, data: Path, every: int) -> Rows:
    yield "masks-test", _detection(model, data / "masks-test", 1)


def yaw(model: Path, data: Path, every: int) -> Rows:
    """The share found, that of heads turned past 60 degrees, and the mean yaw error."""
    for name in "london", "pointing04":
        scores = measure(Detector(model), read_dataset(data / name)[::every])
        turned = scores.found()[np.abs(scores.faces.yaw) > 60]
        yield name, f"{scores.recall():.3f}, {turned.mean():.3f}, {scores.yaw_errors().mean():.1f}"


def portraits(model: Path, data: Path, every: int) -> Rows:
    """The share of small portraits on grey in which a face is found."""
    detector, found = Detector(model), defaultdict(list)
    with (data / "fairface-test" / "faces.csv").open(newline="") as file:
        for row in list(csv.DictReader(file))[::every]:
            picture = load_picture(data / "fairface-test" / row["file"])
            small = picture.resize((PORTRAIT, PORTRAIT), Image.Resampling.LANCZOS)
            hit = bool(detector.detect(ImageOps.expand(small, MARGIN, "gray")))
            for group in "all", row["race"], *["children"] * (row["age"] in CHILDREN):
                found[group].append(hit)
    for group, hits in sorted(found.items()):
        yield f"FairFace, {group}", f"{np.mean(hits):.3f}"


def false_faces(model: Path, data: Path, every: int) -> Rows:
    detector = Detector(model)
    for name in "animals", "things":
        counts = [len(detector.detect(path)) for path in find_images([data / name])]
        yield f"faces a picture, in {len(counts)} of {name}", f"{np.mean(counts):.3f}"


def class_photograph(model: Path, data: Path, every: int) -> Rows:
    """`edgeface detect` on 24 megapixels with 108 faces of about 65 pixels, and its peak memory."""
    picture, group = Image.new("RGB", (6000, 4000), "gray"), load_picture(SAMPLE)
    scale = CLASS_FACE / max(face.box[3] for face in Detector().detect(group))
    group = ImageOps.scale(group, scale)
    for place in itertools.product(range(0, 5400, 900), range(0, 3600, 600)):
        picture.paste(group, place)
    with tempfile.NamedTemporaryFile(suffix=".jpg") as file:
        picture.save(file.name, quality=90)
        command = ["time", "-f%M", sys.executable, "-m", "edgeface", "detect", file.name, "--json"]
        run = subprocess.run([*command, "--model", model], capture_output=True, check=True, text=True)
    yield "class photograph", f"{len(json.loads(run.stdout)['faces'])}, {int(run.stderr) / 1024:.0f} MB"


def main() -> None:
    parts = {part.__name__: part for part in (fddb, masks, yaw, portraits, false_faces, class_photograph)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path, nargs="+", default=[SHIPPED_MODEL])
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use every Nth picture")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    table = [["", *(model.name for model in arguments.model)]]
    for name in arguments.only:
        columns = [dict(parts[name](model, arguments.data, arguments.every)) for model in arguments.model]
        table += [[row, *(column[row] for column in columns)] for row in columns[0]]
    print(markdown(table))


if __name__ == "__main__":
    main()
