"""Cut a square around each proposal, for the verifier."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple

import numpy as np
from scipy.ndimage import map_coordinates
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.detection import sampling
from edgeface.detection.features import TONE_STEP, Luma, Planes, Value, squares
from edgeface.detection.pyramid import interpolate
from edgeface.detection.sampling import GraphSampler, Sampler
from edgeface.detection.tables import Table, affine
from edgeface.detection.terms import floats, mix, pick
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored
from edgeface.kernels.expansion import constant


class RotatedBoxes(NamedTuple, Generic[Value]):
    boxes: Value  # (n, 4) centre, width and height, as if the face were not rolled
    rotations: Value  # (n, 2) cosine and sine of the clockwise roll


_FINE = 256  # a patch's centre and axes are multiples of so small a part of a pixel, so its points are exact


def _directions(rotations: Floats) -> Floats:
    return np.hstack([np.ones_like(rotations), rotations])


@Stored("sampled_patches")
@dataclass(frozen=True)
class SampledPatches:
    """Squares that roll with the face, each pixel the picture's nearest. Black beyond the picture."""

    size: int  # of a patch, in pixels
    context: float  # a patch's side in face heights
    chroma_margin: int | None  # chroma is read at every other pixel, within this margin; None for grey alone

    def _tables(self, margin: int = 0, stride: int = 1) -> Floats:
        """(2, 4, points): what a patch's centre and axis, in fine units, add to each point's x and y."""
        part = slice(margin, self.size - margin, stride)
        down, right = (np.indices((self.size,) * 2) - (self.size - 1) / 2)[:, part, part].reshape(2, -1)
        zero, one = np.zeros_like(down), np.ones_like(down)
        return np.array([[one, zero, right, -down], [zero, one, down, right]], np.float32) / np.float32(_FINE)

    def _lengths(self, boxes: Floats) -> Floats:
        """Of a patch's centre and axis, in fine units."""
        return boxes[:, [0, 1, 3, 3]] * np.float32(_FINE * np.repeat([1, self.context / self.size], 2))

    def cut(self, source: Sampler, places: RotatedBoxes[Floats]) -> Planes[Floats]:
        terms = np.rint(self._lengths(places.boxes) * _directions(places.rotations))

        def sample(read: Callable[..., Floats], tables: Floats) -> Floats:
            points = terms @ tables
            held = sampling.hold(source, *points)
            return np.asarray(read(source, held) * (points == held).all(axis=0).ravel(), np.float32)

        tones = source.tones.astype(np.float32) * np.float32(TONE_STEP)
        grey = sampling.tone(tones, sample(sampling.luma, self._tables())).reshape(
            -1, 1, self.size, self.size
        )
        if self.chroma_margin is None:
            return Planes(grey)
        side = math.isqrt((tables := self._tables(self.chroma_margin, 2)).shape[2])
        return Planes(
            grey, np.rint(sample(sampling.chroma, tables)).reshape(2, -1, side, side).swapaxes(0, 1)
        )

    def cut_graph(self, source: GraphSampler, places: Table) -> Luma:
        """One reading serves the luma's points and then the chroma's."""
        tables = [self._tables()[..., squares(self.size).ravel()]]
        tables += [] if self.chroma_margin is None else [self._tables(self.chroma_margin, 2)]
        lengths = affine(lambda row: self._lengths(row.boxes), places)
        terms = op.round(op.mul(lengths, affine(lambda row: _directions(row.rotations), places)))
        points = [op.matmul(terms, constant(table)) for table in np.concatenate(tables, axis=2)]
        held = sampling.hold_graph(source, *points)
        inside = op.cast(op.and_(*map(op.equal, points, held)), to=np.float32)
        pixels = op.mul(sampling.pixels_graph(source, held), inside)  # (k, n, points)
        if self.chroma_margin is None:
            return Luma(sampling.luma_graph(source, pixels, 0.5), self.size, source.tones, None)
        counts = [table.shape[2] for table in tables]
        grey, colour = op.split(pixels, op.const(counts), axis=2)

        def from_planes(planes: Var) -> Var:
            x, y, shown = (
                op.slice(each, *map(op.const, (counts[:1], [2**31], [1]))) for each in (*held, inside)
            )
            return op.mul(sampling.from_planes_graph(source, planes, (x, y)), op.flatten(shown, axis=0))

        chroma = sampling.chroma_graph(
            source, from_planes, lambda: op.gemm(source.to_chroma, op.flatten(colour), transA=1)
        )
        chroma = op.reshape(op.transpose(chroma), op.const([-1, *[math.isqrt(counts[1])] * 2, 4]))
        return Luma(sampling.luma_graph(source, grey, 0.5), self.size, source.tones, chroma)


@Stored("upright_patches")
@dataclass(frozen=True)
class UprightPatches:
    """Squares that roll with the face, interpolated from a grey picture. Black beyond the picture."""

    size: int  # of a patch, in pixels
    context: float  # a patch's side in face heights
    chroma_size: int  # 0 for grey alone

    def cut(self, planes: Planes[Floats], places: RotatedBoxes[Floats]) -> Planes[Floats]:
        centres, heights, rotations = (
            places.boxes[:, :2] @ [1, 1j],
            places.boxes[:, 3],
            places.rotations @ [1, 1j],
        )
        height, width = planes.grey.shape[2:]

        def sample(whole: Floats, size: int) -> Floats:
            steps = (np.arange(size) + 0.5) / size - 0.5
            offsets = np.multiply.outer(self.context * heights * rotations, steps + 1j * steps[:, None])
            points = centres[:, None, None] + offsets
            at = [points.imag * whole.shape[2] / height - 0.5, points.real * whole.shape[3] / width - 0.5]
            return np.stack(
                [map_coordinates(plane, at, order=1, mode="grid-constant") for plane in whole[0]], 1
            )

        grey = sample(planes.grey, self.size)
        if not self.chroma_size or planes.chroma is None:
            return Planes(grey)
        return Planes(grey, sample(planes.chroma, self.chroma_size))

    def cut_graph(self, planes: Planes[Var], places: Table) -> Planes[Var]:
        # GridSample counts from -1 to 1 along each side. One product then gives every point of every patch.
        axes = op.mul(pick(places.boxes, 3), places.rotations)
        sides = op.gather(op.cast(op.shape(planes.grey), to=np.float32), op.const([3, 2, 3, 2, 2, 3]))
        terms = op.div(op.concat([pick(places.boxes, 0, 1), axes, axes], axis=1), sides)

        def sample(whole: Var, size: int, channels: int) -> Var:
            down, right = 2.0 * np.indices((size, size)) + 1 - size
            zero, two = np.zeros_like(down), np.full_like(down, 2)
            table = [[two, zero], [zero, two], [right, zero], [zero, right], [zero, down], [-down, zero]]
            factors = floats(
                np.repeat([1, self.context / size], [2, 4])[:, None]
            )  # apart, the table fits float16
            weights = op.mul(constant(np.moveaxis(np.array(table), 1, -1).reshape(6, -1)), factors)
            points = op.reshape(op.gemm(terms, weights, floats([-1])), op.const([1, -1, size, 2]))
            patches = op.grid_sample(whole, points)
            if channels == 1:
                return op.reshape(patches, op.const([-1, 1, size, size]))
            return op.transpose(op.reshape(patches, op.const([channels, -1, size, size])), perm=[1, 0, 2, 3])

        grey = sample(planes.grey, self.size, 1)
        if not self.chroma_size or planes.chroma is None:
            return Planes(grey)
        return Planes(grey, sample(planes.chroma, self.chroma_size, 2))


@Stored("canvas_patches")
@dataclass(frozen=True)
class CanvasPatches:
    """Grey squares along the picture's axes. The border is held for a pixel, and black lies beyond."""

    size: int
    context: float

    def cut(self, planes: Planes[Floats], places: RotatedBoxes[Floats]) -> Planes[Floats]:
        patches = np.zeros((len(places.boxes), 1, self.size, self.size), np.float32)
        steps, canvas = (np.arange(self.size) + 0.5) / self.size - 0.5, planes.grey[0, 0]
        height, width = canvas.shape
        for patch, (x, y, _, side) in zip(patches, places.boxes * [1, 1, 1, self.context], strict=True):
            xs, ys = x - 0.5 + side * steps, y - 0.5 + side * steps
            inside = np.outer((ys >= -1) & (ys <= height), (xs >= -1) & (xs <= width))
            patch[0] = interpolate(interpolate(canvas, ys, -2), xs, -1) * inside
        return Planes(patches)

    def cut_graph(self, planes: Planes[Var], places: Table) -> Planes[Var]:
        half = self.context / 2
        corners = mix(
            places.boxes, np.array([[1, 0, 1, 0], [0, 1, 0, 1], [0] * 4, [-half, -half, half, half]])
        )
        image = op.constant_of_shape(op.shape(corners, end=1), value=np.array([0]))
        return Planes(
            op.roi_align(
                planes.grey, corners, image, output_height=self.size, output_width=self.size, sampling_ratio=1
            )
        )


PatchSampler = SampledPatches | UprightPatches | CanvasPatches
