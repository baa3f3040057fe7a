"""What every output shares: a thread of its own behind a bounded queue."""

import logging
import math
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from edgeface.tracking.events import Event
from edgeface.tracking.scene import Scene

log = logging.getLogger(__name__)

ENDS = ("leave", "motion_end")  # the events that end a visit
REPORT_EVERY = 60.0  # seconds between messages about an output that keeps failing


class OutputError(Exception):
    """A delivery failed. The message holds no secret."""


class Output(ABC):
    """The frame loop calls `publish` and `observe`, which only queue work. A full queue loses its oldest."""

    name: str
    capacity = 1000
    local = False  # on this device, so that a file, which has no deadline, can wait for it and lose nothing
    writes_files = False  # that events name, so other outputs wait for it
    wants_portraits = False  # a queued portrait keeps a whole frame in memory
    idle_every: float | None = None  # seconds without a job after which `idle` is called

    def __init__(self) -> None:
        self.failures = self.dropped = 0
        self.last_done = -math.inf  # when a job last ended without an error
        self.problem: str | None = None  # what went wrong last, until something goes right
        self.wait_for_room: Callable[[], bool] = lambda: False
        self.files_of: Callable[[Event], dict[str, str]] = lambda event: {}
        self.patience = 0.0  # seconds that the frame loop can spare, if the queue is full
        self._jobs: deque[Callable[[], object]] = deque()
        self._changed = threading.Condition()
        self._submitted = self._finished = 0  # jobs; one that was dropped counts as finished
        self._closing = False
        self._reported = -math.inf
        self._thread = threading.Thread(target=self._work, name=self.name, daemon=True)
        self._thread.start()

    @abstractmethod
    def handle(self, event: Event) -> None:
        """Deliver an event, in the output's thread."""

    def publish(self, event: Event) -> None:
        self.submit(partial(self.handle, event if self.wants_portraits else replace(event, portrait=None)))

    def as_dict(self, event: Event) -> dict[str, Any]:
        """The event with the paths of its files. It may wait for the disk, so not for the frame loop."""
        return event.as_dict() | self.files_of(event)

    def observe(self, scene: Scene) -> None:  # noqa: B027
        """Note a frame, in the frame loop."""

    def idle(self) -> None:  # noqa: B027
        """Do what depends on the time, in the output's thread."""

    def release(self) -> None:  # noqa: B027
        """Clean up, in the output's thread, after its last job."""

    def abandon(self) -> None:
        """Give up on what is left, from the main thread, when the time for closing has run out."""
        with self._changed:
            undone = len(self._jobs) + 1
            self._jobs.clear()
        log.warning("%s: stopped before it finished; deliveries left undone: %d", self.name, undone)

    def submit(self, job: Callable[[], object]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: len(self._jobs) < self.capacity, self.patience)
            while len(self._jobs) >= self.capacity and self.wait_for_room():
                self._changed.wait(0.1)
            if full := len(self._jobs) >= self.capacity:
                self._jobs.popleft()
                self.dropped += 1
                self._finished += 1
            self._jobs.append(job)
            self._submitted += 1
            self._changed.notify_all()
        if full:
            self._report("too slow, so the oldest of its queue is dropped")

    @property
    def backlog(self) -> int:
        return len(self._jobs)

    def drain(self, seconds: float) -> None:
        """Wait for the jobs that have been submitted so far."""
        with self._changed:
            goal = self._submitted
            self._changed.wait_for(lambda: self._finished >= goal, seconds)

    def close(self) -> None:
        """Let the thread end once the queue is empty."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()

    def join(self, seconds: float) -> bool:
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def failed(self, problem: str) -> None:
        self.failures += 1
        self.problem = problem
        self._report(problem)

    def succeeded(self) -> None:
        if self.problem is not None:
            self.problem = None
            log.info("%s: working again", self.name)

    def _report(self, message: str) -> None:
        if time.monotonic() - self._reported >= REPORT_EVERY:
            self._reported = time.monotonic()
            log.warning("%s: %s", self.name, message)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._jobs or self._closing, self.idle_every)
                if self._closing and not self._jobs:
                    break
                job = self._jobs.popleft() if self._jobs else None
                self._changed.notify_all()
            self._attempt(job or self.idle)
            with self._changed:
                self._finished += job is not None
                self._changed.notify_all()
            del job  # it may hold a frame
        self._attempt(self.release)

    def _attempt(self, job: Callable[[], object]) -> None:
        try:
            job()
            self.last_done = time.monotonic()
        except Exception as error:  # whatever one delivery does, the next is still tried
            self.failed(getattr(error, "strerror", None) or str(error) or type(error).__name__)
