"""Enrolling for `builder`. As a program, it reads its order from stdin and prints its report, as JSON."""

import json
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from edgeface.detector import Detector
from edgeface.recognition.enrolment import shipped_features
from edgeface.recognition.household import update


def enrol(order: dict[str, Any], detector: Detector | None = None) -> dict[str, Any]:
    folder, gallery = Path(order["folder"]), Path(order["gallery"])
    features = order["features"] and Path(order["features"])
    try:
        # The shipped detector is left to `update`, which frees it once the pictures are read.
        detector = detector or (Detector(order["model"]) if order["model"] else None)
        report = update(folder, gallery, order["remove"], order["rename"], detector, features)
    except Exception as error:  # whatever it is, the page shows it and the cameras go on
        return {"error": str(error) or type(error).__name__}
    finally:
        shipped_features.cache_clear()  # megabytes that a service has better use for
    remarks = {str(file): f"Not used: {reason}" for file, reason in report.skipped.items()}
    for doubt in report.doubts:
        remarks[str(doubt.file)] = f"Looks like {doubt.other}" if doubt.other else "Unlike the others"
    return {"remarks": remarks}


def main() -> None:
    with suppress(OSError):  # if memory runs out, Linux ends this process and spares the cameras
        Path("/proc/self/oom_score_adj").write_text("1000")
    order = json.loads(sys.stdin.readline())

    def end_with_the_parent() -> None:
        sys.stdin.read()
        os._exit(0)  # at once: the folder may have a new owner, whose gallery this one must not replace

    threading.Thread(target=end_with_the_parent, daemon=True).start()
    print(json.dumps(enrol(order)), flush=True)
    os._exit(0)  # the thread holds stdin, which an orderly exit would wait for


if __name__ == "__main__":
    main()
