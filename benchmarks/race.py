"""Race edgeface against its peers on labelled pictures, and draw recall against time.

    python benchmarks/race.py DATA --yunet YUNET.onnx [--plot docs/images/race.png] [ENTRANT...]

An entrant is edgeface[:MIN_SIZE], yunet[:SCALE], dlib[:UPSAMPLINGS], haar or lbp. They take turns picture by
picture, on one thread, and are charged CPU time from decoded RGB to final boxes. Needs the `train` extra and
the `peers` dependency group. race_count.py counts instructions on ARM.
"""

import argparse
import json
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # read as the libraries load

import numpy as np
import race_peers
from race_peers import Entrant
from race_plot import Finish, draw
from tqdm import tqdm

from edgeface.common.tables import markdown
from edgeface.device.board import read_board
from edgeface.images import load_picture
from edgeface.images.labelled import Picture
from edgeface.training.datasets import read_dataset
from edgeface.training.evaluation import Detections, score

BUDGETS = (0.01, 0.1, 0.35)  # false positives a picture
PLOTTED_BUDGET = 0.1
FIELD = "edgeface edgeface:26 edgeface:36 edgeface:60 edgeface:72 yunet yunet:0.5 yunet:0.25 dlib lbp"


def enter(name: str, arguments: argparse.Namespace) -> Entrant:
    family, _, setting = name.partition(":")
    match family:
        case "edgeface":
            return race_peers.edgeface(arguments.model, float(setting) if setting else None)
        case "yunet" if arguments.yunet:
            return race_peers.yunet(arguments.yunet, float(setting or 1))
        case "yunet":
            raise SystemExit("name YuNet's ONNX file with --yunet")
        case "dlib":
            return race_peers.dlib_hog(int(setting or 0))
        case "haar":
            return race_peers.opencv_cascade(
                arguments.cascades / "haarcascades/haarcascade_frontalface_alt2.xml"
            )
        case "lbp":
            return race_peers.opencv_cascade(arguments.cascades / "lbpcascades/lbpcascade_frontalface.xml")
    raise SystemExit(f"unknown entrant {name!r}; see --help")


def race(pictures: Sequence[Picture], entrants: Mapping[str, Entrant]) -> list[Finish]:
    seconds = dict.fromkeys(entrants, 0.0)
    detections: dict[str, list[Detections]] = {name: [] for name in entrants}
    for picture in tqdm(pictures, unit="picture", leave=False, disable=None):
        image = load_picture(picture.path)
        rgb = np.array(image)
        for name, detect in entrants.items():
            start = time.process_time()
            rows = detect(rgb)
            seconds[name] += time.process_time() - start
            detections[name].append(Detections.of(rows[:, :4], rows[:, 4], None, size=image.size))
    finishes = []
    for name in entrants:
        scores = score(pictures, detections[name], adjust=True)
        recall = {budget: scores.recall_at(budget) for budget in BUDGETS}
        finishes.append(Finish(name, 1e3 * seconds[name] / len(pictures), recall))
    return finishes


def read_finishes(path: Path) -> list[Finish]:
    return [
        Finish(name, milliseconds, {float(budget): share for budget, share in recall.items()})
        for name, milliseconds, recall in json.loads(path.read_text())
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="a labelled data set")
    parser.add_argument("entrants", nargs="*", default=FIELD.split(), help=f"default: {FIELD}")
    parser.add_argument("--yunet", type=Path, help="YuNet's ONNX file, with a free input size")
    parser.add_argument("--cascades", type=Path, default=Path("/usr/share/opencv4"), help="OpenCV's data")
    parser.add_argument("--model", type=Path, help="a detector other than the shipped one")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use every Nth picture")
    parser.add_argument("--plot", type=Path, metavar="PNG")
    parser.add_argument("--save", type=Path, metavar="JSON", help="keep this run's figures")
    parser.add_argument(
        "--also", type=Path, action="append", default=[], metavar="JSON", help="show saved ones too"
    )
    arguments = parser.parse_intermixed_args()

    entrants = {name: enter(name, arguments) for name in arguments.entrants}
    pictures = read_dataset(arguments.data)[:: arguments.every]
    earlier = [f for path in arguments.also for f in read_finishes(path) if f.name not in entrants]
    finishes = race(pictures, entrants)
    if arguments.save:
        arguments.save.write_text(json.dumps(finishes))
    finishes += earlier
    setting = (
        f"{arguments.data.resolve().name}, {len(pictures):,} pictures; one thread of {read_board().processor}"
    )
    rows = [[f.name, f"{f.milliseconds:.2f}", *(f"{f.recall[b]:.3f}" for b in BUDGETS)] for f in finishes]
    print(setting, markdown([["entrant", "ms", *(f"recall at {b}" for b in BUDGETS)], *rows]), sep="\n\n")
    if arguments.plot:
        draw(finishes, PLOTTED_BUDGET, setting, arguments.plot)


if __name__ == "__main__":
    main()
