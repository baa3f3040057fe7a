"""The same faces with glasses, partly covered, in other light or from a worse camera.

Each change takes grey levels (n, height, width) and gives new ones. `places`, of the same shape, says where
each pixel lies on the aligned face, and `landmarks` (n, 5, 1, 1) is in the same terms.
"""

from collections.abc import Callable

import numpy as np
import torch
from scipy.fft import dct

from export.recognition.batches import Dice, Tensor, blur, placement, rescale, sample, some_rows, tensor
from export.steps import DEVICE

Change = Callable[[Tensor, Tensor, Tensor], Tensor]

MOTION_TAPS = 12
_DCT = tensor(dct(np.eye(8, dtype=np.float32), axis=0, norm="ortho"))
# Close to JPEG's table for brightness at quality 50.
_JPEG_STEPS = tensor(np.minimum(11 + 1.5 * np.add.outer(*[np.arange(8, dtype=np.float32)] * 2) ** 2, 110))


def augment(faces: Tensor, places: Tensor, landmarks: Tensor) -> Tensor:
    """Each change, to its share of the faces. Their sides must be multiples of 8."""
    faces = faces.clone()
    for change, share in (
        (infrared, 0.09),
        (clear_glasses, 0.04),
        (dark_glasses, 0.11),
        (cover, 0.05),
        (cap, 0.05),
        (hood, 0.04),
        (relight, 1.0),
        (burn_out, 0.04),
        (move, 0.05),
        (poor_camera, 0.12),
        (compress, 0.25),
    ):
        if len(rows := some_rows(len(faces), share)):
            faces[rows] = change(faces[rows], places[rows], landmarks[rows])
    return faces


def turn(places: Tensor, landmarks: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    """Where each of `places` comes from once the head is turned, and the landmarks that are then seen.

    The real part of `angle` (n, 1, 1) is the yaw in radians, and its imaginary part the camera's height.
    The head is taken for an ellipsoid with a nose, and is aligned afresh.
    """
    size, nose = angle.abs().clip(1e-6), landmarks[:, 2]
    way, cos, sin = angle / size, size.cos(), size.sin()

    def depth(z: Tensor) -> Tensor:
        bulge = -(z.real**2) / 45 - (z.imag - 2) ** 2 / 130
        return bulge.clip(-14) + 6 * (-(((z - nose).real / 4) ** 2) - ((z - nose).imag / 7) ** 2).exp()

    points = landmarks[..., 0]
    seen = points + way * ((cos - 1) * (points / way).real + sin * depth(points))
    a, b = placement(seen)
    source = shown = a * places + b
    along = (shown / way).real
    for _ in range(3):
        source = shown + way * ((along - sin * depth(source)) / cos - along)
    return source, ((seen - b) / a)[..., None]


def infrared(faces: Tensor, places: Tensor, landmarks: Tensor) -> Tensor:
    """Pale, smooth skin, lips and hair, a lamp beside the lens, and pupils that are dark or shine."""
    draw = Dice(faces)
    eyes = torch.minimum((places - landmarks[:, 0]).abs(), (places - landmarks[:, 1]).abs())
    skin = 1 - (-((eyes / 5) ** 2)).exp()
    faces = faces.lerp(blur(faces, draw(1, 3)), draw(0.1, 0.6) * skin).clip(1, 255)
    faces = faces * (170 / (blur(faces, draw(3, 8)) + 15)) ** draw(0, 0.7)
    faces = draw(150, 240) * (faces / 255) ** draw(0.5, 1.0)
    faces = faces * (-draw(0.1, 1.0) * ((places.real / 24) ** 2 + (places.imag / 34) ** 2) ** 1.5).exp()
    return faces.lerp(20 + 230.0 * draw.chance(0.5), (-((eyes / draw(0.6, 1.5)) ** 2)).exp())


def cap(faces: Tensor, places: Tensor, landmarks: Tensor) -> Tensor:
    """A peak just above the eyes, and its shadow on them."""
    draw, x = Dice(faces), places.real
    edge = landmarks[:, :2].imag.mean(1) - draw(2.5, 10) + draw(-0.12, 0.12) * x + draw(0, 0.014) * x**2
    depth = edge - places.imag
    faces = faces * (1 - draw(0.1, 0.7) * (1 + ((depth + draw(4, 14)) / draw(1.5, 5)).tanh()) / 2)
    return faces.lerp(draw(10, 170) + draw(-1, 1) * x + draw(-1.5, 1.5) * depth.clip(0, 12), _inside(depth))


def hood(faces: Tensor, places: Tensor, landmarks: Tensor) -> Tensor:
    """Cloth all round an oval opening, and its shadow on the cheeks and forehead."""
    draw = Dice(faces)
    offsets = places - landmarks.mean(1) - torch.complex(draw(-2, 2), draw(1, 6))
    depth = 20 * (torch.hypot(offsets.real / draw(16, 23), offsets.imag / draw(22, 30)) - 1)
    faces = faces * (1 - draw(0.1, 0.7) * (depth.clip(max=0) / draw(2, 7)).exp())
    return faces.lerp(draw(10, 150) + draw(0, 15) * (depth * draw(0.4, 1.2)).sin(), _inside(depth))


def clear_glasses(faces: Tensor, places: Tensor, landmarks: Tensor) -> Tensor:
    return _glasses(faces, places, landmarks, Dice(faces)(-0.3, 0.2).relu())


def dark_glasses(faces: Tensor, places: Tensor, landmarks: Tensor) -> Tensor:
    return _glasses(faces, places, landmarks, Dice(faces)(0.7, 1.4).clip(max=1))


def _glasses(faces: Tensor, places: Tensor, landmarks: Tensor, opacity: Tensor) -> Tensor:
    """Two lenses between round and square, a bridge and arms. Lenses may be graded, and may glint."""
    draw, left, right = Dice(faces), landmarks[:, 0], landmarks[:, 1]
    gap = (right - left).abs().clip(4)
    level = (places - (left + right) / 2) / (1 + (gap > 8) * ((right - left) / gap - 1))
    x, y = level.real, level.imag - draw(0, 1.8)
    wide, high, power = (gap * draw(0.38, 0.52)).clip(5), draw(4, 7) + opacity * draw(0.5, 2), draw(2, 4)
    across = x.abs() - gap * draw(0.5, 0.58)
    down = y - draw(0, 0.2) * across * (y > 0)
    depth = high * (1 - ((across / wide).abs() ** power + (down / high).abs() ** power) ** (1 / power))
    lens, thickness = _inside(depth), draw(0.4, 1.8)
    bar = _inside(thickness / 2 - (y + high * draw(0.2, 0.6)).abs())
    bar = bar * (1 - lens) * _inside(0.55 * gap + wide + draw(1, 5) - x.abs())
    tint = draw(0, 45) + draw(-2.5, 2.5).relu() * (y + high).relu()
    sideways = (x - x.sign() * gap / 2 - draw(-5, 5)) / draw(1, 4)
    glint = draw(-170, 170).relu() * (-(sideways**2) - ((y - draw(-4, 2)) / draw(1, 3)) ** 2).exp()
    frame = torch.maximum(lens - _inside(depth - thickness), bar)
    colour = torch.where(draw.chance(0.8), draw(0, 60), draw(120, 230))
    return faces.lerp(tint + glint, lens * opacity).lerp(colour, frame * draw(0.7, 1))


def cover(faces: Tensor, places: Tensor, landmarks: Tensor) -> Tensor:
    """A hat, a scarf or mask, or a blot such as a hand."""
    draw, x, y, nose = Dice(faces), places.real, places.imag, landmarks[:, 2]
    hat = landmarks[:, :2].imag.mean(1) - draw(4, 13) - y + draw(-0.2, 0.2) * x + draw(0, 0.015) * x**2
    scarf = y - nose.imag - draw(-4, 8) - draw(0, 0.015) * (x - nose.real) ** 2
    blot = 8 * (1 - torch.hypot((x - draw(-24, 24)) / draw(5, 13), (y - draw(-25, 28)) / draw(5, 16)))
    depth = torch.where(draw.chance(0.3), hat, torch.where(draw.chance(0.4), scarf, blot))
    return faces.lerp(draw(10, 230) + draw(-1, 1) * x + draw(-1, 1) * y, _inside(depth))


def relight(faces: Tensor, places: Tensor, landmarks: Tensor) -> Tensor:
    """Another tone curve and exposure, and light from a side or from above."""
    draw = Dice(faces).normal
    side, above = draw(0.24) * ((places.real - draw(6)) / 8).tanh(), draw(0.17) * places.imag / 28
    toned = 255 * (faces.clip(1, 255) / 255) ** draw(0.24).exp()
    return (toned * (side + above + draw(0.2, -0.17)).exp()).clip(0, 255)


def burn_out(faces: Tensor, places: Tensor, landmarks: Tensor) -> Tensor:
    return (faces * Dice(faces)(170, 280) / faces.mean((1, 2), keepdim=True).clip(1)).clip(0, 255)


def move(faces: Tensor, places: Tensor, landmarks: Tensor) -> Tensor:
    draw = Dice(faces)
    return motion_blur(faces, torch.polar(draw(3, 11), draw.normal(0.6)))


def motion_blur(faces: Tensor, path: Tensor) -> Tensor:
    """Smear along `path` (n, 1, 1), in pixels."""
    count, height, width = faces.shape
    shifts = torch.linspace(-0.5, 0.5, MOTION_TAPS, device=DEVICE)[:, None, None] * path[:, None]
    x = (2 * (torch.arange(width, device=DEVICE) + shifts.real) + 1) / width - 1
    y = (2 * (torch.arange(height, device=DEVICE)[:, None] + shifts.imag) + 1) / height - 1
    taps = sample(faces, torch.complex(*torch.broadcast_tensors(x, y)).flatten(1, 2))
    return taps.reshape(count, MOTION_TAPS, height, width).mean(1)


def poor_camera(faces: Tensor, places: Tensor, landmarks: Tensor) -> Tensor:
    """Out of focus, dim, grainy and compressed, each to its own degree."""
    draw = Dice(faces)
    faces = blur(faces, 0.3 + 2.3 * draw(0, 1) ** 1.5) * draw(0.35, 1.3).clip(max=1)
    return compress(faces + draw(0, 9) * torch.randn_like(faces), places, landmarks)


def compress(faces: Tensor, places: Tensor, landmarks: Tensor) -> Tensor:
    """Fewer pixels, a little noise, JPEG's rounding at a quality from 25 to 95, and enlarged again."""
    draw, (count, height, width) = Dice(faces), faces.shape
    scale, steps = draw(0.45, 1.2).clip(max=1), _JPEG_STEPS * draw(-2.5, 0.7).exp()[:, None, None]
    small = (rescale(faces, scale) + draw(-4, 5).relu() * torch.randn_like(faces)).clip(0, 255)
    blocks = small.reshape(count, height // 8, 8, width // 8, 8).transpose(2, 3)
    blocks = _DCT.T @ ((_DCT @ blocks @ _DCT.T / steps).round() * steps) @ _DCT
    return rescale(blocks.transpose(2, 3).reshape(faces.shape).clip(0, 255), 1 / scale)


def _inside(depth: Tensor) -> Tensor:
    """How much of a pixel lies in a shape, from how far inside its centre is."""
    return (depth + 0.5).clip(0, 1)
