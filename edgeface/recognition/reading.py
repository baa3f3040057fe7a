"""Read people's files to samples, and on request keep those, so that the next reading skips the files.

A person's cache lies in their own folder, so it moves and goes with their pictures. It holds no name.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgeface.common.arrays import Floats
from edgeface.errors import ImageError, ModelError
from edgeface.face import Face
from edgeface.graphs import store
from edgeface.graphs.parts import Stored
from edgeface.images.albums import CACHE, person_name
from edgeface.recognition.samples import Sample, Sampler


@Stored("vector cache")
@dataclass(frozen=True)
class Cache:
    keys: tuple[str, ...]  # of each sample's file
    faces: Floats  # (samples, 6) box, score and yaw
    vectors: Floats  # (samples, 2, dimensions); the second is the mirror image's


@dataclass(frozen=True)
class Reader:
    sampler: Sampler
    report: Callable[[Path, str | Exception], None]  # told of each file that is left out, and why
    cache: bool

    def read_people(self, found: Iterable[tuple[Path, Sequence[Path]]]) -> dict[str, list[Sample]]:
        """From each subfolder and its files to the samples of everyone who has files, by name."""
        people: dict[str, list[Sample]] = {}
        for subfolder, files in found:
            samples = self._read_person(subfolder, files)
            if files:
                people.setdefault(person_name(subfolder), []).extend(samples)
        return dict(sorted(people.items()))

    def _read_person(self, subfolder: Path, files: Sequence[Path]) -> list[Sample]:
        cached = _load(subfolder / CACHE) if self.cache else {}
        keys, samples = [], []
        for file in files:
            found: Sequence[Sample] | str | Exception
            try:
                key = self._key(file, subfolder)
                found = [Sample(file, *row) for row in cached.get(key, ())] or self.sampler.read(file)
            except (ImageError, OSError, MemoryError) as error:
                found = error
            if isinstance(found, str | Exception):
                self.report(file, found)
            else:
                keys += [key] * len(found)
                samples += found
        if self.cache and set(keys) != cached.keys():
            _save(keys, samples, subfolder / CACHE)
        return samples

    def _key(self, file: Path, subfolder: Path) -> str:
        status, name = file.stat(), os.fsencode(file.relative_to(subfolder))
        state = name, status.st_size, status.st_mtime_ns, status.st_ctime_ns, self.sampler.comparer.features
        return hashlib.sha256(repr(state).encode()).hexdigest()[:24]


def _load(path: Path) -> dict[str, list[tuple[Face, Floats, Floats]]]:
    """A cache that is missing or damaged is an empty one."""
    rows: dict[str, list[tuple[Face, Floats, Floats]]] = {}
    with suppress(ModelError):
        cache = store.load(Cache, path)
        for key, face, (vector, mirrored) in zip(
            cache.keys, cache.faces.tolist(), cache.vectors, strict=True
        ):
            rows.setdefault(key, []).append((Face(tuple(face[:4]), *face[4:]), vector, mirrored))
    return rows


def _save(keys: Sequence[str], samples: Sequence[Sample], path: Path) -> None:
    faces = np.array([(*s.face.box, s.face.score, s.face.yaw) for s in samples], np.float32)
    vectors = np.array([[s.vector, s.mirrored] for s in samples])
    # In a folder that cannot be written to, the files are just read again.
    with suppress(OSError):
        if samples:
            path.touch(0o600)
            store.save(Cache(tuple(keys), faces, vectors), path)
        else:
            path.unlink()
