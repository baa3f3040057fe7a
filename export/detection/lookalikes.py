"""Drawn things that are round or have eyes, and are no face: wheels, skulls, sockets."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

SIZE = 256
Colour = tuple[int, ...]


def write_lookalikes(folder: Path, count: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        cv2.imwrite(str(folder / f"{number:05}.jpg"), draw_lookalike(rng))


def draw_lookalike(rng: np.random.Generator) -> Any:
    """A colour picture with one thing at its centre."""
    dark, light = _colour(rng, 0, 70), _colour(rng, 130, 255)
    picture = np.full((SIZE, SIZE, 3), dark if rng.random() < 0.6 else _colour(rng, 40, 220), np.uint8)
    radius = SIZE * rng.uniform(0.16, 0.3)

    def blob(x: float, y: float, width: float, height: float, colour: Colour, angle: float = 0) -> None:
        centre = round(SIZE / 2 + x * radius), round(SIZE / 2 + y * radius)
        axes = round(width * radius), round(height * radius)
        cv2.ellipse(picture, centre, axes, angle, 0, 360, colour, -1, cv2.LINE_AA)

    (_wheel, _skull, _skull, _socket)[rng.integers(4)](blob, dark, light, rng)
    # Folds and uneven light, then a slanted view.
    for cells, depth in (3, 0.3), (12, 0.1), (64, 0.06):
        field = rng.normal(1, depth * rng.random(), (cells, cells)).astype(np.float32)
        shade = cv2.resize(field, (SIZE, SIZE), interpolation=cv2.INTER_CUBIC)
        picture = np.clip(picture * shade[..., None], 0, 255).astype(np.uint8)
    matrix = np.diag([rng.uniform(0.65, 1.05), 1]) + rng.normal(0, 0.06, (2, 2))
    slant = np.c_[matrix, SIZE / 2 * (1 - matrix.sum(axis=1))]
    slanted = cv2.warpAffine(picture, slant, (SIZE, SIZE), borderMode=cv2.BORDER_REPLICATE)
    return cv2.GaussianBlur(slanted, (0, 0), rng.uniform(0.4, 2.5))


def _colour(rng: np.random.Generator, low: int, high: int) -> Colour:
    tint = rng.normal(0, rng.choice([3, 10, 30]), 3)
    return tuple(np.clip(rng.uniform(low, high) + tint, 0, 255).astype(int).tolist())


def _wheel(blob: Callable[..., None], dark: Colour, light: Colour, rng: np.random.Generator) -> None:
    blob(0, 0, 1.4, 1.4, dark)
    blob(0, 0, 1, 1, light)
    for _ in range(rng.integers(1, 3)):
        holes, reach, phase = rng.integers(3, 10), rng.uniform(0.3, 0.8), rng.uniform(0, 7)
        length, width = rng.uniform(0.06, 0.25), rng.uniform(0.3, 0.8) * reach * 3 / holes
        for angle in phase + np.arange(holes) * 2 * math.pi / holes:
            blob(reach * math.cos(angle), reach * math.sin(angle), length, width, dark, math.degrees(angle))
    hub = rng.uniform(0.05, 0.22)
    blob(0, 0, hub, hub, _colour(rng, 0, 200))


def _skull(blob: Callable[..., None], dark: Colour, light: Colour, rng: np.random.Generator) -> None:
    width, jaw = rng.uniform(0.7, 0.9), rng.uniform(0.38, 0.58)
    if rng.random() < 0.3:  # drawn in outline
        blob(0, -0.25, width + 0.06, 0.84, dark)
        blob(0, 0.55, jaw + 0.06, 0.56, dark)
    blob(0, -0.25, width, 0.78, light)
    blob(0, 0.55, jaw, rng.uniform(0.35, 0.55), light)
    apart, level, tilt = rng.uniform(0.3, 0.42), rng.uniform(-0.2, 0.05), rng.uniform(-35, 35)
    socket = rng.uniform(0.2, 0.3), rng.uniform(0.16, 0.28)
    cheeks, teeth = rng.random() < 0.5, rng.integers(4, 10)
    for side in -1, 1:
        blob(side * apart, level, *socket, dark, side * tilt)
        blob(side * 0.05, level + 0.37, 0.06, 0.14, dark, -side * 20)
        if cheeks:
            blob(side * (jaw + 0.05), 0.5, 0.12, 0.18, dark)
    blob(0, 0.7, 0.8 * jaw, rng.uniform(0.01, 0.1), dark)
    for x in np.linspace(-0.7, 0.7, teeth) * jaw:
        blob(x, 0.7, 0.015, 0.16, dark)


def _socket(blob: Callable[..., None], dark: Colour, light: Colour, rng: np.random.Generator) -> None:
    blob(0, 0, rng.uniform(0.7, 1.1), 1, light)
    apart, level, hole = rng.uniform(0.25, 0.5), rng.uniform(-0.4, 0), rng.uniform(0.06, 0.2, 2)
    for side in -1, 1:
        blob(side * apart, level, *hole, dark)
    blob(0, rng.uniform(0.3, 0.6), rng.uniform(0.06, 0.4), rng.uniform(0.04, 0.18), dark)
