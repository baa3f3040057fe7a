import io

import numpy as np
import pytest
from PIL import Image

from edgeface.images.noise import denoise


def at_night(grey, quality):
    flat = 80 * (grey / 255) ** 0.4 + np.random.default_rng(0).normal(0, 9, grey.shape)
    Image.fromarray(flat.clip(0, 255).astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(file))


@pytest.mark.parametrize("quality", [100, 50])
def test_faces_in_a_grainy_picture_are_found(detector, grey, are_the_pilots, quality):
    assert are_the_pilots(detector.detect(at_night(grey, quality)))


@pytest.mark.parametrize(("step", "dimming"), [(1, 1), (2, 1), (5, 1), (1, 4), (2, 4)])
def test_a_clean_picture_is_left_alone(grey, step, dimming):
    picture = grey[::step, ::step] // dimming
    assert denoise(picture) is picture


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (4, 4), (900, 4), (40, 41)])
def test_noise_of_any_shape_is_no_stronger_afterwards(shape):
    noise = np.random.default_rng(0).integers(100, 130, shape, np.uint8)
    assert denoise(noise).shape == shape
    assert denoise(noise).std() <= noise.std()
