"""A program run for each event, without a shell, with the event as a line of JSON on stdin."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import suppress

from edgeface.errors import SettingError
from edgeface.tracking.events import Event
from edgeface.watch.config import CommandConfig
from edgeface.watch.outputs.base import Output, OutputError

STDERR = 2


class Command(Output):
    name = "command"

    def __init__(self, config: CommandConfig) -> None:
        if shutil.which(config.run[0]) is None:
            raise SettingError(
                f"command.run: cannot run {config.run[0]!r}; each argument is a list item of its own"
            )
        super().__init__()
        self._config = config
        self._process: subprocess.Popen[bytes] | None = None
        # With systemd's variables, a child could speak for the service.
        self._environment = {
            k: v for k, v in os.environ.items() if not k.startswith(("NOTIFY_", "WATCHDOG_"))
        }

    def handle(self, event: Event) -> None:
        if event.kind not in self._config.events:
            return
        run, line = self._config.run, json.dumps(self.as_dict(event)).encode() + b"\n"
        # Its stdout must not mix with the events. Its own session lets a timeout end its children too.
        with subprocess.Popen(
            run, stdin=subprocess.PIPE, stdout=STDERR, env=self._environment, start_new_session=True
        ) as self._process:
            try:
                self._process.communicate(line, self._config.timeout)
            except subprocess.TimeoutExpired:
                self._kill()
                raise OutputError(f"{run[0]} was stopped after {self._config.timeout:g} s") from None
        if self._process.returncode:
            raise OutputError(f"{run[0]} ended with status {self._process.returncode}")
        self.succeeded()

    def abandon(self) -> None:
        super().abandon()
        self._kill()

    def _kill(self) -> None:
        if self._process is not None and self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
