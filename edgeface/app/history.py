"""The table of visits, in SQLite.

A write appends a few pages to a log and waits for no disk, which spares an SD card. Visits are in the order
in which they were recorded, whatever the clock said.
"""

import json
import logging
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

from edgeface.common.files import make_folder
from edgeface.errors import EdgefaceError, SettingError

log = logging.getLogger(__name__)

FILE = "history.sqlite"
DAMAGED = "history.damaged"
Kind = Literal["face", "motion", "not-a-face"]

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
        clock_error REAL NOT NULL DEFAULT 0    -- how far behind the clock turned out to be
    );
    CREATE INDEX by_start ON visits (start);
    CREATE INDEX by_name ON visits (name, kind);
    CREATE INDEX by_camera ON visits (camera);
    CREATE TABLE faces (
        id TEXT PRIMARY KEY REFERENCES visits (id) ON DELETE CASCADE,
        crop TEXT,                          -- where the head is in a snapshot of the whole frame
        decoy BLOB,
        features TEXT,                      -- the network that made the signature
        signature BLOB                      -- float16; empty if the picture has no usable face
    );
    CREATE TABLE deleted (id TEXT NOT NULL UNIQUE);  -- lately, so files that are still to come go too
    CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    """,
)


class HistoryError(EdgefaceError):
    """The history cannot be read or written at present."""


class Visit(NamedTuple):
    id: str
    kind: Kind
    camera: str
    start: float
    end: float | None = None
    name: str | None = None
    match: float | None = None
    snapshot: str | None = None
    clip: str | None = None
    track: int | None = None
    number: int | None = None  # its place in the history

    def as_dict(self) -> dict[str, Any]:
        shown = {key: value for key, value in self._asdict().items() if key not in ("track", "number")}
        return shown | {"start": _iso(self.start), "end": None if self.end is None else _iso(self.end)}


_COLUMNS = ", ".join(f'"{field}"' for field in Visit._fields)


def among(column: str) -> str:
    """The condition that a column's value is in a list, which is passed as one parameter."""
    return f"{column} IN (SELECT value FROM json_each(?))"


class History:
    """Threads may share it. Without a folder it is kept in memory.

    The file is opened at first use, and again after a failure, so a full disk is only a delay.
    """

    def __init__(self, folder: Path | None, read_only: bool = False) -> None:
        self._path = folder / FILE if folder else None
        self._read_only = read_only
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None

    def run(self, statement: str, *values: object) -> list[Any]:
        """The rows of one statement. Lists, sets and dictionaries are passed as JSON."""
        given = [json.dumps(v, default=list) if isinstance(v, list | set | dict) else v for v in values]
        with self._connected() as connection:
            return connection.execute(statement, given).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._connected() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield

    def where(self, condition: str, *values: object, limit: int = -1) -> list[Visit]:
        """The latest first."""
        statement = f"SELECT {_COLUMNS} FROM visits WHERE {condition} ORDER BY number DESC LIMIT ?"
        return [Visit(*row) for row in self.run(statement, *values, limit)]

    def get(self, visit: str) -> Visit | None:
        return next(iter(self.where("id = ?", visit)), None)

    def find(
        self,
        name: str | None = None,
        kind: str | None = None,
        camera: str | None = None,
        since: float | None = None,
        until: float | None = None,
        before: int | None = None,
        limit: int = -1,
    ) -> list[Visit]:
        """`kind` is a visit's, or "stranger". What is not a face is found only by asking for it."""
        # A plus keeps SQLite off the index of that column. Times narrow best, then names, then cameras.
        plus = "+" if since is not None and until is not None else ""
        tests: dict[str, object] = {
            f"{plus}name = ? AND kind = 'face'": name,
            f"{'+' if name or kind else plus}camera = ?": camera,
            "start >= ?": since,
            "start < ?": until,
            "number < ?": before,
        }
        given = {test: value for test, value in tests.items() if value is not None}
        if kind is None:
            given["kind != ?"] = "not-a-face"
        else:
            given[f"{plus}name IS NULL AND kind = ?"] = "face" if kind == "stranger" else kind
        return self.where(" AND ".join(given), *given.values(), limit=limit)

    def add(self, visits: Iterable[Visit]) -> None:
        """Those that are there already stay as they are."""
        places = ", ".join("?" * len(Visit._fields))
        with self._connected() as connection:
            connection.executemany(f"INSERT OR IGNORE INTO visits ({_COLUMNS}) VALUES ({places})", visits)

    def distinct(self, column: Literal["name", "camera"]) -> list[str]:
        """In order. It hops along the index, where DISTINCT would read all of it."""
        values = [""]
        while following := self.run(f"SELECT min({column}) FROM visits WHERE {column} > ?", values[-1])[0][0]:
            values.append(following)
        return values[1:]

    def setting(self, key: str) -> Any:
        rows = self.run("SELECT value FROM settings WHERE key = ?", key)
        return json.loads(rows[0][0]) if rows else None

    def set(self, key: str, value: object) -> None:
        self.run("INSERT OR REPLACE INTO settings VALUES (?, ?)", key, json.dumps(value))

    def scrub(self) -> None:
        """Leave nothing that was deleted in any file: not in a free page, and not in the log."""
        if self._path:
            self._path.with_name(DAMAGED).unlink(missing_ok=True)
        self.run("VACUUM")
        if self.run("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            raise HistoryError(f"{self._path}: another program is reading it, so its log was not emptied")

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                if self._path and not self._path.exists():  # someone has emptied the folder
                    self.close()
                self._connection = self._connection or self._open()
                yield self._connection
            except sqlite3.Error as error:
                code = getattr(error, "sqlite_errorname", "")
                if code in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
                    self._set_aside()
                cause = "the disk is full" if code == "SQLITE_IOERR_SHMSIZE" else error
                raise HistoryError(f"{self._path}: {cause}") from None

    def _open(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._address(), 10, isolation_level=None, check_same_thread=False, uri=True
        )
        try:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > len(MIGRATIONS):
                raise SettingError(f"{self._path}: version {version} needs a newer edgeface")
            if not self._read_only:
                connection.executescript(
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;"
                    "PRAGMA secure_delete = ON"
                )
                for reached, script in enumerate(MIGRATIONS[version:], version + 1):
                    connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {reached}; COMMIT")
        except BaseException:
            connection.close()
            raise
        return connection

    def _address(self) -> str:
        if self._path is None:
            return ":memory:"
        address = self._path.absolute().as_uri()
        if self._read_only:
            # With nothing in its log, it can be read even where nothing can be written.
            wal = Path(f"{self._path}-wal")
            return f"{address}?{'mode=ro' if wal.exists() and wal.stat().st_size else 'immutable=1'}"
        try:
            make_folder(self._path.parent, 0o750)
        except OSError as error:
            raise HistoryError(f"{self._path.parent}: {error.strerror}") from None
        return address

    def _set_aside(self) -> None:
        if self._path and not self._read_only and self._path.exists():
            self.close()
            self._path.replace(self._path.with_name(DAMAGED))
            log.warning("%s is damaged; it is kept as %s, and a new one is begun", self._path, DAMAGED)


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="milliseconds")
