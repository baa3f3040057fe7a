"""Telling the age of visits with a clock that cannot be trusted.

A Pi has no battery: it starts with an old time and jumps when the network comes. A bad time server may also
send it years ahead. Neither may delete a visit early. So the folder keeps a trusted time of its own, which
follows the clock while the two agree, and otherwise counts the seconds for which edgeface has run.
"""

import time

from edgeface.storage.state import ClockState

DAY = 86_400.0
JUMP = 60.0  # seconds: a smaller step of the clock changes no visit's time
MOST_AHEAD, MOST_BEHIND = 2 * DAY, 3600.0  # of the trusted time, without doubt
PROBATION = DAY  # of running, for which a doubted clock must hold before it is believed
LONGEST_CORRECTION = 30 * DAY  # a step forward that is taken for a correction even while it is doubted


def steady() -> float:
    """Seconds that have really passed. Linux's monotonic clock would leave out a laptop's sleep."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) if hasattr(time, "CLOCK_BOOTTIME") else time.monotonic()


def current_offset() -> float:
    """It changes only when the clock is set."""
    return time.time() - steady()


class Clock:
    def __init__(self, state: ClockState) -> None:
        self.state = state
        self.offset = current_offset()
        self._ticked = steady()

    def tick(self) -> bool:
        """Bring the trusted time up to date. True if the clock has jumped, or a doubt has begun or ended."""
        state, now, ticked = self.state, time.time(), steady()
        elapsed, self._ticked = ticked - self._ticked, ticked
        expected = now if state.trusted is None else state.trusted + elapsed
        lead, was_doubted = now - expected, bool(state.lead)
        state.doubted_for = state.doubted_for + elapsed if was_doubted else 0.0
        if abs(lead - state.lead) > MOST_AHEAD:
            state.doubted_for = 0.0
        if -MOST_BEHIND <= lead <= MOST_AHEAD or state.doubted_for >= PROBATION:
            state.trusted, state.lead, state.doubted_for = now, 0.0, 0.0
        else:
            state.trusted, state.lead = expected, lead
        before, self.offset = self.offset, now - ticked
        return abs(self.offset - before) > JUMP or was_doubted != bool(state.lead)

    def now(self) -> float:
        """A time that has surely come."""
        return min(time.time(), self.state.trusted or 0.0)

    def lead(self) -> float:
        """By how much the clock is ahead of the trusted time, even if it has jumped since the last tick."""
        jump = current_offset() - self.offset
        return self.state.lead + (0.0 if -MOST_BEHIND <= jump <= MOST_AHEAD else jump)

    def correction(self, offset: float) -> float:
        """The seconds to add to a time that was read at this offset."""
        step = self.offset - offset
        believed = not self.state.lead or 0 < step <= LONGEST_CORRECTION
        return step if believed and abs(step) > JUMP else 0.0

    @property
    def doubt(self) -> str | None:
        if not (lead := self.state.lead):
            return None
        return (
            f"the clock is {abs(lead) / DAY:.1f} days {'later' if lead > 0 else 'earlier'} than when this "
            "folder was last in use. It deletes no visit by age until it has held for a day"
        )
