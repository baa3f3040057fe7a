"""Events on their way to Home Assistant, each with its own picture, and when each may go.

A broker keeps nothing for a subscriber that is away. After an outage, Home Assistant is back some seconds
after the broker, or minutes if it restarted too, and says so with its birth message. So the events are held
until then, and each is sent once.
"""

import math
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from edgeface.watch.outputs.base import ENDS

BACKLOG = 1000  # events kept for a broker that is away
BACKLOG_BYTES = 8_000_000  # of their pictures; the oldest go without
HOLD = 17.0  # seconds: Home Assistant tries to reconnect every 10, and sends its birth message 5 later
RESTART_HOLD = 300.0  # if its last word was a farewell
SPACING = 1.0  # seconds for which the snapshot of an alert stands before another visit's replaces it


@dataclass(slots=True)
class Message:
    record: dict[str, Any]
    picture: bytes | None  # None if the event has none, empty if there was no room for it
    number: int | None = None  # under which the store keeps it for the next run


class Outbox:
    def __init__(self) -> None:
        self.dropped = 0
        self._waiting: deque[Message] = deque()
        self._held_since = self._spaced_until = -math.inf
        self._home_assistant_left = False
        self._showing: str | None = None

    def __len__(self) -> int:
        return len(self._waiting)

    def __iter__(self) -> Iterator[Message]:
        return iter(self._waiting)

    def add(self, message: Message) -> None:
        self._waiting.append(message)
        while len(self._waiting) > BACKLOG:
            self._waiting.popleft()
            self.dropped += 1
        room = BACKLOG_BYTES
        for older in reversed(self._waiting):
            if older.picture and (room := room - len(older.picture)) < 0:
                older.picture = b""

    def is_held(self, now: float) -> bool:
        return now < self._held_since + (RESTART_HOLD if self._home_assistant_left else HOLD)

    def take(self, now: float) -> Message | None:
        """The next message, if it may go now. At infinity, every one may."""
        if not self._waiting or self.is_held(now):
            return None
        message = self._waiting[0]
        if message.picture is not None:
            if message.record["id"] != self._showing and now < self._spaced_until:
                return None
            self._showing = message.record["id"]
            if message.record["event"] not in ENDS:
                self._spaced_until = now + SPACING
        return self._waiting.popleft()

    def outage_ended(self, now: float) -> None:
        self._held_since = now

    def heard_from_home_assistant(self, online: bool) -> None:
        self._home_assistant_left = not online
        if online:
            self.stop_holding()

    def stop_holding(self) -> None:
        self._held_since = -math.inf

    def forget(self, visits: Collection[str]) -> None:
        self._waiting = deque(message for message in self._waiting if message.record["id"] not in visits)

    def visits_of(self, names: Collection[str]) -> set[str]:
        return {message.record["id"] for message in self._waiting if message.record.get("name") in names}
