"""Which thumbnails show the same thing, though rotated, mirrored, cropped, stretched or relit.

Comparing all pairs would not scale. Each thumbnail gets short descriptors; those near each other are
candidates; a candidate is aligned, and its fine detail is correlated.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeface.common.arrays import Floats

Rows = NDArray[np.intp]
Thumbnails = NDArray[np.uint8]  # (n, SIDE, SIDE)

SIDE = 32
MIN_SIMILARITY = 0.85  # the correlation of fine detail from which two thumbnails show the same thing

_COARSE, _FINE = (1.3, 5.0), (0.6, 1.8)  # bands of detail, between two blurs in pixels
_RADII, _ANGLES, _HARMONICS = np.arange(2, 14, 2), 32, 7
_WORTH_ALIGNING = 0.65  # the correlation of coarse detail, once rotated
_SAME_VIEW = 0.55  # of fine detail with no alignment, which shows one camera while people move
_ROUNDS = 6
_LEAF = 2048  # so many descriptors are compared each with each
_STEPS = 6
_BATCH = 256
# The lowest frequencies of an 8x4 picture.
_DCT_BASIS = np.kron(*(np.cos(np.pi * np.outer(np.arange(n) + 0.5, range(n // 2)) / n) for n in (8, 4))) / 3


class Link(NamedTuple):
    similarity: float  # from MIN_SIMILARITY to 1
    first: int
    second: int


class UnionFind:
    """Disjoint sets of the numbers below `count`."""

    def __init__(self, count: int) -> None:
        self._parents = list(range(count))

    def root(self, member: int) -> int:
        while (parent := self._parents[member]) != member:
            self._parents[member] = member = self._parents[parent]
        return member

    def join(self, first: int, second: int) -> int:
        """Returns the joined set's root, which is its least member."""
        low, high = sorted((self.root(first), self.root(second)))
        self._parents[high] = low
        return low

    def roots(self) -> Rows:
        return np.array([self.root(member) for member in range(len(self._parents))], np.intp)


def find_links(thumbnails: Thumbnails, is_scene: NDArray[np.bool_]) -> list[Link]:
    """Enough links to connect what is alike: in each round, each tries its nearest that is not yet joined.

    Scenes are told apart more easily than faces, so two of them need agree only in part.
    """
    if len(thumbnails) < 2:
        return []
    rng, groups, links = np.random.default_rng(0), UnionFind(len(thumbnails)), []
    parts = [_describe(_band_pass(thumbnails[rows], *_COARSE)) for rows in _batches(len(thumbnails))]
    rings, *descriptors = (np.concatenate(part) for part in zip(*parts, strict=True))
    descriptors = [_normalise(descriptor - descriptor.mean(axis=0)) for descriptor in descriptors]
    tried = np.empty((0, 2), np.intp)
    for number in range(_ROUNDS):
        pairs = _candidates(descriptors[number % len(descriptors)], groups.roots(), tried, rng)
        tried = np.vstack([tried, pairs])
        for rows in _batches(len(pairs)):
            fit, rotations = _best_rotations(*rings[pairs[rows].T])
            both, similarity = thumbnails[pairs[rows].T], np.zeros_like(fit)
            worth, scenes = fit >= _WORTH_ALIGNING, is_scene[pairs[rows]].all(axis=1)
            similarity[worth] = _aligned_similarity(both[0, worth], both[1, worth], rotations[worth])
            similarity[scenes] = np.maximum(similarity[scenes], _view_similarity(*both[:, scenes]))
            for value, pair in zip(similarity.tolist(), pairs[rows].tolist(), strict=True):
                if value >= MIN_SIMILARITY:
                    links.append(Link(value, *pair))
                    groups.join(*pair)
    return links


def _batches(count: int) -> Iterator[slice]:
    return (slice(start, start + _BATCH) for start in range(0, count, _BATCH))


def _normalise(rows: Floats) -> Floats:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6))


def _blur(images: Floats, sigma: float) -> Floats:
    places = np.arange(SIDE, dtype=np.float32)
    weights = np.exp(-0.5 * ((places[:, None] - places) / np.float32(sigma)) ** 2)
    weights[weights < 1e-6] = 0  # denormal numbers are slow
    weights /= weights.sum(axis=1, keepdims=True)
    return np.asarray(weights @ images @ weights.T)


def _band_pass(thumbnails: Thumbnails, inner: float, outer: float) -> Floats:
    """Contrast is evened out, lest one strong edge, such as of a black border, decide."""
    grey = thumbnails.astype(np.float32)
    detail = _blur(grey, inner) - _blur(grey, outer)
    power = _blur(detail**2, 1.5 * outer)
    return np.asarray(detail / np.sqrt(power + 0.05 * power.mean(axis=(1, 2), keepdims=True) + 0.05))


def _sample(images: Floats, points: Floats) -> Floats:
    """Bilinear values (n, k) at points (n or 1, 2, k): x and y from the middle."""
    places = np.clip(points + np.float32((SIDE - 1) / 2), 0, SIDE - 1.001)
    whole = places.astype(np.int32)
    right, down = (places - whole.astype(np.float32)).swapaxes(0, 1)
    corner = whole[:, 0] + SIDE * whole[:, 1] + SIDE**2 * np.arange(len(images))[:, None]
    a, b, c, d = (images.ravel()[offset:].take(corner) for offset in (0, 1, SIDE, SIDE + 1))
    upper = a + right * (b - a)
    return np.asarray(upper + down * (c + right * (d - c) - upper))


def _describe(coarse: Floats) -> tuple[NDArray[np.complex64], Floats, Floats]:
    """The harmonics of rings around the middle, and two descriptors that mirroring leaves alone.

    A rotation only shifts the harmonics' phases, so the first descriptor keeps their sizes and the phases of
    neighbouring rings against each other. The second, a small picture, bears a shift better.
    """
    circles = (_RADII[:, None] * np.exp(2j * np.pi * np.arange(_ANGLES) / _ANGLES)).ravel()
    values = _sample(coarse, np.array([[circles.real, circles.imag]], np.float32))
    spectrum = np.fft.rfft(values.reshape(len(coarse), len(_RADII), _ANGLES))[..., :_HARMONICS]
    rings = (spectrum * np.sqrt(_RADII)[:, None]).astype(np.complex64)
    products = rings[:, 1:, 1:] * rings[:, :-1, 1:].conj()
    invariant = [rings[..., 0].real, np.abs(rings[..., 1:]), products.real / np.sqrt(np.abs(products) + 1e-6)]
    small = coarse.reshape(-1, 8, SIDE // 8, 8, SIDE // 8).mean(axis=(2, 4))
    odd = (small - small[..., ::-1])[..., :4].reshape(-1, 32)
    upright = [(small + small[..., ::-1])[..., :4], np.abs(odd), np.abs(odd @ _DCT_BASIS, dtype=np.float32)]
    first, second = (np.hstack([x.reshape(len(coarse), -1) for x in each]) for each in (invariant, upright))
    return rings, first, second


def _candidates(descriptors: Floats, roots: Rows, tried: Rows, rng: np.random.Generator) -> Rows:
    """New pairs (k, 2) from different groups, each a row and its nearest within a leaf of a random tree."""
    pairs, pending = [], [np.arange(len(descriptors))]
    leaves, places = np.empty((2, len(descriptors)), np.intp)
    finished: list[Rows] = []
    while pending:
        rows = pending.pop()
        if len(rows) > _LEAF:
            ends = descriptors[rng.choice(rows, 2, replace=False)]
            pending += np.array_split(rows[np.argsort(descriptors[rows] @ (ends[0] - ends[1]))], 2)
        else:
            leaves[rows], places[rows] = len(finished), np.arange(len(rows))
            finished.append(rows)
    tried = tried[leaves[tried[:, 0]] == leaves[tried[:, 1]]]
    for leaf, rows in enumerate(finished):
        cosines = descriptors[rows] @ descriptors[rows].T
        cosines[roots[rows, None] == roots[rows]] = -np.inf
        first, second = places[tried[leaves[tried[:, 0]] == leaf].T]
        cosines[first, second] = cosines[second, first] = -np.inf
        pairs.append(np.column_stack([rows, rows[cosines.argmax(axis=1)]])[cosines.max(axis=1) > 0])
    return np.unique(np.sort(np.vstack(pairs), axis=1), axis=0)


def _best_rotations(first: NDArray[np.complex64], second: NDArray[np.complex64]) -> tuple[Floats, Floats]:
    """The rings' correlation (n,) at the best rotation and mirroring, and those as maps (n, 2, 3)."""
    weights = np.where(np.arange(_HARMONICS), 2, 1)
    energy = np.prod([(np.abs(x) ** 2).sum(axis=1) @ weights for x in (first, second)], axis=0)
    spectra = np.stack([(first.conj() * second).sum(axis=1), (first * second).sum(axis=1)], axis=1)
    fits = np.fft.irfft(spectra, _ANGLES, norm="forward").reshape(len(first), -1)
    mirrored, step = np.divmod(fits.argmax(axis=1), _ANGLES)
    cos, sin, sign = np.cos(2 * np.pi * step / _ANGLES), np.sin(2 * np.pi * step / _ANGLES), 1 - 2 * mirrored
    maps = np.array([[cos, -sign * sin, 0 * cos], [sin, sign * cos, 0 * cos]], np.float32).transpose(2, 0, 1)
    return fits.max(axis=1) / np.sqrt(energy + 1e-6), maps


def _view_similarity(first: Thumbnails, second: Thumbnails) -> Floats:
    """On the scale of `_aligned_similarity`."""
    one, other = (_normalise(_band_pass(each, *_FINE).reshape(-1, SIDE**2)) for each in (first, second))
    return np.asarray(1 - (1 - (one * other).sum(axis=1)) * (1 - MIN_SIMILARITY) / (1 - _SAME_VIEW))


def _grid(reach: int, step: int) -> Floats:
    """Points (3, k) as x, y and 1, on the centres of pixels."""
    x, y = np.meshgrid(*2 * [np.arange(0.5 - reach, reach, step)])
    return np.array([x.ravel(), y.ravel(), np.ones(x.size)], np.float32)


def _aligned_similarity(first: Thumbnails, second: Thumbnails, maps: Floats) -> Floats:
    """Refine the affine maps by Lucas and Kanade's inverse compositional steps, and correlate fine detail."""
    points = _grid(12, 2)
    fixed, moving = _band_pass(first, *_COARSE), _band_pass(second, *_COARSE)
    layers = np.array([fixed, *np.gradient(fixed, axis=(1, 2))])
    template, down, right = layers[..., 4:-4:2, 4:-4:2].reshape(3, len(fixed), points.shape[1])
    jacobian = np.concatenate([right[:, None] * points, down[:, None] * points], axis=1)
    solver = np.linalg.inv(jacobian @ jacobian.swapaxes(1, 2) + 0.1 * np.eye(6, dtype=np.float32)) @ jacobian
    for _ in range(_STEPS):
        change = (solver @ (_sample(moving, maps @ points) - template)[..., None]).reshape(-1, 2, 3)
        maps = maps - maps[..., :2] @ change
    seen = _sample(_band_pass(second, *_FINE), maps @ _grid(12, 1))
    wanted = _band_pass(first, *_FINE)[:, 4:-4, 4:-4].reshape(seen.shape)
    return np.asarray((_normalise(seen) * _normalise(wanted)).sum(axis=1))
