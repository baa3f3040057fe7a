"""The program that enrols for `builder`: an order as a line of JSON on stdin, and a report on stdout."""

import json
import os
import queue
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from edgeface.detector import Detector
from edgeface.errors import EdgefaceError
from edgeface.recognition.household import update


def enrol(order: dict[str, Any]) -> dict[str, Any]:
    folder, gallery = Path(order["folder"]), Path(order["gallery"])
    features = order["features"] and Path(order["features"])
    try:
        report = update(folder, gallery, order["remove"], order["rename"], Detector(order["model"]), features)
    except (EdgefaceError, OSError) as error:
        return {"error": str(error)}
    remarks = {str(file): f"Not used: {reason}" for file, reason in report.skipped.items()}
    for doubt in report.doubts:
        remarks[str(doubt.file)] = f"Looks like {doubt.other}" if doubt.other else "Unlike the others"
    return {"remarks": remarks}


def main() -> None:
    with suppress(OSError):  # if memory runs out, Linux ends this process and spares the cameras
        Path("/proc/self/oom_score_adj").write_text("1000")
    orders: queue.SimpleQueue[str] = queue.SimpleQueue()

    def listen() -> None:
        for line in sys.stdin:
            orders.put(line)
        os._exit(0)  # at once: the folder may have a new owner, whose gallery this one must not replace

    threading.Thread(target=listen, daemon=True).start()
    while True:
        print(json.dumps(enrol(json.loads(orders.get()))), flush=True)


if __name__ == "__main__":
    main()
