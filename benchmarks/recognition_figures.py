"""Measure recognition end to end, with the shipped detector and default settings.

    PYTHONPATH=. python benchmarks/recognition_figures.py SETS DATA [--only PART ...]

SETS has lfw-test and sunglasses-test, with a folder for each person; relatives, with one for each family;
and fairface-test and fgnet, each with a faces.csv. DATA has train/london; pointing04, with series1, series2
and a faces.csv; and orl, with 1.png to 10.png in each person's folder.
Simulated conditions need the tune extra.
"""

import argparse
import csv
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image
from recognition_trials import Shot, Trial, at_defaults, detector, enrolled, run, seen, share

from edgeface.gallery import Gallery
from edgeface.images import load_picture
from edgeface.recognition.enrolment import enroll, load_features
from edgeface.recognition.methods import Method
from edgeface.tracking.naming import POOLED
from export.recognition.splits import SETS, split

DEFAULT = Method()
METHODS = {
    "learned": DEFAULT,
    "combined": Method("combined"),
    "components": Method("components"),
    "clustered": Method("clustered"),
    "global": Method("global"),
    "global, polynomial": Method("global", "polynomial"),
    "global, pairwise": Method("global", pairwise=True),
}
ENROLLED, TESTED, STRANGERS = 5, 8, 150
FROM_EACH_GROUP = 100


@dataclass(frozen=True)
class Sets:
    folder: Path
    data: Path


def albums(folder: Path) -> dict[str, list[Path]]:
    return {person.name: sorted(person.iterdir()) for person in sorted(folder.iterdir()) if person.is_dir()}


def households(sets: Sets, size: int = 5, side: int = 0) -> Iterator[Trial]:
    """Those with eight pictures or more form households. Strangers give one picture each."""
    rng, people = random.Random(0), albums(sets.folder / "lfw-test")
    for files in people.values():
        rng.shuffle(files)
    members = [name for name, files in people.items() if len(files) >= 8]
    rng.shuffle(members)
    for start in range(0, len(members) - size + 1, size):
        home = members[start : start + size]
        shots = [Shot(file, name, side) for name in home for file in people[name][ENROLLED:][:TESTED]]
        others = rng.sample([name for name in people if name not in home], STRANGERS)
        shots += [Shot(rng.choice(people[name]), name, side) for name in others]
        yield {name: people[name][:ENROLLED] for name in home}, shots


def crowd(sets: Sets) -> Trial:
    """The 200 people with the most pictures; most of them have only one to three."""
    people = sorted(albums(sets.folder / "lfw-test").items(), key=lambda item: -len(item[1]))
    shots = [Shot(file, name) for name, files in people[:200] for file in files[ENROLLED:][:TESTED]]
    shots += [Shot(files[0], name) for name, files in people[200:]]
    return {name: files[:ENROLLED] for name, files in people[:200]}, shots


def sunglasses(sets: Sets) -> Iterator[Trial]:
    """Each half of the people in turn. Neutral and happy faces are enrolled, with sunglasses and without."""
    people = albums(sets.folder / "sunglasses-test")
    for home in (list(people)[::2], list(people)[1::2]):
        files = {
            name: [f for f in people[name] if f.stem.split("_")[2] in ("neutral", "happy")] for name in home
        }
        yield (
            files,
            [Shot(f, name) for name, own in people.items() for f in own if f not in files.get(name, ())],
        )


def held_out(name: str, shots: Sequence[Shot]) -> list[Shot]:
    return [shots[index] for index in split([shot.person for shot in shots], SETS[name])[1]]


def london(sets: Sets, size: int) -> Iterator[Trial]:
    """One camera and day. People are enrolled neutral and met smiling, both frontal and half turned."""
    files = [file for file in sorted(sets.data.glob("train/london/*.jpg")) if "profile" not in file.name]
    shots = held_out("london", [Shot(file, f"london{file.name[:3]}") for file in files])
    neutral, smiling = ([shot for shot in shots if mood in shot.file.name] for mood in ("neutral", "smiling"))
    return groups(neutral, smiling, size, size)


def relatives(sets: Sets) -> Iterator[Trial]:
    """The two members of a family with most pictures are enrolled, and the others are the strangers."""
    files = sorted(sets.folder.glob("relatives/*/*/*.jpg"))
    families: dict[str, dict[str, list[Shot]]] = {}
    for shot in held_out("relatives", [Shot(f, "/".join(f.parts[-3:-1]), 112, True) for f in files]):
        families.setdefault(shot.person.split("/")[0], {}).setdefault(shot.person, []).append(shot)
    for family in families.values():
        members = sorted(family.values(), key=len, reverse=True)
        if len(members) > 2 and len(members[1]) > ENROLLED:
            tested = [shot for own in members[:2] for shot in own[ENROLLED:][:TESTED]]
            tested += [shot for own in members[2:] for shot in own[:TESTED]]
            yield {own[0].person: [shot.file for shot in own[:ENROLLED]] for own in members[:2]}, tested


def pointing(sets: Sets, series: int, pan: int = 45) -> list[Shot]:
    return [
        Shot(file, row["person"])
        for file, row in _rows(sets.data / "pointing04")
        if row["file"].startswith(f"series{series}/") and row["person"]
        if abs(float(row["yaw"])) <= pan and abs(float(row["pitch"])) <= 15
    ]


def orl(sets: Sets, numbers: range) -> list[Shot]:
    return [
        Shot(person / f"{n}.png", person.name) for person in sorted(sets.data.glob("orl/s*")) for n in numbers
    ]


def groups(taught: Sequence[Shot], tested: Sequence[Shot], size: int, step: int) -> Iterator[Trial]:
    """Enrol `size` people from every `step`th on, going round; everybody else is a stranger."""
    people = sorted({shot.person for shot in taught})
    for start in range(0, len(people), step):
        home = (2 * people)[start : start + size]
        yield {name: [shot.file for shot in taught if shot.person == name] for name in home}, tested


def default_method(sets: Sets) -> None:
    turned, portraits = (
        (pointing(sets, 1), pointing(sets, 2)),
        (orl(sets, range(1, 6)), orl(sets, range(6, 11))),
    )
    trials = {
        "LFW, 5 people": households(sets),
        "LFW at 112 px": households(sets, side=112),
        "LFW, 1 person": households(sets, size=1),
        "LFW, 200 people": [crowd(sets)],
        "London, 5 people": london(sets, 5),
        "London, 1 person": london(sets, 1),
        "relatives, 2 people": relatives(sets),
        "sunglasses, 5 people": sunglasses(sets),
        "Pointing'04, 10 people": groups(*turned, 10, 5),
        "Pointing'04 near-frontal, 10 people": groups(pointing(sets, 1, 15), turned[1], 10, 5),
        "Pointing'04, 1 person": groups(*turned, 1, 1),
        "ORL, 20 people": groups(*portraits, 20, 20),
        "ORL, 1 person": groups(*portraits, 1, 2),
    }
    print("| test | named rightly | named wrongly | strangers named |")
    for title, each in trials.items():
        print(f"| {title} | {at_defaults(run(each, DEFAULT))} |", flush=True)


def conditions(sets: Sets) -> None:
    """LFW's households are enrolled from plain pictures. Residents and strangers come in the condition."""
    from recognition_conditions import CONDITIONS  # late, as torch would count in enrolling's memory

    print("| condition | named rightly | named wrongly | strangers named |")
    for condition in CONDITIONS:
        trials = (
            (files, [replace(shot, side=160, condition=condition) for shot in shots[:-100]])
            for files, shots in households(sets)
        )
        print(f"| {condition} | {at_defaults(run(trials, DEFAULT))} |", flush=True)


def fairness(sets: Sets) -> None:
    """Households of one group, with the rest of the group as strangers.

    FairFace has one picture a person, so they are met in a mirrored, relit and softened copy of it. That is
    far easier than another photograph, and serves only to compare the groups.
    """
    members: dict[str, dict[Path, Shot]] = {}
    for file, row in _rows(sets.folder / "fairface-test"):
        for group in (row["race"], *["under 10"] * (row["age"] in ("0-2", "3-9"))):
            members.setdefault(group, {})[file] = Shot(file, file.name, 96, True, "another light")
    print("| group | named rightly | named wrongly | strangers named |")
    for group, own in sorted(members.items()):
        shots = list(own.values())[:FROM_EACH_GROUP]
        print(f"| {group} | {at_defaults(run(groups(shots, shots, 5, 5), DEFAULT))} |", flush=True)

    # FG-NET's files are named like 001A05.JPG, with the age after the A.
    people = {file: Shot(file, row["person"]) for file, row in _rows(sets.folder / "fgnet") if row["person"]}
    shots = [shot for shot in held_out("fgnet", list(people.values())) if int(shot.file.stem[4:6]) < 13]
    outcomes = run(groups(shots[::2], shots[1::2], 5, 5), DEFAULT)
    print(f"| FG-NET under 13, {len(shots[1::2])} pictures from other years | {at_defaults(outcomes)} |")


def _rows(folder: Path) -> list[tuple[Path, dict[str, str]]]:
    with (folder / "faces.csv").open(newline="") as file:
        return [(folder / row["file"], row) for row in csv.DictReader(file)]


def methods(sets: Sets) -> None:
    turned, portraits = (
        (pointing(sets, 1), pointing(sets, 2)),
        (orl(sets, range(1, 6)), orl(sets, range(6, 11))),
    )
    print("| method | best is right: Pointing'04 | ORL | right, wrong, strangers: Pointing'04 ||| LFW |||")
    for title, method in METHODS.items():
        closed = (
            run(groups(*shots, count, count), method) for shots, count in ((turned, 15), (portraits, 40))
        )
        cells = [share(outcome.right for outcome in outcomes) for outcomes in closed]
        cells += [at_defaults(run(each, method)) for each in (groups(*turned, 10, 5), households(sets))]
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


def visits(sets: Sets) -> None:
    """A visit is the same person's POOLED pictures of one sitting, as they turn their head."""
    trials = {
        "Pointing'04 near-frontal, 10 people": groups(pointing(sets, 1, 15), pointing(sets, 2), 10, 5),
        "ORL from 1 picture, 20 people": groups(orl(sets, range(1, 2)), orl(sets, range(5, 11)), 20, 20),
    }
    print("| visits | pictures: right | wrong | strangers | visits: right | wrong | strangers |")
    for title, each in trials.items():
        rng, singles, pooled = random.Random(0), [], []
        for files, shots in each:
            with tempfile.TemporaryDirectory() as folder:
                enroll(enrolled(files, DEFAULT), DEFAULT, load_features(DEFAULT)).save(
                    Path(folder, "people.onnx")
                )
                gallery = Gallery(Path(folder, "people.onnx"))
            singles += run([(files, shots)], DEFAULT)
            for person, outcome in {o.shot.person: o for o in singles[-len(shots) :]}.items():
                sitting = [gallery.views(*seen(shot)) for shot in shots if shot.person == person]
                rng.shuffle(sitting)
                for start in range(0, len(sitting) - POOLED + 1, POOLED):
                    name, _ = gallery.decide([view for views in sitting[start:][:POOLED] for view in views])
                    pooled.append(replace(outcome, right=name == person, named=name is not None))
        print(f"| {title} | {at_defaults(singles)} | {at_defaults(pooled)} |", flush=True)


def costs(sets: Sets) -> None:
    """Enrol ten people from 100 photographs enlarged to 12 megapixels, then name faces in 640x480 frames."""
    files, shots = next(groups(pointing(sets, 1), pointing(sets, 2), 10, 15))
    with tempfile.TemporaryDirectory() as folder:
        for name, own in files.items():
            (target := Path(folder, "people", name)).mkdir(parents=True)
            for file in own[::2][:10]:
                load_picture(file).resize((4000, 3000), Image.Resampling.NEAREST).save(
                    target / f"{file.stem}.jpg"
                )
        for title in ("enrolling 100 photographs", "again, from the cache"):
            command = [sys.executable, "-m", "edgeface", "enroll", "people", "-o", "people.onnx", "--cache"]
            process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
            usage = os.wait4(process.pid, 0)[2]
            print(f"{title}: {usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MB")
        gallery = Gallery(Path(folder, "people.onnx"))

    detecting, naming = [], []
    for shot in shots[::3]:
        frame = np.asarray(shot.picture().convert("L").resize((640, 480)))
        start = time.process_time()
        faces = detector().detect(frame)[:1]
        middle = time.process_time()
        if gallery.identify(frame, faces):
            naming.append(time.process_time() - middle)
            detecting.append(middle - start)
    detect, identify = 1000 * np.median(detecting), 1000 * np.median(naming)
    print(f"640x480: detecting {detect:.2f} ms, naming a face {identify:.2f} ms ({identify / detect:.2f}x)")


def main() -> None:
    # A child's peak memory starts from its parent's, so costs come first.
    parts = {part.__name__: part for part in (costs, default_method, conditions, fairness, visits, methods)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("sets", "data"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.only:
        parts[name](Sets(arguments.sets, arguments.data))
        print(flush=True)


if __name__ == "__main__":
    main()
