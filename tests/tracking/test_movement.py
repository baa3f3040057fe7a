"""Callers who show no face, and what else moves outside a door."""

import numpy as np
import pytest

from edgeface import Tracker

FPS = 10
ROWS, COLUMNS = np.mgrid[:270, :480].astype(np.float32)
NOISES = np.random.default_rng(0).normal(0, 2.5, (7, 270, 480)).astype(np.float32)


def hooded(picture, x):
    body = (np.abs(COLUMNS - x) < 35) & (ROWS > 100)
    return np.where(body | (np.hypot(COLUMNS - x, ROWS - 80) < 25), 35, picture)


def walk(start, speed):
    return lambda picture, seconds: hooded(picture, -40 + speed * (seconds - start))


@pytest.fixture
def run(detector, comparer, nobody):
    def run(draw, seconds, background=nobody, **settings):
        tracker, events = Tracker(detector, comparer=comparer, **{"motion": True, **settings}), []
        grey = background[..., 1].astype(np.float32)
        for index in range(seconds * FPS):
            picture = draw(grey.copy(), index / FPS) + NOISES[index % 7]
            events += tracker.update(picture.clip(0, 255).astype(np.uint8), index / FPS)[1]
        return events + tracker.close()

    return run


def kinds(events):
    return [event.kind for event in events]


@pytest.mark.parametrize("speed", [40, 350])
def test_a_walk_is_one_visit_with_its_best_picture(run, speed):
    crossing = 560 / speed
    start, end = run(walk(1, speed), round(crossing) + 5)
    assert (start.kind, end.kind, start.id, end.track, end.count) == ("motion", "motion_end", end.id, None, 0)
    assert start.position < 1 + 2.5
    assert 480 / speed - 0.4 < end.details["duration"] <= crossing
    assert end.details["reason"] == "gone"
    assert 140 < -40 + speed * (end.portrait.frame.clock - 1) < 340


def test_it_is_off_by_default(run):
    assert run(walk(1, 200), 5, motion=False) == []


def test_standing_still_does_not_end_it(run):
    def pausing(picture, seconds):
        return hooded(picture, min(-140 + 140 * seconds, 240) + 140 * max(0, seconds - 9))

    assert kinds(run(pausing, 15)) == ["motion", "motion_end"]


def test_the_next_caller_is_reported_at_once_but_not_an_endless_row(run):
    def callers(picture, seconds):
        return walk(1, 280)(picture, seconds % 6)

    assert kinds(run(callers, 30)) == ["motion", "motion_end"] * 3
    assert kinds(run(callers, 30, motion_cooldown=5)) == ["motion", "motion_end"] * 5


def test_it_becomes_the_visit_of_a_face_that_appears(run, one_face):
    def turning_round(picture, seconds):
        picture = hooded(picture, min(-140 + 100 * seconds, 240))
        if seconds >= 5:
            picture[20:180, 170:310] = one_face[20:180, 170:310, 1]
        return picture

    events = run(turning_round, 7)
    assert kinds(events) == ["motion", "enter", "leave"]
    assert len({event.id for event in events}) == 1
    assert events[-1].details["duration"] > 5


def test_a_poster_in_view_does_not_hide_it(run, nobody, one_face):
    with_poster = nobody.copy()
    with_poster[:80, 200:270] = one_face[20:180:2, 170:310:2]
    assert kinds(run(walk(3, 150), 10, with_poster)) == ["enter", "motion", "motion_end", "leave"]


@pytest.mark.parametrize("name", ["signer", "two-people", "walk-up", "head-turn"])
def test_people_whose_faces_show_make_none(play, clip, name):
    events = play(clip(name) + clip(name)[::-1], motion=True)
    assert {event["event"] for event in events} == {"enter", "leave"}


def test_nor_does_someone_who_turns_and_walks_off(run, one_face):
    def leaving(picture, seconds):
        if seconds < 3:
            picture[20:180, 170:310] = np.roll(one_face, round(8 * seconds), 1)[20:180, 170:310, 1]
            return picture
        return hooded(picture, 240 + 70 * (seconds - 3))

    assert kinds(run(leaving, 10)) == ["enter", "leave"]


def falling(count, height, width):
    def draw(picture, seconds):
        random = np.random.default_rng(round(seconds * FPS))
        for x, y in random.integers(0, (480, 270), (count, 2)):
            picture[y : y + height, x : x + width] += 90
        return picture

    return draw


def beam(seconds):
    return np.exp(-(((COLUMNS + 250 - 200 * seconds) / 80) ** 2) - ((ROWS - 160) / 90) ** 2)


NUISANCES = {
    "rain": falling(300, 20, 1),
    "snow": falling(200, 4, 4),
    "moth": lambda p, t: np.where(
        np.hypot(COLUMNS - 240 - 190 * np.sin(5 * t), ROWS - 135 - 99 * np.sin(7 * t)) < 9, 250, p
    ),
    "headlights": lambda p, t: p * (0.5 + 0.7 * beam(t)),
    "glare": lambda p, t: p + 100 * beam(t),
    "lamp": lambda p, t: p * (0.5 + (t > 2) * COLUMNS / 960),
    "dusk": lambda p, t: p * (1 - t / 12),
}


@pytest.mark.parametrize("name", NUISANCES)
def test_weather_insects_and_light_are_no_visit(run, name):
    assert run(NUISANCES[name], 6) == []


def test_a_caller_in_the_rain_is(run):
    events = run(lambda picture, seconds: NUISANCES["rain"](walk(1, 150)(picture, seconds), seconds), 8)
    assert kinds(events) == ["motion", "motion_end"]


def test_movement_in_an_ignored_zone_is_none(run):
    assert run(walk(1, 200), 5, ignore=[(0, 0.15, 1, 0.85)]) == []
