"""The proposer's batches: mosaics of scaled pictures, and what each of their cells should say."""

import math
import random
from typing import Any, NamedTuple

import cv2
import numpy as np

from edgeface.common.arrays import Floats
from export.detection.augmentation import (
    FaceSampler,
    blur,
    cover,
    log_uniform,
    random_roll,
    relight,
    visible,
    warp,
)
from export.detection.corpus import HEIGHT, QUALITY, UNKNOWN, Photo, X, Y
from export.detection.proposals import Mistakes

FIRST_CENTRE = 2
CHROMA_STRIDE = 4
# For each stride, the face heights that its cells answer for.
RANGES = {8: (5.5, 52.0), 16: (36.0, 250.0)}
SMALLEST = 6.5
MISTAKE_SHARE = 0.4  # of the tiles, once mistakes are known
FACE_SHARE = 0.68  # of the others
BLANK_SHARE = 0.02  # of all tiles
ASIDE = 0.1  # the weight of a cell that is nearly on a face


class Batch(NamedTuple):
    grey: Floats  # (n, size, size)
    chroma: Floats  # (n, size / 4, size / 4, 2)
    # (n, cells, 7), finest first: quality, weights of the score and the box, shift in x and y, height, roll
    wanted: Floats


def draw_batch(
    places: FaceSampler, count: int, size: int, rng: random.Random, mistakes: Mistakes | None = None
) -> Batch:
    grey = np.empty((count, size, size), np.float32)
    chroma = np.empty((count, size // CHROMA_STRIDE, size // CHROMA_STRIDE, 2), np.float32)
    wanted = {stride: np.zeros((count, size // stride, size // stride, 7), np.float32) for stride in RANGES}
    for cells in wanted.values():
        cells[..., 1] = 1
    for number in range(count):
        for left, top, side in _tiles(0, 0, size, rng):
            window = [
                np.s_[number, top // step : (top + side) // step, left // step : (left + side) // step]
                for step in (1, CHROMA_STRIDE, *RANGES)
            ]
            source = mistakes if mistakes and rng.random() < MISTAKE_SHARE else places
            grey[window[0]], chroma[window[1]], faces = _draw_tile(source, side, rng)
            for (stride, cells), part in zip(wanted.items(), window[2:], strict=True):
                for face in faces:
                    _assign(cells[part], stride, *face)
    return Batch(grey, chroma, np.hstack([cells.reshape(count, -1, 7) for cells in wanted.values()]))


def _tiles(left: int, top: int, side: int, rng: random.Random) -> list[tuple[int, int, int]]:
    if rng.random() >= {128: 0.72, 96: 0.5, 64: 0.15}.get(side, 0):
        return [(left, top, side)]
    half = side // 2
    return [tile for x in (0, half) for y in (0, half) for tile in _tiles(left + x, top + y, half, rng)]


def _draw_tile(
    places: FaceSampler | Mistakes, side: int, rng: random.Random
) -> tuple[Floats, Floats, list[list[float]]]:
    """Also returns the faces on it, as x, y, height, roll and quality."""
    if rng.random() < BLANK_SHARE:
        wall = np.full((side, side), rng.randrange(256), np.uint8)
        return *relight(wall, np.full((side // CHROMA_STRIDE,) * 2 + (2,), 128, np.uint8), rng), []
    for _ in range(4):  # a picture that covers little of the tile wastes it
        photo, scale, height, point, at = _draw_place(places, side, rng)
        if photo.luma.size * scale**2 > 0.4 * side**2:
            break
    roll, sign = random_roll(rng), rng.choice([-1, 1])
    cos, sin, stretch = math.cos(roll), math.sin(roll), math.exp(rng.gauss(0, 0.06))
    forward = scale * np.array([[cos * sign * stretch, -sin], [sin * sign * stretch, cos]])
    back = np.array([[cos * sign / stretch, sin * sign / stretch], [-sin, cos]]) / scale
    matrix = np.column_stack([back, point - back @ at])

    fill = rng.choice([0, 128, rng.randrange(256)])
    luma = warp(photo.luma, matrix * [0.5, 0.5, 1], photo.luma.shape, (2 * side, 2 * side), fill)
    luma = cv2.resize(luma, (side, side))  # each pixel is the mean of four samples, as in the graph
    coarse = matrix * [CHROMA_STRIDE, CHROMA_STRIDE, 1]
    chroma = warp(photo.chroma, coarse, photo.luma.shape, (side // CHROMA_STRIDE,) * 2, 128)
    faces = []
    centres = (photo.faces[:, :2] - point) @ forward.T + at
    shown = np.abs(centres - side / 2).max(axis=1) < side / 2 + 0.4 * scale * photo.faces[:, HEIGHT]
    rows = photo.faces[shown, : QUALITY + 1].tolist()
    for (x, y), (*_, tall, _, tilt, quality) in zip(centres[shown].tolist(), rows, strict=True):
        faces.append([x, y, scale * tall, roll + sign * tilt, quality])
        if quality > 0.9 and scale * tall > 12 and rng.random() < 0.12:
            cover(luma, chroma, x, y, scale * tall, roll + sign * tilt, rng)
    if not faces and rng.random() < 0.15:
        cover(luma, chroma, side / 2, side / 2, height, roll, rng)
    if rng.random() < 0.15:
        luma = blur(luma, log_uniform(rng, 0.5, 0.4 + height / 25), rng)
    grey, colour = relight(luma, chroma, rng)
    return grey, colour, [face if visible(grey, *face[:3]) else [*face[:4], UNKNOWN] for face in faces]


def _draw_place(
    places: FaceSampler | Mistakes, side: int, rng: random.Random
) -> tuple[Photo, float, float, Any, Any]:
    """A photograph, its scale, a face's height there, and a point of it with its place on the tile."""
    height = log_uniform(rng, SMALLEST if side <= 64 else side / (8 if side <= 128 else 2.5), 1.05 * side)
    if isinstance(places, FaceSampler) and rng.random() >= FACE_SHARE:
        photo = places.photo(rng)
        point = [length * rng.uniform(0.15, 0.85) for length in photo.luma.shape[::-1]]
        return photo, min(log_uniform(rng, 0.12, 0.8) / photo.scale, 1.1), height, point, [side / 2] * 2
    photo, face = places.face(rng)
    scale = min(height / float(face[HEIGHT]), 1.6 if side <= 128 else 3.5)
    height = scale * float(face[HEIGHT])
    slack = max(0.12 * side, 0.5 * side - 0.3 * height - 2)
    return photo, scale, height, face[[X, Y]].tolist(), [side / 2 + rng.uniform(-slack, slack) for _ in "xy"]


def _assign(
    cells: Floats, stride: int, x: float, y: float, height: float, roll: float, quality: float
) -> None:
    """Cells near the face's centre should find it. Those around them are hardly blamed if they do."""
    low, high = RANGES[stride]
    if not 0.6 * low < height < 1.4 * high:
        return
    reach, side = min(max(0.62 * stride, 0.18 * height), 1.4 * stride), stride * len(cells)
    sure = quality >= 0 and low <= height <= high and 0 <= x <= side and 0 <= y <= side

    last = len(cells) - 1
    across, down = (min(max((centre - FIRST_CENTRE) / stride, 0), last) for centre in (x, y))
    inner, outer = reach / stride, 1.7 * reach / stride
    for row in range(max(0, math.ceil(down - outer)), min(last, int(down + outer)) + 1):
        for column in range(max(0, math.ceil(across - outer)), min(last, int(across + outer)) + 1):
            on_face = sure and max(abs(row - down), abs(column - across)) <= inner
            target, *weights = (quality, 1, quality) if on_face else (0, ASIDE * sure, 0.2 * max(quality, 0))
            if cells[row, column, 0] <= target:
                shift = x - FIRST_CENTRE - stride * column, y - FIRST_CENTRE - stride * row
                cells[row, column] = (target, *weights, *shift, height, roll)
