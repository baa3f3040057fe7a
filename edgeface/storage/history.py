"""Every query of the history. Anyone may read it; only the store calls the methods that write."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

import numpy as np

from edgeface.common.arrays import Floats
from edgeface.storage.database import LINK_BY_TIME, Database
from edgeface.storage.errors import StorageError

Kind = Literal["face", "motion", "not-a-face"]
Box = tuple[int, int, int, int]  # left, top, right, bottom

MOST_REMEMBERED = 1000  # ids of deleted visits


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
    number: int | None = None  # its place in the history, whatever the clock said
    batch: str | None = None  # shared by the visits that a user named together

    def as_dict(self) -> dict[str, Any]:
        shown = {k: value for k, value in self._asdict().items() if k not in ("track", "number", "batch")}
        return shown | {"start": _iso(self.start), "end": None if self.end is None else _iso(self.end)}


class FaceData(NamedTuple):
    crop: Box | None = None  # where the head is, if the snapshot is the whole frame
    decoy: bytes | None = None
    features: str | None = None  # the network that made the embedding
    embedding: Floats | None = None


class Unsent(NamedTuple):
    """An event that waits for the MQTT broker."""

    number: int
    record: dict[str, Any]
    picture: bytes | None


_COLUMNS = ", ".join(f'"{field}"' for field in Visit._fields)
_AMONG = "IN (SELECT value FROM json_each(?))"  # a list, passed as one parameter


class History:
    """Threads may share it. Lists of visits have the latest first."""

    def __init__(self, database: Database) -> None:
        self._database, self._run = database, database.run

    def close(self) -> None:
        self._database.close()

    # Reading

    def get(self, visit: str) -> Visit | None:
        return next(iter(self._where("id = ?", visit)), None)

    def get_many(self, ids: Iterable[str]) -> list[Visit]:
        """Those that exist, in the order given."""
        wanted = list(dict.fromkeys(ids))
        found = {visit.id: visit for visit in self._where(f"id {_AMONG}", wanted)}
        return [found[key] for key in wanted if key in found]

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
        if kind in (None, "face"):
            given["kind = ?" if kind else "kind != ?"] = kind or "not-a-face"
        else:
            given[f"{plus}name IS NULL AND kind = ?"] = "face" if kind == "stranger" else kind
        return self._where(" AND ".join(given), *given.values(), limit=limit)

    def count(self, name: str) -> int:
        return int(self._run("SELECT count(*) FROM visits WHERE name = ?", name)[0][0])

    def names(self) -> list[str]:
        return self._distinct("name")

    def cameras(self) -> list[str]:
        return self._distinct("camera")

    def in_batch(self, batch: str) -> list[Visit]:
        return self._where("batch = ?", batch)

    def crop(self, visit: str) -> Box | None:
        text = self._one("SELECT crop FROM faces WHERE id = ?", visit)
        return tuple(json.loads(text)) if text else None

    def decoy(self, visit: str) -> bytes | None:
        return self._one("SELECT decoy FROM faces WHERE id = ?", visit) or None

    def decoys(self, camera: str, limit: int) -> list[tuple[Visit, bytes]]:
        """Of the faces that are not marked."""
        return self._with_face("decoy", "camera = ? AND kind = 'face'", camera, limit=limit)

    def embedding(self, visit: str, features: str) -> Floats | None:
        packed = self._one("SELECT signature FROM faces WHERE id = ? AND features = ?", visit, features)
        return _unpack(packed) if packed else None

    def embeddings(self, name: str | None, features: str, limit: int) -> list[tuple[Visit, Floats]]:
        """Of a person's visits, or with None, of strangers'."""
        condition = "name IS ? AND kind = 'face' AND features = ?"
        rows = self._with_face("signature", condition, name, features, limit=limit)
        vectors = _unpack(b"".join(packed for _, packed in rows)).reshape(len(rows), -1) if rows else ()
        return [(visit, vector) for (visit, _), vector in zip(rows, vectors, strict=True)]

    def without_embedding(self, features: str, latest: int) -> list[Visit]:
        """Of so many strangers' visits and so many others, those that this network has not seen."""
        some = "SELECT * FROM (SELECT number FROM visits WHERE kind = 'face' {} ORDER BY number DESC LIMIT ?)"
        return self._where(
            f"number IN ({some.format('AND name IS NULL')} UNION {some.format('')}) AND snapshot IS NOT NULL "
            "AND NOT EXISTS (SELECT 1 FROM faces WHERE faces.id = visits.id AND features = ?)",
            *(latest, latest, features),
        )

    def with_clips(self, files: Collection[str]) -> list[Visit]:
        return self._where(f"clip {_AMONG}", list(files))

    def files(self) -> set[str]:
        return {file for row in self._run("SELECT snapshot, clip FROM visits") for file in row if file}

    def companions(self, ids: Collection[str]) -> list[Visit]:
        """The other visits in whose clips and whole frames these may be seen."""
        others = f"id IN (SELECT seen_with FROM companions WHERE id {_AMONG}) AND id NOT {_AMONG}"
        return self._where(others, list(ids), list(ids))

    def expired(self, before: float, strangers_only: bool) -> list[Visit]:
        """A visit that was recovered from a clip alone may have had a name, so it is no known stranger."""
        stranger = (
            "+name IS NULL AND id NOT IN (SELECT id FROM held) AND NOT (recovered AND snapshot IS NULL)"
        )
        who = stranger if strangers_only else "1"
        return self._where(f"start < ? AND start + clock_error < ? AND {who}", before, before)

    def clock_errors(self) -> dict[str, float]:
        """By visit: how far behind the clock is known to have been, at least."""
        return dict(self._run("SELECT id, clock_error FROM visits WHERE clock_error > 0"))

    def beyond(self, latest: int) -> list[Visit]:
        return self._where("number <= (SELECT number FROM visits ORDER BY 1 DESC LIMIT 1 OFFSET ?)", latest)

    def is_corrected(self, visit: str) -> bool:
        return bool(self._one("SELECT corrected FROM visits WHERE id = ?", visit))

    def deleted(self, ids: Collection[str]) -> set[str]:
        return {key for (key,) in self._run(f"SELECT id FROM deleted WHERE id {_AMONG}", list(ids))}

    def held(self, ids: Collection[str]) -> list[tuple[str, str, bytes | None]]:
        """The id, name and learned picture of those that had a name before they were marked."""
        return self._run(f"SELECT id, name, picture FROM held WHERE id {_AMONG}", list(ids))

    def held_names(self) -> set[str]:
        return {name for (name,) in self._run("SELECT name FROM held")}

    def settings(self) -> dict[str, Any]:
        return {key: json.loads(value) for key, value in self._run("SELECT key, value FROM settings")}

    def unsent(self, camera: str) -> list[Unsent]:
        rows = self._run("SELECT number, record, picture FROM outbox WHERE camera = ? ORDER BY 1", camera)
        return [Unsent(number, json.loads(record), picture) for number, record, picture in rows]

    # Writing

    def record(self, visit: Visit, face: FaceData | None, clock_lead: float = 0.0) -> None:
        """Add a visit or bring it up to date. `clock_lead` is how far ahead the clock seems to be."""
        with self._database.transaction():
            latest = self._one("SELECT max(number) FROM visits") or 0
            number = max(latest + 1, round((visit.start - clock_lead) * 1e6))
            self._insert(visit._replace(number=number), clock_error=max(0.0, -clock_lead))
            self._run(
                "UPDATE visits SET \"end\" = start + ?, track = ?, kind = iif(kind = 'motion', ?, kind) "
                "WHERE id = ?",
                *(None if visit.end is None else visit.end - visit.start, visit.track, visit.kind, visit.id),
            )
            self._run(
                'UPDATE visits SET name = coalesce(?, name), "match" = coalesce(?, "match") '
                "WHERE id = ? AND kind = 'face' AND NOT corrected",
                *(visit.name, visit.match, visit.id),
            )
            if face:
                packed = None if face.embedding is None else _pack(face.embedding)
                row = (visit.id, face.crop and list(face.crop), face.decoy, packed and face.features, packed)
                self._run("INSERT OR REPLACE INTO faces VALUES (?, ?, ?, ?, ?)", *row)

    def recover(self, visits: Collection[Visit]) -> None:
        """Add visits at their place in time. Those that exist only get the files."""
        with self._database.transaction():
            new = [visit for visit in visits if not self.get(visit.id)]
            for visit in new:
                number = round(visit.start * 1e6)
                while self._one("SELECT 1 FROM visits WHERE number = ?", number):
                    number += 1
                self._insert(visit._replace(number=number), recovered=True)
            for visit in visits:
                self.set_file([visit.id], "snapshot", visit.snapshot)
                self.set_file([visit.id], "clip", visit.clip)
            if ids := [visit.id for visit in new]:
                self._run(
                    LINK_BY_TIME.format(condition=f"earlier.id {_AMONG} OR later.id {_AMONG}"), ids, ids
                )

    def drop_orphans(self) -> None:
        """Rows whose visit was lost to damage."""
        for table in ("faces", "held"):
            self._run(f"DELETE FROM {table} WHERE id NOT IN (SELECT id FROM visits)")

    def add_companions(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._run(
            "INSERT OR IGNORE INTO companions "
            "SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(?)",
            list(pairs),
        )

    def set_file(self, ids: Collection[str], column: Literal["snapshot", "clip"], file: str | None) -> None:
        self._run(f"UPDATE visits SET {column} = ? WHERE id {_AMONG}", file, list(ids))

    def drop_files(self, files: Collection[str]) -> list[Visit]:
        """Returns the visits that had them, as they are now."""
        with self._database.transaction():
            return self.get_many(
                visit
                for column in ("snapshot", "clip")
                for (visit,) in self._run(
                    f"UPDATE visits SET {column} = NULL WHERE {column} {_AMONG} RETURNING id", list(files)
                )
            )

    def clear_crop(self, visit: str) -> None:
        self._run("UPDATE faces SET crop = NULL WHERE id = ?", visit)

    def set_embedding(self, visit: str, features: str, embedding: Floats | None) -> None:
        self._run(
            "INSERT INTO faces (id, features, signature) SELECT id, ?, ? FROM visits WHERE id = ? "
            "ON CONFLICT DO UPDATE SET features = excluded.features, signature = excluded.signature",
            *(features, b"" if embedding is None else _pack(embedding), visit),
        )

    def set_starts(self, starts: Mapping[str, float]) -> None:
        with self._database.transaction():
            for visit, start in starts.items():
                self._run(
                    'UPDATE visits SET "end" = "end" - start + ?, start = ?, clock_error = 0 WHERE id = ?',
                    *(start, start, visit),
                )

    def set_name(self, ids: Collection[str], name: str | None, batch: str | None) -> None:
        with self._database.transaction():
            self._run(
                'UPDATE visits SET name = ?, batch = ?, "match" = NULL, corrected = 1 '
                f"WHERE id {_AMONG} AND kind = 'face'",
                *(name, batch, list(ids)),
            )
            self._run(
                "UPDATE outbox SET name = ?, record = json_set(record, '$.name', ?, '$.match', NULL) "
                f"WHERE id {_AMONG} AND name IS NOT NULL",
                *(name, name, list(ids)),
            )

    def rename(self, old: str, new: str) -> None:
        with self._database.transaction():
            for table in ("visits", "held"):
                self._run(f"UPDATE {table} SET name = ? WHERE name = ?", new, old)
            self._run(
                "UPDATE outbox SET name = ?, record = json_set(record, '$.name', ?) WHERE name = ?",
                *(new, new, old),
            )

    def hide(self, visit: Visit, learned: bytes | None) -> None:
        """Make it "not a face", holding on to its name and the picture learned from it."""
        with self._database.transaction():
            if visit.name:
                self._run("INSERT OR IGNORE INTO held VALUES (?, ?, ?)", visit.id, visit.name, learned)
            self._run("UPDATE visits SET kind = 'not-a-face', name = NULL WHERE id = ?", visit.id)

    def unhide(self, ids: Collection[str]) -> None:
        with self._database.transaction():
            self._run(
                "UPDATE visits SET kind = 'face', name = (SELECT name FROM held WHERE held.id = visits.id) "
                f"WHERE id {_AMONG} AND kind = 'not-a-face'",
                list(ids),
            )
            self._run(f"DELETE FROM held WHERE id {_AMONG}", list(ids))

    def delete(self, ids: Sequence[str]) -> None:
        with self._database.transaction():
            for table in ("visits", "companions", "outbox"):
                self._run(f"DELETE FROM {table} WHERE id {_AMONG}", list(ids))
            remembered = list(ids[:MOST_REMEMBERED][::-1])
            self._run("INSERT OR IGNORE INTO deleted SELECT value FROM json_each(?)", remembered)
            self._run(
                "DELETE FROM deleted WHERE rowid <= (SELECT max(rowid) FROM deleted) - ?", MOST_REMEMBERED
            )

    def drop_name(self, name: str) -> None:
        """From the tables beside the visits."""
        for table in ("held", "outbox"):
            self._run(f"DELETE FROM {table} WHERE name = ?", name)

    def set_setting(self, key: str, text: str) -> None:
        self._run("INSERT OR REPLACE INTO settings VALUES (?, ?)", key, text)

    def add_unsent(self, camera: str, record: dict[str, Any], picture: bytes | None) -> int:
        statement = "INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?, ?) RETURNING number"
        return int(self._one(statement, camera, record["id"], record.get("name"), record, picture))

    def drop_unsent(self, numbers: Collection[int]) -> None:
        self._run(f"DELETE FROM outbox WHERE number {_AMONG}", list(numbers))

    def flush(self) -> bool:
        """Write the log into the file and empty it, so that changes last and deleted rows are gone.

        False if another program is reading.
        """
        return not self._run("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]

    def scrub(self) -> None:
        """Leave nothing that was ever deleted: not in a free page, and not in the log."""
        self._run("VACUUM")
        if not self.flush():
            raise StorageError(
                f"{self._database.path}: another program is reading it, so its log is not empty"
            )

    def _insert(self, visit: Visit, clock_error: float = 0.0, recovered: bool = False) -> None:
        places = ", ".join("?" * (len(visit) + 2))
        statement = f"INSERT OR IGNORE INTO visits ({_COLUMNS}, clock_error, recovered) VALUES ({places})"
        self._run(statement, *visit, clock_error, recovered)

    def _one(self, statement: str, *values: object) -> Any:
        return next((row[0] for row in self._run(statement, *values)), None)

    def _where(self, condition: str, *values: object, limit: int = -1) -> list[Visit]:
        statement = f"SELECT {_COLUMNS} FROM visits WHERE {condition} ORDER BY number DESC LIMIT ?"
        return [Visit(*row) for row in self._run(statement, *values, limit)]

    def _with_face(
        self, column: str, condition: str, *values: object, limit: int
    ) -> list[tuple[Visit, bytes]]:
        statement = (
            f"SELECT {_COLUMNS}, {column} FROM visits JOIN faces USING (id) "
            f"WHERE {condition} AND length({column}) ORDER BY number DESC LIMIT ?"
        )
        return [(Visit(*row[:-1]), row[-1]) for row in self._run(statement, *values, limit)]

    def _distinct(self, column: str) -> list[str]:
        """In order. It hops along the index, where DISTINCT would read all of it."""
        values = [""]
        while following := self._one(f"SELECT min({column}) FROM visits WHERE {column} > ?", values[-1]):
            values.append(following)
        return values[1:]


def _pack(embedding: Floats) -> bytes:
    return embedding.astype("<f2").tobytes()


def _unpack(packed: bytes) -> Floats:
    return np.frombuffer(packed, "<f2").astype(np.float32)


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="milliseconds")
