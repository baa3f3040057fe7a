"""Run the tuned proposer over the corpus, and note what each of its boxes is on."""

import math
import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from edgeface.common.arrays import Floats
from edgeface.detection.boxes import suppress
from edgeface.detection.fitting.mining import sort_proposals
from edgeface.detection.fitting.subgraphs import compile_proposals
from edgeface.detection.sampling import NEUTRAL
from edgeface.detection.scan import Scan
from edgeface.graphs.compiled import Compiled
from export.detection.augmentation import GREY_SHARE, log_uniform, random_roll, warp
from export.detection.corpus import CHROMA_STEP, HEIGHT, QUALITY, Photo, Source, X, Y
from export.detection.replay import FORK, WORKERS

# The columns of a table of proposals, placed in their photographs. The face is -1 where there is none.
PHOTO, FACE, PLACE, SCORE = 0, 1, slice(2, 6), 6
MIN_SIZES, LEAST_SIZE = (16.0, 56.0), 12.0  # in a file's pixels, and in the corpus's
GROUP = 3  # faces
MOST_PROPOSALS = 40  # from one run


def shares(photos: Sequence[Photo], proposals: Floats) -> Floats:
    """A weight for each proposal, so that the many tiny faces of a crowd count as a few."""
    crowds = np.array([(photo.faces[:, QUALITY] > 0).sum() for photo in photos])[
        proposals[:, PHOTO].astype(int)
    ]
    return np.asarray(np.where(proposals[:, FACE] >= 0, GROUP / crowds.clip(GROUP), 1), np.float32)


class Mistakes:
    """Draws the places of a table of proposals, each as often as its score was wrong."""

    def __init__(self, photos: Sequence[Photo], proposals: Floats) -> None:
        self.photos, self.proposals = photos, proposals
        qualities = [
            photos[int(photo)].faces[int(face), QUALITY] if face >= 0 else 0
            for photo, face in proposals[:, [PHOTO, FACE]]
        ]
        errors = qualities - 1 / (1 + np.exp(-proposals[:, SCORE]))
        # A proposal on a face has half succeeded already, and the faces that got none resemble it.
        wrongness = np.where(proposals[:, FACE] >= 0, 2 * errors.clip(0), errors) ** 2
        self._weights = np.cumsum(shares(photos, proposals) * wrongness).tolist()

    def face(self, rng: random.Random) -> tuple[Photo, Floats]:
        """As `FaceSampler.face`, but it may be none, and has a centre and a height only."""
        row = self.proposals[rng.choices(range(len(self._weights)), cum_weights=self._weights)[0]]
        face = np.zeros(HEIGHT + 1, np.float32)
        face[[X, Y, HEIGHT]] = row[PLACE][:3]
        return self.photos[int(row[PHOTO])], face


def mine_proposals(photos: Sequence[Photo], sources: Mapping[str, Source], scan: Scan, runs: int) -> Floats:
    """Each source gets its share of the runs, each on a rolled and scaled photograph."""
    graph, counts = compile_proposals(scan), Counter(photo.source for photo in photos)

    def mine(worker: int) -> Floats:
        rng, tables = random.Random(f"{runs} {worker}"), [np.zeros((0, SCORE + 1))]
        for number in range(worker, len(photos), WORKERS):
            photo = photos[number]
            source = sources[photo.source]
            due = runs * (source.faces + 2 * source.others) / 3 / counts[photo.source]
            for _ in range(int(due + rng.random())):
                table = _propose(photo, graph, scan.search.shapes.overlap, rng)
                tables.append(np.column_stack([np.full(len(table), number), table]))
        return np.vstack(tables).astype(np.float32)

    with FORK.Pool(WORKERS, _job.append, [mine]) as pool:  # forked, so the corpus is not pickled
        return np.vstack(pool.map(_do_job, range(WORKERS), 1))


_job: list[Callable[[int], Floats]] = []


def _do_job(worker: int) -> Floats:
    return _job[0](worker)


def _propose(photo: Photo, graph: Compiled, overlap: float, rng: random.Random) -> Floats:
    (height, width), roll = photo.luma.shape, random_roll(rng)
    cos, sin = math.cos(roll), math.sin(roll)
    back, middle = np.array([[cos, sin], [-sin, cos]]), np.array([width, height]) / 2
    matrix = np.column_stack([back, middle - back @ middle])
    grey = warp(photo.luma, matrix, (height, width), (width, height), 0, smooth=True)
    coarse = matrix * [CHROMA_STEP, CHROMA_STEP, 1]
    chroma = warp(photo.chroma, coarse, (height, width), photo.chroma.shape[1::-1], NEUTRAL)
    if rng.random() < GREY_SHARE:
        chroma[:] = NEUTRAL
    min_size = np.array(max(photo.scale * log_uniform(rng, *MIN_SIZES), LEAST_SIZE), np.float32)
    found = graph(grey, chroma.transpose(2, 0, 1).copy(), min_size)
    rows = suppress(found["box"], found["score"], overlap)[:MOST_PROPOSALS]
    boxes, rotations = found["box"][rows], found["rotation"][rows]
    boxes[:, :2] = boxes[:, :2] @ back.T + matrix[:, 2]
    faces, false = sort_proposals(boxes, photo.faces[:, :4], photo.faces[:, QUALITY] < 0)
    rolls = np.arctan2(rotations[:, 1], rotations[:, 0]) - roll
    table: Floats = np.column_stack([faces, boxes[:, [0, 1, 3]], rolls, found["score"][rows]])
    return table[(faces >= 0) | false]
