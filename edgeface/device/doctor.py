"""Running the doctor's checks. Each gets a process of its own, since what it tries may crash or hang."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from edgeface.device.doctor_checks import CHECKS, SERVICE_CONFIG, SERVICE_FOLDER, Finding, reinstall

CHECK_TIMEOUT = 90.0  # seconds for a check; a Zero 2 with a cold SD card is slow to import


def diagnose(config: Path | None = None, camera: bool = True) -> Iterator[tuple[str, Finding]]:
    """Each check's name and findings. A check is left out when one that it builds on found a problem."""
    failed: set[str] = set()
    for name, check in CHECKS.items():
        if failed.intersection(check.builds_on) or (name == "camera" and not camera):
            failed.add(name)
            continue
        for finding in _run_in_subprocess(name, config):
            if finding.status == "problem":
                failed.add(name)
            yield name, finding


def _run_in_subprocess(name: str, config: Path | None) -> list[Finding]:
    command = [sys.executable, "-P", "-m", "edgeface.device.doctor", name, *([str(config)] if config else [])]
    # Relative paths in the service's configuration start from the service's folder.
    folder = SERVICE_FOLDER if config == SERVICE_CONFIG and os.access(SERVICE_FOLDER, os.X_OK) else None
    advice = CHECKS[name].advice
    try:
        child = subprocess.run(command, capture_output=True, cwd=folder, timeout=CHECK_TIMEOUT)
    except subprocess.TimeoutExpired:
        return [Finding("problem", f"no answer in {CHECK_TIMEOUT:g} s", advice or "Reboot, and try again.")]
    if child.returncode == 0:
        return [Finding(*row) for row in json.loads(child.stdout.splitlines()[-1])]
    if child.returncode < 0:
        cause = f"crashed: {signal.strsignal(-child.returncode)}"
    else:
        cause = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return [Finding("problem", cause, advice or reinstall())]


if __name__ == "__main__":
    findings = list(CHECKS[sys.argv[1]].run(Path(sys.argv[2]) if sys.argv[2:] else None))
    print(f"\n{json.dumps(findings)}")  # on a line of its own, whatever a driver has printed
