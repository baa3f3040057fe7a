"""Keeping the gallery in step with the people's folder.

The worker is this module, run as a program of its own. So it holds up no camera, and its libraries take
memory only while people are being named.
"""

import json
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from edgeface.common.extras import needs
from edgeface.common.files import make_folder
from edgeface.errors import DataError, EdgefaceError

log = logging.getLogger(__name__)

UNFINISHED = ".gallery-is-behind"  # in the people's folder, so that a restart takes the work up
IDLE_SECONDS = 90.0  # for which the worker stays: names come in runs, and starting is most of its work


class Builder:
    def __init__(self, folder: Path, gallery: Path, model: Path | None) -> None:
        self.problem: str | None = None  # why the last build failed
        self.remarks: dict[Path, str] = {}  # on pictures that it skipped or doubted
        self._folder, self._gallery, self._model = folder, gallery, model
        self._building = threading.RLock()
        self._wanted = threading.Lock()  # held from a request until its build begins
        self._worker: subprocess.Popen[str] | None = None
        self._dismissal: threading.Timer | None = None
        self._closed = False

    def resume(self) -> None:
        has_people = self._folder.is_dir() and any(entry.is_dir() for entry in self._folder.iterdir())
        if (self._folder / UNFINISHED).exists() or (has_people and not self._gallery.exists()):
            self.start()

    def start(self) -> None:
        """Build in the background. Requests that come during a build share the next one."""
        with suppress(OSError):
            (self._folder / UNFINISHED).touch()
        if self._wanted.acquire(blocking=False):
            threading.Thread(target=self._build_when_free, name="gallery", daemon=True).start()

    def pause(self) -> threading.RLock:
        """Hold this while folders are moved or deleted."""
        return self._building

    def build(self, remove: Sequence[str] = (), rename: Mapping[str, str] | None = None) -> None:
        """Build now. A failure leaves the gallery as it was, and raises DataError."""
        with self._building:
            paths = {"folder": self._folder, "gallery": self._gallery, "model": self._model}
            report = self._run(json.dumps(paths | {"remove": remove, "rename": rename or {}}, default=str))
            self.problem = report.get("error")
            if self.problem:
                raise DataError(self.problem)
            self.remarks = {Path(file): remark for file, remark in report["remarks"].items()}
            if not self._wanted.locked():
                (self._folder / UNFINISHED).unlink(missing_ok=True)

    def close(self) -> None:
        self._closed = True
        if self._dismissal:
            self._dismissal.cancel()
        if worker := self._worker:
            worker.kill()
        self._dismiss()

    def _build_when_free(self) -> None:
        with self._building:
            self._wanted.release()
            try:
                self.build()
            except DataError as error:
                if not self._closed:
                    log.warning("the gallery is not rebuilt: %s", error)

    def _run(self, order: str) -> dict[str, Any]:
        if self._closed:
            return {"error": "edgeface is stopping"}
        if self._dismissal:
            self._dismissal.cancel()
        try:
            if self._worker is None or self._worker.poll() is not None:
                self._dismiss()
                self._worker = _start_worker()
            print(order, file=self._worker.stdin, flush=True)
            assert self._worker.stdout
            report: dict[str, Any] = json.loads(self._worker.stdout.readline())
        except (OSError, ValueError):
            self._dismiss()
            return {"error": "enrolment ended early; memory may have run out"}
        self._dismissal = threading.Timer(IDLE_SECONDS, self._dismiss)
        self._dismissal.daemon = True
        self._dismissal.start()
        return report

    def _dismiss(self) -> None:
        with self._building:
            worker, self._worker = self._worker, None
            if worker:
                with suppress(OSError), worker:
                    worker.kill()


def _start_worker() -> "subprocess.Popen[str]":
    # It must be this very edgeface, wherever that was imported from.
    path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"},
        process_group=0,  # out of reach of Ctrl-C; it ends when its input does
    )


def _build(order: dict[str, Any]) -> dict[str, Any]:
    from edgeface.detector import Detector

    folder = Path(order["folder"])
    try:
        with needs("train"):
            from edgeface.recognition.household import update

            make_folder(folder, 0o750)
            detector = Detector(order["model"])
            report = update(folder, Path(order["gallery"]), order["remove"], order["rename"], detector)
    except (EdgefaceError, OSError) as error:
        return {"error": str(error)}
    remarks = {str(file): f"Not used: {reason}" for file, reason in report.skipped.items()}
    for doubt in report.doubts:
        remarks[str(doubt.file)] = f"Looks like {doubt.other}" if doubt.other else "Unlike the others"
    return {"remarks": remarks}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(_build(json.loads(line))), flush=True)
