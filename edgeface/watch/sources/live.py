"""Reading a live source in a thread, through a bounded buffer. A failed source is opened again.

Frames get the time at which a player would show them: never before they arrive, and as far apart as their
stamps say. So a burst is worked through whole, and a frame is skipped only when that time is well past.
"""

import logging
import math
import statistics
import threading
import time
from collections import deque
from contextlib import closing
from dataclasses import dataclass, replace

from edgeface.errors import EdgefaceError
from edgeface.images.frame import Frame
from edgeface.watch.budget import Budget
from edgeface.watch.pace import Pace
from edgeface.watch.sources.base import Source

log = logging.getLogger(__name__)

FIRST_RETRY, LAST_RETRY = 0.5, 30.0  # seconds; the pause doubles from one to the other
STEADY = 10.0  # a source that has worked for this long is retried quickly again
OPENING = 10.0  # the time that a source may take to start, beyond its timeout
HUNG = 60.0  # a driver that is this late with its own timeout will never answer
PAUSE = 2.0  # seconds by which `next` is late if the whole process was stopped, or the machine asleep
LATE = 1.0  # seconds past its time at which a frame gives way to a newer one
LONGEST_STEP = 10.0  # stamps further apart are a camera's clock being set
SHORTEST_JUMP = 0.25  # so are stamps this far apart, if that is also three times their usual step
MOST_AHEAD = 20.0  # seconds that the frames' clock may lead; a faster source is made to wait
DRIFT = 0.995  # stamps count for a little less than they say, so that a fast clock builds no lead
WINDOW = 30.0  # seconds over which falling behind is judged


@dataclass(frozen=True)
class Lost:
    reason: str


class DeviceHung(EdgefaceError):
    """A hung driver holds a camera. No thread can be killed, so only a new process frees it."""


class LiveReader:
    """`name` is for the log. With `may_exit`, `next` raises DeviceHung where a restart is the last hope."""

    def __init__(
        self,
        source: Source,
        timeout: float,
        max_fps: float = math.inf,
        name: str | None = None,
        may_exit: bool = True,
        budget: Budget | None = None,
    ) -> None:
        self.skipped = 0  # frames that were too late to look at
        self._source, self._timeout, self._pace = source, timeout, Pace(max_fps)
        self._name, self._may_exit, self._budget = name or source.label, may_exit, budget or Budget()
        self._changed = threading.Condition()
        self._items: deque[Frame | Lost] = deque()
        self._clock = -math.inf  # of the latest frame
        self._lost: Lost | None = None  # the latest failure, until a frame comes
        self._polled = self._resumed = time.monotonic()  # the last `next`, and the last after a pause
        self._frame_due = self._polled + timeout + OPENING
        self._behind, self._behind_until = "", -math.inf
        self._closed = threading.Event()
        self._hung: list[threading.Thread] = []
        self._hung_at = math.inf  # when a thread was given up, until a frame comes
        self._start_reading()

    @property
    def behind(self) -> str | None:
        """How the watcher has lately failed to keep up, if it has."""
        return self._behind if time.monotonic() < self._behind_until else None

    def next(self, wait: float) -> Frame | Lost | None:
        """The next frame, or the latest reason why there is none, or None if it is not overdue yet."""
        with self._changed:
            self._changed.wait_for(lambda: self._items, wait)
            now = time.monotonic()
            if now - self._polled > wait + PAUSE:
                self._resumed = now
            self._polled = now
            if self._items:
                self._skip_the_late()
                self._changed.notify_all()
                return self._items.popleft()
        self._replace_a_hung_thread(now)
        if self._lost is None and now > max(self._frame_due, self._resumed + self._timeout):
            return Lost(f"no frame for {self._timeout:g} s")
        return self._lost

    def close(self) -> None:
        self._closed.set()
        self._thread.join(2.0)

    def _skip_the_late(self) -> None:
        items, deadline = self._items, time.monotonic() - LATE
        while len(items) > 1 and isinstance(items[0], Frame) and isinstance(items[1], Frame):
            if items[0].clock >= deadline:
                break
            items.popleft()
            self.skipped += 1
            self._fall_behind("frames are skipped; raise detection.min_size or lower source.max_fps")

    def _fall_behind(self, how: str) -> None:
        if self.behind is None:
            log.warning("%s: falling behind: %s", self._name, how)
        self._behind, self._behind_until = how, time.monotonic() + WINDOW

    def _start_reading(self) -> None:
        self._last_activity = time.monotonic()  # the last sign of life from the thread
        self._thread = threading.Thread(target=self._read, name="source", daemon=True)
        self._thread.start()

    def _replace_a_hung_thread(self, now: float) -> None:
        self._hung = [thread for thread in self._hung if thread.is_alive()]
        limit = self._timeout + HUNG
        # Restarting would not help a device that has hung from the start.
        restart_helps = self._may_exit and self._source.exclusive and self._clock > -math.inf
        if restart_helps and self._hung and now - max(self._hung_at, self._resumed) > limit / 2:
            raise DeviceHung(f"{self._name}: the driver has stopped answering")
        # Each hung thread doubles the wait, so that they do not pile up.
        if now - max(self._last_activity, self._resumed) > limit * 2 ** len(self._hung):
            self._hung.append(self._thread)
            self._hung_at, self._lost = min(self._hung_at, now), Lost("the driver has stopped answering")
            self._start_reading()

    @property
    def _dismissed(self) -> bool:
        """For a reading thread, which may wake up long after another has taken its place."""
        return self._closed.is_set() or threading.current_thread() is not self._thread

    def _read(self) -> None:
        pause = FIRST_RETRY
        while not self._dismissed:
            opened = self._last_activity = time.monotonic()
            lost = Lost(self._read_until_failure())
            if self._dismissed:
                return
            if self._last_activity - opened > STEADY:
                pause = FIRST_RETRY
            with self._changed:
                if self._items and isinstance(self._items[-1], Lost):
                    self._items.pop()
                self._items.append(lost)
                self._last_activity, self._lost = time.monotonic(), lost
                self._changed.notify_all()
            self._closed.wait(pause)
            pause = min(2 * pause, LAST_RETRY)

    def _read_until_failure(self) -> str:
        try:
            with closing(self._source.frames()) as frames:
                stamp, held_up, stalls = math.inf, -math.inf, _StallMeter()
                steps: deque[float] = deque(maxlen=15)
                for frame in frames:
                    if self._dismissed:
                        break
                    now, step, stamp = time.monotonic(), frame.clock - stamp, frame.clock
                    promised, due = self._clock + step, self._clock + DRIFT * _without_jump(step, steps)
                    # After a wait for room, the time of reading says nothing about the time of arrival.
                    self._clock = due if now - held_up < LATE / 2 else max(due, now)
                    if step > 0 and stalls.add(max(0.0, self._clock - promised), now):
                        self._fall_behind("the network or the decoder is too slow; choose a smaller stream")
                    self._last_activity, self._frame_due = now, max(now, self._clock) + self._timeout
                    self._lost, self._hung_at = None, math.inf
                    if self._pace.admits(self._clock):
                        full = self._offer(self._budget.fit(replace(frame, clock=self._clock)))
                        held_up = time.monotonic() if full else -math.inf
                    if self._clock > now + MOST_AHEAD:
                        self._closed.wait(self._clock - now - MOST_AHEAD)
        except EdgefaceError as error:
            return str(error)
        except Exception as error:  # a driver may raise anything, and its text may quote the address
            return f"unexpected {type(error).__name__}"
        return "the stream ended"

    def _offer(self, frame: Frame) -> bool:
        """Put the frame in the buffer. True if that was full."""
        room = max(2, self._budget.allowance.buffer_pixels // frame.grey.size)
        with self._changed:
            full = len(self._items) >= room
            while len(self._items) >= room and not self._closed.is_set():
                self._skip_the_late()
                self._changed.wait_for(lambda: len(self._items) < room, 0.1)
            self._items.append(frame)
            self._changed.notify_all()
        return full


def _without_jump(step: float, recent: deque[float]) -> float:
    """The step between two stamps, or the usual one in place of a jump. A real gap shows in the arrival."""
    if not 0 < step < LONGEST_STEP:
        return 1e-3
    recent.append(step)
    usual = statistics.median_low(recent)
    return step if step < max(3 * usual, SHORTEST_JUMP) else usual


class _StallMeter:
    """Whether a player would spend over a third of its time waiting for frames."""

    def __init__(self) -> None:
        self._since, self._waited = math.inf, 0.0

    def add(self, seconds: float, now: float) -> bool:
        self._since, self._waited = min(self._since, now), self._waited + seconds
        if now - self._since < WINDOW:
            return False
        starved = self._waited > (now - self._since) / 3
        self._since, self._waited = now, 0.0
        return starved
