import numpy as np
import pytest
from PIL import ImageChops

from edgeface.images.frame import Frame
from edgeface.tracking.decoys import describe, same_thing, shows


@pytest.fixture
def seen(detector):
    """A frame and its face, which is about 30 px high, so that 5 px are a long way."""

    def seen(scene, right=0, down=0):
        grey = np.asarray(ImageChops.offset(scene.convert("L").reduce(2), right, down))
        return Frame(grey, 0.0, lambda: grey), detector.detect(grey)[0]

    return seen


@pytest.mark.parametrize("shift", [(5, 0), (0, 5), (-5, 5), (2, -2)])
def test_a_thing_that_moves_a_little_is_still_that_thing(scenes, seen, shift):
    decoy, moved = describe(*seen(scenes["woman"])), seen(scenes["woman"], *shift)
    assert shows(decoy, *moved)
    assert same_thing(decoy, describe(*moved))


def test_another_face_in_its_place_and_the_same_one_elsewhere_are_not(scenes, seen):
    poster, (_, face) = seen(scenes["woman"]), seen(scenes["man"])
    onto_poster = np.subtract(poster[1].box[:2], face.box[:2]).round().astype(int).tolist()
    for other in (seen(scenes["man"], *onto_poster), seen(scenes["woman"], 50, 0)):
        assert not shows(describe(*poster), *other)
        assert not same_thing(describe(*poster), describe(*other))
