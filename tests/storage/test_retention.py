"""Deleting by age, with a clock that cannot be trusted."""

from datetime import datetime

import pytest

from edgeface.storage.clock import DAY
from edgeface.storage.names import parse_name


def run_for(bench, days):
    bench.clocks.wait(days * DAY)
    bench.store.maintain()
    return bench.names()


def test_strangers_and_samples_expire_sooner_and_marks_never(bench):
    store = bench.start(keep_days=30, keep_strangers_days=7)
    bench.visit("Ada")
    poster, stranger = bench.begin(), bench.begin()
    bench.clip(poster, stranger).finish()
    store.add_mark(bench.end(poster).id)
    bench.end(stranger)
    store.save_sample("camera", datetime.fromtimestamp(bench.clocks.wall), 1, b"sample")
    assert run_for(bench, 6.9) == ["Ada", None]
    assert run_for(bench, 0.2) == ["Ada"]
    store = bench.start()
    assert [file.partition("/")[0] for file in bench.files()] == ["snapshots"]
    assert run_for(bench, 23) == []
    assert store.marks()[0].picture.startswith(b"\xff\xd8")


@pytest.mark.parametrize("restarts", [0, 1, 3])
def test_a_clock_that_leaps_ahead_is_believed_only_after_a_day_of_running(bench, restarts):
    bench.start(keep_days=90)
    bench.visit("Ada")
    bench.clocks.wall += 200 * DAY
    for _ in range(restarts):
        bench.start()
    bench.store.maintain()
    assert run_for(bench, 0.6) == ["Ada"]
    assert "200.0 days later" in bench.store.problems()["clock"]
    bench.start()
    assert run_for(bench, 0.3) == ["Ada"]
    assert run_for(bench, 0.2) == []
    assert bench.store.problems() == {}


def test_a_clock_that_leaps_ahead_and_back_changes_nothing(bench):
    store = bench.start(keep_days=30)
    visit = bench.visit("Ada")
    for years in (20, -20):
        bench.clocks.wall += years * 365 * DAY
        run_for(bench, 0.1)
        assert store.history.find() == [visit]


def test_visits_and_their_files_move_to_the_right_day_when_the_clock_is_set(bench):
    bench.clocks.wall -= 2 * DAY
    store, true_start = bench.start(keep_days=1), bench.clocks.wall + 2 * DAY
    bench.visit("Ada")
    store.save_sample("camera", datetime.fromtimestamp(true_start - 2 * DAY), 1, b"sample")
    in_progress = bench.begin()
    bench.clocks.wall += 2 * DAY
    store.maintain()
    bench.end(in_progress)
    assert run_for(bench, 0.5) == ["Ada", None]
    for visit in store.history.find():
        assert (visit.start, visit.end - visit.start) == pytest.approx((true_start + 30, 5), abs=31)
    assert [parse_name(f)[0].timestamp() for f in bench.files()] == pytest.approx([true_start] * 3, abs=61)


def test_a_visit_under_a_clock_that_was_never_set_is_kept_for_its_true_time(bench):
    bench.start(keep_days=7)
    real, bench.clocks.wall = bench.clocks.wall, 1e6
    bench.start()
    bench.visit()
    bench.stop()
    bench.clocks.wall = real + 120
    bench.start()
    assert bench.store.history.find()[0].start == pytest.approx(real, abs=1)
    assert (run_for(bench, 6), run_for(bench, 2)) == ([None], [])


def test_visits_keep_their_order_when_the_clock_goes_back(bench):
    bench.start()
    for name in "ABC":
        bench.visit(name)
        bench.clocks.wall -= 1000 * DAY
    assert bench.names() == ["A", "B", "C"]
