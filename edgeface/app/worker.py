"""Enrolling for `builder`. As a program, it reads its order from stdin and prints its report, as JSON."""

import json
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import Image

from edgeface.app.photographs import BoundedSampler
from edgeface.common.memory import limit_memory
from edgeface.comparison import Comparer
from edgeface.detector import Detector
from edgeface.images.pixels import MAX_PIXELS
from edgeface.recognition.enrolment import Features
from edgeface.recognition.household import update


def enrol(
    order: dict[str, Any],
    detector: Detector | None = None,
    comparer: Comparer | None = None,
    before_file: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """The service lends its `detector`, and its `comparer` of the shipped features, and may pause or stop
    the work in `before_file`.
    """

    def sampler(chosen: Features) -> BoundedSampler:
        return BoundedSampler(
            detector or Detector(order["model"]), comparer or Comparer(model=chosen.model), before_file
        )

    folder, gallery = Path(order["folder"]), Path(order["gallery"])
    features = order["features"] and Path(order["features"])
    try:
        report = update(folder, gallery, order["remove"], order["rename"], features=features, sampler=sampler)
    except Exception as error:  # whatever it is, the page shows it and the cameras go on
        return {"error": str(error) or type(error).__name__}
    remarks = {str(file): f"Not used: {reason}" for file, reason in report.skipped.items()}
    for doubt in report.doubts:
        remarks[str(doubt.file)] = f"Looks like {doubt.other}" if doubt.other else "Unlike the others"
    return {"remarks": remarks}


def main() -> None:
    with suppress(OSError):  # if memory runs out, Linux ends this process and spares the cameras
        Path("/proc/self/oom_score_adj").write_text("1000")
    order = json.loads(sys.stdin.readline())
    limit_memory(order["room"])
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # as the command sets it

    def end_with_the_parent() -> None:
        sys.stdin.read()
        os._exit(0)  # at once: the folder may have a new owner, whose gallery this one must not replace

    threading.Thread(target=end_with_the_parent, daemon=True).start()
    print(json.dumps(enrol(order)), flush=True)
    os._exit(0)  # the thread holds stdin, which an orderly exit would wait for


if __name__ == "__main__":
    main()
