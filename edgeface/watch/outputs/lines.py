"""A line on stdout for each event."""

import json
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, TextIO

from edgeface.common.text import printable
from edgeface.tracking.events import Event
from edgeface.tracking.settings import ONLY_CAMERA
from edgeface.watch.outputs.base import ENDS, Output

_writing = threading.Lock()  # each camera has a thread that writes


class Lines(Output):
    name = "stdout"
    local = True

    def __init__(self, as_json: bool, on_closed: Callable[[], None]) -> None:
        super().__init__()
        self._as_json, self._on_closed = as_json, on_closed
        self._stream = sys.stdout
        self._anonymous = _is_journal(self._stream)

    def handle(self, event: Event) -> None:
        record = self.as_dict(event)
        line = json.dumps(record) if self._as_json else describe(record, self._anonymous)
        try:
            self._write(line + "\n")
        except BrokenPipeError:
            self._on_closed()
        else:
            self.succeeded()

    def _write(self, text: str) -> None:
        try:
            descriptor = self._stream.fileno()
        except OSError:  # not a real file
            self._stream.write(text)
            return
        # Past Python's buffer: a thread that blocks while it holds the buffer's lock would hang the exit.
        data = text.encode(self._stream.encoding, "backslashreplace")
        with _writing:
            while data:
                data = data[os.write(descriptor, data) :]


def _is_journal(stream: TextIO) -> bool:
    """Nothing can be taken out of systemd's journal again, so it must never hold a name."""
    try:
        status = os.fstat(stream.fileno())
    except OSError:
        return False
    return os.environ.get("JOURNAL_STREAM") == f"{status.st_dev}:{status.st_ino}"


def describe(record: dict[str, Any], anonymous: bool = False) -> str:
    if anonymous:
        record = {key: value for key, value in record.items() if key not in ("snapshot", "clip")}
        record["name"] = record.get("name") and "someone known"
    when = f"{record['position']:8.2f} s" if "position" in record else record["time"][:19].replace("T", " ")
    words = [] if record["camera"] == ONLY_CAMERA else [record["camera"]]
    if record["track"] is not None:
        words.append(f"visit {record['track']}")
    if record.get("name") or record["event"] == "identified":
        words.append(record["name"] or "a stranger")
    if record["event"] == "enter":
        words.append(f"{record['box'][3]:.0f} px, looking {record['direction']}")
    if record["event"] in ENDS:
        words.append(f"{record['duration']:.1f} s")
    words += [record[key] for key in ("source", "reason", "snapshot", "clip") if key in record]
    return printable(f"{when}  {record['event']:<10}  {', '.join(words)}".rstrip())
