"""The SQLite file: its schema, its connection, and what happens when it is damaged.

A write appends a few pages to a log and waits for no disk, which spares an SD card.
"""

import json
import logging
import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from edgeface.errors import SettingError
from edgeface.storage.errors import StorageError
from edgeface.storage.files import damaged_name, sync

log = logging.getLogger(__name__)

FILE = "history.sqlite"
HEADER_BYTES = 100
CHECKED_BYTES = 30_000_000  # in a larger file, damage is left to be found by the query that meets it

# Where it was not recorded who was in view together, the times of the visits that meet {condition} decide.
LINK_BY_TIME = """
    WITH pairs AS (
        SELECT earlier.id AS first, later.id AS second
        FROM visits AS earlier CROSS JOIN visits AS later INDEXED BY by_start  -- any other plan is quadratic
        ON later.camera = earlier.camera AND later.id != earlier.id
        AND later.start BETWEEN earlier.start AND coalesce(earlier."end", earlier.start + 10)
        WHERE {condition}
    )
    INSERT OR IGNORE INTO companions SELECT first, second FROM pairs UNION SELECT second, first FROM pairs
"""

# The script at index n takes a database from version n to n + 1. A released one is never edited.
MIGRATIONS = (
    """
    CREATE TABLE visits (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        kind TEXT NOT NULL,
        camera TEXT NOT NULL,
        start REAL NOT NULL,                -- seconds since 1970, as are the other times
        "end" REAL,                         -- null while it lasts, and if it was cut short
        name TEXT,
        "match" REAL,
        snapshot TEXT,                      -- this and the clip are relative to the storage folder
        clip TEXT,
        track INTEGER,
        corrected INTEGER NOT NULL DEFAULT 0,  -- a person gave the name, so no event changes it
        clock_error REAL NOT NULL DEFAULT 0    -- how far behind the clock is known to have been
    );
    CREATE INDEX by_start ON visits (start);
    CREATE INDEX by_name ON visits (name, kind);
    CREATE INDEX by_camera ON visits (camera);
    CREATE TABLE faces (
        id TEXT PRIMARY KEY REFERENCES visits (id) ON DELETE CASCADE,
        crop TEXT,                          -- where the head is in a snapshot of the whole frame
        decoy BLOB,
        features TEXT,                      -- the network that made the embedding
        signature BLOB                      -- the embedding in float16; empty if there is no usable face
    );
    CREATE TABLE deleted (id TEXT NOT NULL UNIQUE);  -- lately, so files that are still to come go too
    CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    """,
    f"""
    -- A visit's number is now its start in microseconds, or as much more as keeps the order of recording.
    -- That leaves room for old files that are taken in later.
    UPDATE visits SET number = renumbered.number FROM (
        SELECT id, number + max(0, max(CAST(start * 1e6 AS INTEGER)) OVER (ORDER BY number))
        AS number FROM visits
    ) AS renumbered WHERE visits.id = renumbered.id;
    ALTER TABLE visits ADD batch TEXT;                          -- shared by visits that were named together
    ALTER TABLE visits ADD recovered INTEGER NOT NULL DEFAULT 0;  -- known only from files' names
    CREATE INDEX by_clip ON visits (clip) WHERE clip IS NOT NULL;
    CREATE TABLE companions (               -- the visit `id` may be seen in the pictures of `seen_with`
        id TEXT NOT NULL,
        seen_with TEXT NOT NULL,
        UNIQUE (id, seen_with)
    );
    CREATE TABLE held (                     -- what "Not a face" took from a visit, for undoing it
        id TEXT PRIMARY KEY REFERENCES visits (id) ON DELETE CASCADE,
        name TEXT NOT NULL,
        picture BLOB
    );
    CREATE TABLE outbox (                   -- events that wait for the MQTT broker
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        camera TEXT NOT NULL,
        id TEXT,
        name TEXT,
        record TEXT NOT NULL,
        picture BLOB
    );
    {LINK_BY_TIME.format(condition="1")};
    """,
)


class Database:
    """Threads may share it. Without a folder it is kept in memory."""

    def __init__(self, folder: Path | None) -> None:
        self.path = folder / FILE if folder else None
        self.problem = "the history is not open"  # what a statement is told while it is closed
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self.is_damaged = False

    @property
    def is_open(self) -> bool:
        return self._connection is not None and not self.is_damaged

    def open(self) -> None:
        """For writing. A damaged file is set aside, and what can be read of it goes into a new one."""
        with self._lock:
            self.close()
            self._open()

    def open_read_only(self) -> None:
        """It changes no file. An earlier version is migrated in memory."""
        assert self.path
        # With nothing in its log, it can be read even where nothing can be written.
        wal = Path(f"{self.path}-wal")
        mode = "mode=ro" if wal.exists() and wal.stat().st_size else "immutable=1"
        with self._lock, self._translating():
            self._connection = stored = _connect(f"{self.path.absolute().as_uri()}?{mode}")
            if self._version(stored) < len(MIGRATIONS):
                with closing(stored):
                    self._connection = _connect(":memory:")
                    stored.backup(self._connection)
                _migrate(self._connection, self._version(self._connection))

    def run(self, statement: str, *values: object) -> list[Any]:
        """The rows of one statement. Lists, sets and dictionaries are passed as JSON."""
        given = [json.dumps(v, default=list) if isinstance(v, list | set | dict) else v for v in values]
        with self._lock, self._translating():
            return self._connected().execute(statement, given).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock, self._translating(), self._connected() as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def _connected(self) -> sqlite3.Connection:
        if self._connection is None:
            raise StorageError(self.problem)
        return self._connection

    def _open(self) -> None:
        with self._translating():
            if self.path:
                self._replace_if_damaged(self.path)
            connection = _connect(self.path.absolute().as_uri() if self.path else ":memory:")
            try:
                version = self._version(connection)
                connection.executescript(
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;"
                    "PRAGMA secure_delete = ON"
                )
                self._check(connection)
                _migrate(connection, version)
            except BaseException:
                connection.close()
                raise
            self._connection = connection

    def _check(self, connection: sqlite3.Connection) -> None:
        small = self.path and self.path.stat().st_size <= CHECKED_BYTES
        if small and connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            self.is_damaged = True
            raise StorageError(f"{self.path} is damaged")

    def _version(self, connection: sqlite3.Connection) -> int:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            raise SettingError(f"{self.path}: version {version} needs a newer edgeface")
        return version

    def _replace_if_damaged(self, path: Path) -> None:
        rebuilt = path.with_suffix(".rebuilt")
        if self.is_damaged and path.exists():
            rebuilt.unlink(missing_ok=True)
            _salvage(path, rebuilt)
            kept = damaged_name(path.parent, "history")
            with suppress(FileNotFoundError):
                Path(f"{path}-wal").replace(f"{kept}-wal")
            path.replace(kept)
            log.warning(
                "%s is damaged. It is kept as %s; what can be read goes into a new one", path, kept.name
            )
        self.is_damaged = False
        if rebuilt.exists() and not path.exists():
            rebuilt.replace(path)
        for leftover in (rebuilt, path.with_suffix(".copy")):
            leftover.unlink(missing_ok=True)

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorname", "")
            self.is_damaged |= code.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT"))
            self.problem = f"{self.path}: {'the disk is full' if code == 'SQLITE_IOERR_SHMSIZE' else error}"
            raise StorageError(self.problem) from None


def _connect(address: str) -> sqlite3.Connection:
    return sqlite3.connect(address, timeout=2, isolation_level=None, check_same_thread=False, uri=True)


def _migrate(connection: sqlite3.Connection, version: int, last: int = len(MIGRATIONS)) -> None:
    for reached, script in enumerate(MIGRATIONS[version:last], version + 1):
        connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {reached}; COMMIT")


def _tables(connection: sqlite3.Connection) -> set[str]:
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    return {name for (name,) in connection.execute(query)}


def _salvage(damaged: Path, target: Path) -> None:
    """Copy every row that can be read without an index into a new database of the same version."""
    with closing(_connect(target.absolute().as_uri())) as new:
        new.execute("PRAGMA journal_mode = OFF")
        _migrate(new, 0, 1)
        copy = damaged.with_suffix(".copy")
        shutil.copyfile(damaged, copy)
        header = bytearray(target.read_bytes()[:HEADER_BYTES])
        header[28:32] = bytes(4)  # without a count of pages, SQLite goes by the file's size
        with copy.open("r+b") as file:
            file.write(header)
        with closing(_connect(f"{copy.absolute().as_uri()}?immutable=1")) as old:
            tables: set[str] = set()
            with suppress(sqlite3.DatabaseError):
                tables = _tables(old)
            for version in range(1, len(MIGRATIONS)):
                if tables - _tables(new):
                    _migrate(new, version, version + 1)
            new.execute("BEGIN")
            for table in tables & _tables(new):
                for row in _readable_rows(old, table):
                    with suppress(sqlite3.IntegrityError):
                        new.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
            new.execute("COMMIT")
    sync(target)


def _readable_rows(connection: sqlite3.Connection, table: str) -> Iterator[tuple[Any, ...]]:
    """From each end of the table up to the damage."""
    for direction in ("ASC", "DESC"):
        with suppress(sqlite3.DatabaseError):
            yield from connection.execute(f"SELECT * FROM {table} ORDER BY rowid {direction}")
            return
