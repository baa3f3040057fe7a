"""Simulated conditions for labelled pictures, and a detector's scores under them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image, ImageFilter

from edgeface import Detector
from edgeface.detection.boxes import enclose
from edgeface.detection.fitting.patches import Square
from edgeface.images import load_picture
from edgeface.images.labelled import Picture
from edgeface.training.evaluation import Detections, Scores, score

Seen = tuple[Image.Image, Picture]
Condition = Callable[[Image.Image, Picture, np.random.Generator], Seen]


def upright(image: Image.Image, picture: Picture, rng: np.random.Generator) -> Seen:
    return image, picture


def grey(image: Image.Image, picture: Picture, rng: np.random.Generator) -> Seen:
    return image.convert("L"), picture


def rolled(degrees: float, image: Image.Image, picture: Picture, rng: np.random.Generator) -> Seen:
    """Either way, on a canvas that holds it all. Each box is the one around a turned ellipse."""
    angle = float(rng.choice([-degrees, degrees]))
    turned = image.rotate(angle, Image.Resampling.BILINEAR, expand=True)
    located = Square(image.width / 2, image.height / 2, 1, angle).locate(picture.boxes)
    located = enclose(located, np.array([[np.cos(np.radians(angle)), np.sin(np.radians(angle))]]))
    corners = located[:, :2] + np.array(turned.size) / 2 - located[:, 2:] / 2
    return turned, replace(picture, boxes=np.hstack([corners, located[:, 2:]]).astype(np.float32))


def darkened(image: Image.Image, picture: Picture, rng: np.random.Generator) -> Seen:
    """A quarter of each value."""
    return image.point(lambda value: value // 4), picture


def lit(
    gains: Sequence[float],
    glare: Sequence[float],
    image: Image.Image,
    picture: Picture,
    rng: np.random.Generator,
) -> Seen:
    """Red, green and blue times the gains, plus the glare."""
    return Image.fromarray((np.asarray(image) * gains + glare).clip(0, 255).astype(np.uint8)), picture


def side_lit(image: Image.Image, picture: Picture, rng: np.random.Generator) -> Seen:
    """Light falls to a sixth across the middle half of the largest face."""
    x, _, width, _ = picture.boxes[picture.boxes[:, 3].argmax()]
    across = rng.choice([-1, 1]) * (np.arange(image.width) - x - width / 2) / (width / 2) + 0.5
    gain = 1 / 6 + 5 / 6 * np.clip(across, 0, 1)
    return Image.fromarray((np.asarray(image) * gain[:, None]).astype(np.uint8)), picture


def night(image: Image.Image, picture: Picture, rng: np.random.Generator) -> Seen:
    """A cheap infrared camera: the red channel, flat bright skin, a lamp's fall-off, blur and much noise."""
    red = np.asarray(image.getchannel("R").filter(ImageFilter.GaussianBlur(1.5))) / 255
    y, x = np.ogrid[-1 : 1 : image.height * 1j, -1 : 1 : image.width * 1j]
    lit = 110 * red**0.4 / (1 + x**2 + y**2) + rng.normal(0, 9, red.shape)
    return Image.fromarray(np.clip(lit, 0, 255).astype(np.uint8)), picture


def measure(
    detector: Detector, pictures: Sequence[Picture], condition: Condition = upright, adjust: bool = True
) -> Scores:
    rng, labels, detections = np.random.default_rng(0), [], []
    for picture in pictures:
        image, labelled = condition(load_picture(picture.path), picture, rng)
        faces = detector.detect(image)
        columns = ([getattr(face, name) for face in faces] for name in ("box", "score", "yaw"))
        labels.append(labelled)
        detections.append(Detections.of(*columns, size=image.size))
    return score(labels, detections, adjust=adjust)
