"""The figures of the detector's card, with default settings, for one model or several side by side.

usage: python benchmarks/accuracy.py DATA [--model MODEL.onnx...] [--every N] [--only PART...]

DATA has the folders fddb, wider-test, masks-test, fairface-test, pointing04, london and voc.
"""

import argparse
import csv
import itertools
import json
import subprocess
import sys
import tempfile
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from conditions import Condition, darkened, grey, lit, measure, night, rolled, side_lit, upright
from PIL import Image, ImageOps

from edgeface import Detector
from edgeface.common.tables import markdown
from edgeface.detector import SHIPPED_MODEL
from edgeface.face import LANDMARK_COLUMNS
from edgeface.images import SAMPLE, load_picture
from edgeface.training.datasets import read_dataset

Rows = Iterator[tuple[str, str]]

CONDITIONS: dict[str, Condition] = {
    "as it is": upright,
    "in grey": grey,
    "darkened to a quarter": darkened,
    "lit from one side": side_lit,
    "at night": night,
    "under a sodium lamp": partial(lit, (1.25, 0.72, 0.22), (0, 0, 0)),
    "burnt out": partial(lit, (1.9, 1.8, 1.3), (50, 45, 15)),
    **{f"rolled {degrees} degrees": partial(rolled, degrees) for degrees in (20, 45, 60)},
}
NO_PEOPLE = Path(__file__).with_name("no_people.toml")
CHILDREN = ("0-2", "3-9")
PORTRAIT, MARGIN, CLASS_FACE = 64, 32, 65  # pixels


def _detection(model: Path, folder: Path, every: int, condition: Condition = upright) -> str:
    default = Detector(model).threshold
    scores = measure(Detector(model, threshold=0.05), read_dataset(folder)[::every], condition)
    recalls = scores.recall_at(0.1), scores.recall_at(0.35), scores.recall(default)
    return ", ".join(f"{figure:.3f}" for figure in (*recalls, scores.false_per_image(default)))


def fddb(model: Path, data: Path, every: int) -> Rows:
    """Recall at 0.1 and 0.35 false positives a picture; then recall and false positives by default."""
    for name, condition in CONDITIONS.items():
        yield f"FDDB {name}", _detection(model, data / "fddb", every, condition)


def crowds(model: Path, data: Path, every: int) -> Rows:
    for name in "masks-test", "wider-test":
        yield name, _detection(model, data / name, 1)


def pose(model: Path, data: Path, every: int) -> Rows:
    """Mean errors on Pointing'04. For the roll and the landmarks, pictures are rolled up to 30 degrees."""
    detector, rng, errors = Detector(model), np.random.default_rng(0), defaultdict(list)
    with (data / "pointing04" / "faces.csv").open(newline="") as file:
        for row in list(csv.DictReader(file))[::every]:
            picture, degrees = load_picture(data / "pointing04" / row["file"]), rng.uniform(-30, 30)
            plain, rolled = map(
                detector.detect, (picture, picture.rotate(-degrees, Image.Resampling.BILINEAR))
            )
            if not (plain and rolled) or plain[0].pitch is None or not row["nose_x"]:
                continue
            middle = complex(*picture.size) / 2
            points = np.array([float(row[name]) for name in LANDMARK_COLUMNS]).view(complex)
            points = (points - middle) * np.exp(1j * np.radians(degrees)) + middle
            distances = np.abs(np.ravel(rolled[0].landmarks or []).view(complex) - points)
            errors["pitch, degrees"].append(abs(plain[0].pitch - float(row["pitch"])))
            errors["landmarks, face heights"].append(distances.mean() / float(row["height"]))
            if abs(float(row["yaw"])) <= 30:  # where the line of the eyes shows the roll
                errors["roll, degrees"].append(
                    abs(rolled[0].roll - np.angle(points[1] - points[0], deg=True))
                )
    for name, values in errors.items():
        yield name, f"{np.mean(values):.3f}"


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
    for name, listed in tomllib.loads(NO_PEOPLE.read_text()).items():
        counts = [len(detector.detect(data / "voc" / f"{number}.jpg")) for number in listed.split()]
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
    parts = {
        part.__name__: part for part in (fddb, crowds, yaw, pose, portraits, false_faces, class_photograph)
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path, nargs="+", default=[SHIPPED_MODEL])
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use every Nth picture")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    table = [["", *(model.name for model in arguments.model)]]
    for name in arguments.only:
        columns = [dict(parts[name](model, arguments.data, arguments.every)) for model in arguments.model]
        table += [[row, *(column.get(row, "") for column in columns)] for row in columns[0]]
    print(markdown(table))


if __name__ == "__main__":
    main()
