"""How much is kept, and for how long."""

import logging
from dataclasses import dataclass

from edgeface.storage.archive import IN_MEMORY, Archive
from edgeface.storage.clock import DAY
from edgeface.storage.names import parse_name
from edgeface.storage.state import State

log = logging.getLogger(__name__)

DEFAULT_MB = 1000.0
MOST_VISITS = 250_000  # visits without files are not reached by the cap on size


@dataclass(frozen=True)
class Limits:
    max_mb: float | None = None  # None keeps the limit that the folder last had
    keep_days: float | None = None
    keep_strangers_days: float | None = None

    @property
    def shortest_days(self) -> float | None:
        return min(filter(None, (self.keep_days, self.keep_strangers_days)), default=None)

    @property
    def period(self) -> float:
        """Seconds between sweeps."""
        return min(600.0, (self.shortest_days or 1) * DAY / 10)


def choose_cap(limits: Limits, state: State, used: int) -> int | None:
    """In bytes. None for a folder that has outgrown the default under a limit that it never recorded."""
    default = DEFAULT_MB if used <= 1.05e6 * DEFAULT_MB else None
    state.max_mb = limits.max_mb or state.max_mb or default
    return round(state.max_mb * 1e6) if state.max_mb else None


def expire_visits(archive: Archive, limits: Limits, now: float) -> None:
    for key, days in (("keep_days", limits.keep_days), ("keep_strangers_days", limits.keep_strangers_days)):
        old = archive.history.expired(now - days * DAY, key != "keep_days") if days else []
        archive.delete([v for v in old if v.id not in archive.active], f"older than storage.{key}")
    limit_count(archive)


def limit_count(archive: Archive) -> None:
    most = MOST_VISITS if archive.files else IN_MEMORY
    beyond = [visit for visit in archive.history.beyond(most) if visit.id not in archive.active]
    archive.delete(beyond, f"the history holds {most:,} at most")


def expire_samples(archive: Archive, limits: Limits, now: float) -> None:
    """They may show anyone, so they get the shorter limit."""
    if not (archive.files and (days := limits.shortest_days)):
        return
    samples = [entry.file for entry in archive.files.listing() if entry.file.startswith("samples/")]
    if old := [file for file in samples if parse_name(file)[0].timestamp() < now - days * DAY]:
        archive.remove_files(old)
        log.info("deleted samples (%d): older than %g days", len(old), days)
