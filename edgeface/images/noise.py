"""Smooth a grainy picture, as from a camera at night, for models that do not do so themselves.

The detector reads single pixels where it shrinks a picture or cuts a patch, so it averages no noise away.
"""

import math

import numpy as np
from PIL import Image, ImageFilter

from edgeface.images.pixels import Pixels

_SAMPLES = 400  # squares that judge a picture
_SIDE = 3  # pixels, since compression makes neighbours alike
_DEVIATIONS = 1.349  # of white noise, in the median below
# Grey levels. Less does no harm, and what seems more is mostly texture.
LEAST_NOISE, MOST_NOISE = 2.5, 6.0
# The noise's share of the whole picture's standard deviation, and the radius in pixels that suits it.
SHARES, RADII = (0.12, 0.2), (0, 2.5)


def denoise(grey: Pixels) -> Pixels:
    """A clean picture is returned as it is."""
    if min(grey.shape) <= _SIDE:
        return grey
    step = math.isqrt(grey.size // _SAMPLES) | 1  # odd, so as not to keep pace with a codec's blocks
    near, far = slice(0, -_SIDE, step), slice(_SIDE, None, step)
    # One diagonal's corners less the other's: nothing on a slope, or on a level or upright edge.
    checks = grey[near, near].astype(np.int16) + grey[far, far] - grey[near, far] - grey[far, near]
    noise = min(np.sort(np.abs(checks), axis=None)[checks.size // 2] / _DEVIATIONS, MOST_NOISE)
    if noise < LEAST_NOISE:
        return grey
    radius = float(np.interp(noise / max(grey[near, near].std(), noise), SHARES, RADII))
    return np.asarray(Image.fromarray(grey).filter(ImageFilter.BoxBlur(radius))) if radius else grey
