"""How often the app offers and ticks the right and the wrong visits, by day and in simulated night.

    python benchmarks/suggestions.py PEOPLE [--features FEATURES.onnx]

PEOPLE has a folder of photographs for each person, as lfw-test does. Each photograph stands for one visit.
"""

import argparse
from pathlib import Path
from typing import cast

import numpy as np
from conditions import Condition, night, upright

from edgeface import Detector
from edgeface.app.suggestions import match
from edgeface.common.arrays import Floats
from edgeface.comparison import SHIPPED_FEATURES, Comparer, pooled
from edgeface.images import load_grey, load_picture
from edgeface.images.labelled import Picture

PEOPLE, VISITS, VIEWS = 30, 4, 2
CONDITIONS = {"day": (upright, 140), "night": (night, 200), "night, further off": (night, 130)}


def embed(
    comparer: Comparer, detector: Detector, file: Path, condition: Condition, side: int
) -> Floats | None:
    image, rng = (
        load_picture(file).convert("RGB").resize((side, side)),
        np.random.default_rng(list(file.name.encode())),
    )
    frames = [load_grey(condition(image, cast("Picture", None), rng)[0]) for _ in range(VIEWS)]
    faces = sorted(detector.detect(frames[0], min_size=36), key=lambda f: abs(2 * f.box[0] + f.box[2] - side))
    return pooled([comparer.views(frame, faces[:1])[0] for frame in frames]) if faces else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("people", type=Path)
    parser.add_argument("--features", type=Path, default=SHIPPED_FEATURES)
    arguments = parser.parse_args()
    comparer, detector = Comparer(model=arguments.features), Detector()
    albums = [sorted(folder.iterdir()) for folder in sorted(arguments.people.iterdir()) if folder.is_dir()]
    files = [
        file
        for album in [album for album in albums if len(album) >= VISITS][:PEOPLE]
        for file in album[:VISITS]
    ]
    print(
        "| | own visits offered | own visits ticked | lists with a wrong tick | the same, ticking at `same` |"
    )
    print("|---|---|---|---|---|")
    for title, (condition, side) in CONDITIONS.items():
        found = {file: embed(comparer, detector, file, condition, side) for file in files}
        vectors = {file: vector for file, vector in found.items() if vector is not None}
        own = np.array([[a.parent == b.parent for b in vectors] for a in vectors])
        pairs = np.array([match(comparer, list(vectors.values()), [vector]) for vector in vectors.values()])
        offered, same, sure = pairs.transpose(2, 0, 1)[1:].astype(bool)
        others = own & ~np.eye(len(own), dtype=bool)
        wrong = [f"{(ticks & ~own).any(axis=1).sum()} of {len(own)}" for ticks in (sure, same)]
        print(
            f"| {title}",
            f"{offered[others].mean():.2f}",
            f"{sure[others].mean():.2f}",
            *wrong,
            sep=" | ",
            end=" |\n",
        )


if __name__ == "__main__":
    main()
