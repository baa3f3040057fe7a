import subprocess
import sys

import pytest

from edgeface.common import memory

SYSTEM = {"/proc/meminfo": "MemAvailable:  1000 kB", "/proc/self/status": "RssAnon:\t 7 kB\nRssFile:\t 1 kB"}
VERSION_2 = {
    "/proc/self/cgroup": "0::/system.slice/edgeface.service",
    "/sys/fs/cgroup/system.slice/edgeface.service/memory.max": "max",
    "/sys/fs/cgroup/system.slice/memory.max": "9024",
    "/sys/fs/cgroup/system.slice/memory.stat": "anon 3000\nanon_thp 1",
}
VERSION_1 = {
    "/proc/self/cgroup": "4:memory:/docker/abc\n0::/",
    "/sys/fs/cgroup/memory/memory.limit_in_bytes": "9024",
    "/sys/fs/cgroup/memory/memory.stat": "rss 1\ntotal_rss 2000",
}


@pytest.mark.parametrize(
    ("files", "free"),
    [({}, float("inf")), (SYSTEM, 999 * 1024), (SYSTEM | VERSION_2, 5000), (SYSTEM | VERSION_1, 6000)],
)
def test_the_tightest_limit_counts(monkeypatch, files, free):
    monkeypatch.setattr(memory, "_text", lambda file: files.get(str(file), ""))
    assert memory.free_memory() == free


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's memory is read")
def test_a_limit_on_resident_memory_is_kept_to():
    script = "from edgeface.common.memory import *; limit_memory(90e6); print(free_memory())"
    assert 40e6 < float(subprocess.check_output([sys.executable, "-c", script])) < 90e6
