"""Count a script's instructions under tests/rigs/arm-python, which runs it again with `--emulated`."""

import os
import re
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

RIG = Path(__file__).resolve().parents[1] / "tests" / "rigs" / "arm-python"
CPUS = ("a53", "a72", "a76")

Job = Callable[[], object]


def counted(name: str, job: Job) -> None:
    """The rig prints the instructions between one getppid and the next, so every second count is a job's."""
    os.getppid()
    job()
    os.getppid()
    print(name)


def count(script: str, cpu: str, arguments: Sequence[str]) -> dict[str, float]:
    """The mean instructions of the `counted` jobs of each name."""
    command = [str(RIG), "--cpu", cpu, "--count", script, "--emulated", *arguments]
    child = subprocess.run(command, capture_output=True, text=True)
    if child.returncode:
        raise SystemExit(child.stderr)
    counts: dict[str, list[int]] = {}
    readings = re.findall(r"^insns (\d+)$", child.stderr, re.MULTILINE)[1::2]
    for name, reading in zip(child.stdout.splitlines(), readings, strict=True):
        counts.setdefault(name, []).append(int(reading))
    return {name: float(np.mean(values)) for name, values in counts.items()}
