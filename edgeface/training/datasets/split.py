"""Hold a tenth of a data set out of training, in groups that share neither a person nor content."""

import math
import os
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tqdm import tqdm

from edgeface.errors import ImageError
from edgeface.images import load_grey
from edgeface.images.decoding import opened
from edgeface.images.labelled import Picture, Side
from edgeface.training.datasets.similarity import SIDE, Link, Rows, Thumbnails, UnionFind, find_links

SHARE, LEAST_SHARE, MOST_SHARE = 0.1, 0.05, 0.25  # of the faces, and of the pictures
LARGEST_GROUP = 0.75  # of the faces; a larger one is cut
COMPARED_FACES = 2  # the largest of each picture
SMALLEST_FACE = 16  # pixels; smaller ones all look alike
PORTRAIT = 0.1  # of a picture's area in faces, from which it is no scene
CONTEXT = 2.0  # a face's thumbnail, in widths and heights of its box

# A link's strength is its similarity plus one of these.
_SCENERY, _SUBJECT, _PERSON = 0, 1, 2
_COPY = _SUBJECT + 0.995


class _Views(NamedTuple):
    thumbnails: Thumbnails  # the whole picture, then its largest faces, whose boxes undo a crop or a stretch
    is_scene: bool


def with_split(pictures: Sequence[Picture]) -> list[Picture]:
    """The same pictures with `group` and `held_out`. Give it a whole data set: each picture is read once."""
    if not pictures:
        return []
    faces = np.array([(~picture.ignore).sum() for picture in pictures], float)
    shares = np.column_stack([faces if faces.any() else np.ones(len(faces)), np.ones(len(faces))])
    shares /= shares.sum(axis=0)
    links = sorted([*_person_links(pictures), *_content_links(pictures)], reverse=True)
    # A fixed camera's pictures all share their scenery, and within one long shot each face is like the next.
    for unbreakable in (_SCENERY, _SUBJECT, _COPY):
        roots = _group(links, shares[:, 0], unbreakable)
        if np.bincount(roots, shares[:, 0]).max() <= LARGEST_GROUP:
            break
    names = {root: _person(pictures[root]) or pictures[root].name for root in roots.tolist()}
    held_out = _choose(names, np.column_stack([np.bincount(roots, column) for column in shares.T]))
    return [
        replace(picture, side=Side(names[root], root in held_out))
        for picture, root in zip(pictures, roots.tolist(), strict=True)
    ]


def _group(links: Sequence[Link], shares: NDArray[np.float64], unbreakable: float) -> Rows:
    """Strongest first. Links weaker than `unbreakable` only make groups small enough to hold out."""
    groups, sizes = UnionFind(len(shares)), shares.tolist()
    for strength, *pair in links:
        first, second = map(groups.root, map(int, pair))
        size = sizes[first] + sizes[second]
        is_small = min(sizes[first], sizes[second]) < LEAST_SHARE
        if first != second and (strength >= unbreakable or size <= (MOST_SHARE if is_small else SHARE)):
            sizes[groups.join(first, second)] = size
    return groups.roots()


def _choose(names: dict[int, str], shares: NDArray[np.float64]) -> set[int]:
    """By a hash of the group's name, so that more data leaves most choices as they were."""
    hashes = {root: zlib.crc32(name.encode(errors="surrogateescape")) % 1000 for root, name in names.items()}
    chosen, taken = set(), np.zeros(2)
    for root in sorted(hashes, key=hashes.__getitem__):
        wanted = hashes[root] < 1000 * SHARE or ((taken < LEAST_SHARE) & (shares[root] > 0)).any()
        if wanted and (taken + shares[root] <= MOST_SHARE).all():
            chosen.add(root)
            taken += shares[root]
    others = [root for root in hashes if root not in chosen and 0 < shares[root, 0] <= 0.5 + 1e-9]
    if taken[0] < LEAST_SHARE and others:  # a few large groups
        chosen.add(min(others, key=lambda root: float(shares[root].sum())))
    return chosen


def _person(picture: Picture) -> str:
    return next(filter(None, picture.persons), "")


def _person_links(pictures: Sequence[Picture]) -> list[Link]:
    """A picture's first person binds firmly. The others would chain a family album into one group."""
    seen: dict[str, list[tuple[bool, int]]] = {}
    for index, picture in enumerate(pictures):
        for person in filter(None, picture.persons):
            seen.setdefault(person, []).append((person != _person(picture), index))
    return [
        Link(_SCENERY + 1 - 1e-6 if beside else _PERSON, first, second)
        for places in seen.values()
        for (_, first), (beside, second) in pairwise(sorted(places))
    ]


def _content_links(pictures: Sequence[Picture]) -> list[Link]:
    pool = ThreadPoolExecutor(min(4, os.cpu_count() or 1))
    try:
        read = pool.map(_views, pictures)
        views = list(tqdm(read, "grouping", len(pictures), unit="picture", leave=False, disable=None))
    finally:
        pool.shutdown(cancel_futures=True)
    links = []
    for of_faces, part in ((False, slice(1)), (True, slice(1, None))):
        owners = [index for index, view in enumerate(views) for _ in view.thumbnails[part]]
        thumbnails = np.concatenate([view.thumbnails[part] for view in views])
        is_scene = np.array([views[index].is_scene and not of_faces for index in owners], bool)
        for similarity, *pair in find_links(thumbnails, is_scene):
            first, second = (owners[int(row)] for row in pair)
            both = pictures[first], pictures[second]
            if len({_person(picture) for picture in both} - {""}) < 2:  # else one studio, not one sitting
                is_subject = of_faces or all(picture.ignore.all() for picture in both)
                links.append(Link(similarity + (_SUBJECT if is_subject else _SCENERY), first, second))
    return links


def _views(picture: Picture) -> _Views:
    boxes = picture.boxes[~picture.ignore & (picture.boxes[:, 3] >= SMALLEST_FACE)].astype(float)
    boxes = boxes[np.argsort(-boxes[:, 3], kind="stable")[:COMPARED_FACES]]
    try:
        with opened(picture.path) as image:
            longest = max(image.size)
            reduction = max(1, min(image.size + tuple(CONTEXT * boxes[:, 3])) // (2 * SIDE))
            image.draft("L", (math.ceil(image.width / reduction), math.ceil(image.height / reduction)))
            grey = Image.fromarray(load_grey(image))
    except ImageError:  # whoever uses the picture says so
        return _Views(np.empty((0, SIDE, SIDE), np.uint8), False)
    boxes *= max(grey.size) / longest
    regions = np.hstack([boxes[:, :2] + (1 - CONTEXT) / 2 * boxes[:, 2:], CONTEXT * boxes[:, 2:]])
    thumbnails = np.array([_thumbnail(grey, region) for region in (np.array([0, 0, *grey.size]), *regions)])
    return _Views(thumbnails, boxes[:, 2:].prod(axis=1).sum() < PORTRAIT * grey.width * grey.height)


def _thumbnail(grey: Image.Image, region: NDArray[np.float64]) -> Thumbnails:
    """What lies beyond the picture repeats its border, which makes no edge."""
    corner, step = region[:2], region[2:] / SIDE
    low = np.clip(np.ceil(-corner / step), 0, SIDE).astype(int)
    high = np.clip(np.floor((grey.size - corner) / step + 1e-6), 0, SIDE).astype(int)
    if (high <= low).any():
        return np.zeros((SIDE, SIDE), np.uint8)
    box = np.clip(corner + np.array([low, high]) * step, 0, grey.size).ravel().tolist()
    inside = grey.resize(tuple((high - low).tolist()), Image.Resampling.BILINEAR, tuple(box), 2.0)
    across, down = np.arange(SIDE) - low[:, None]
    return np.asarray(np.asarray(inside).take(down, 0, mode="clip").take(across, 1, mode="clip"))
