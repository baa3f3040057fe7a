import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeface.tracking.geometry import Rect
from edgeface.tracking.motion import MotionGate
from edgeface.watch.pace import Pace

WALL = np.tile(np.linspace(60, 180, 640).astype(np.uint8), (480, 1))


def with_square(x, y, change=60, side=24):
    frame = WALL.copy()
    frame[y : y + side, x : x + side] += np.uint8(change)
    return frame


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 616), st.integers(0, 456))
def test_something_of_the_smallest_size_is_found_anywhere(x, y):
    gate = MotionGate(WALL, 24, 8)
    (moved,) = gate.moved(with_square(x, y))
    assert moved.holds(x + 12, y + 12)
    assert moved.area <= 48 * 48
    assert gate.moved(with_square(x, y)) == []


@pytest.mark.parametrize("sigma", [2, 5, 10])
def test_sensor_noise_is_not_motion(sigma):
    random = np.random.default_rng(0)
    frames = [np.clip(WALL + random.normal(0, sigma, WALL.shape), 0, 255).astype(np.uint8) for _ in range(9)]
    gate = MotionGate(frames[0], 24, 8)
    assert sum(bool(gate.moved(frame)) for frame in frames[1:]) <= 1


def test_slow_change_adds_up():
    gate = MotionGate(WALL, 24, 8)
    assert any(gate.moved(with_square(96, 96, change)) for change in range(0, 14, 2))


def test_distant_movements_are_separate():
    assert len(MotionGate(WALL, 24, 8).moved(np.maximum(with_square(20, 20), with_square(500, 400)))) == 2


def test_movement_in_a_known_place_is_kept_for_later():
    gate = MotionGate(WALL, 24, 8)
    assert gate.moved(with_square(96, 96), known=[Rect(-50, 60, 200, 900)]) == []
    assert len(gate.moved(with_square(96, 96))) == 1


def test_an_ignored_zone_reaches_the_border():
    assert MotionGate(WALL, 24, 8, [Rect(320, 0, 640, 480)]).moved(with_square(616, 456)) == []


@pytest.mark.parametrize(("fps", "cap", "kept"), [(30, 15, 15), (25, 15, 15), (15, 15, 15), (10, 15, 10)])
def test_the_cap_on_a_jittery_clock(fps, cap, kept):
    clocks = np.arange(20 * fps) / fps + np.random.default_rng(0).uniform(0, 0.01, 20 * fps)
    assert sum(map(Pace(cap).admits, clocks)) == pytest.approx(20 * kept, rel=0.03)
