"""Name faces with a gallery that `edgeface enroll` wrote.

A gallery is an ONNX graph from `image` (uint8, height x width) and `boxes` (float32, n x 4) to `scores`
(n x people) and `landmarks` (n x 5 x 2). Its metadata holds the names, the score that a name needs and the
least height of a face that is named. It may also give the `vectors` and `quality` of its features.
"""

import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edgeface.common.files import StrPath
from edgeface.comparison import Verdict, View, points, run_on_faces
from edgeface.errors import ModelError
from edgeface.face import Face, Match
from edgeface.runtime.session import digest, read_model, start_session

_NO_VECTOR = np.zeros(0, np.float32)
_SURE = 1e-7  # how near a float32 score gets to 1


class Gallery:
    """The enrolled people. The file is read once, and threads may share the object."""

    def __init__(self, path: StrPath, threads: int = 1) -> None:
        data = read_model(path, "gallery")
        self.digest = digest(data)
        self.session, self._token = start_session(data, "gallery", threads, str(path)), object()
        metadata = self.session.get_modelmeta().custom_metadata_map
        try:
            self.names: tuple[str, ...] = tuple(json.loads(metadata["edgeface.names"]))
            self.threshold = float(metadata["edgeface.threshold"])
            self.min_size = float(metadata["edgeface.min_size"])
            self.features: str | None = metadata.get("edgeface.features")
            self._pooling = float(metadata.get("edgeface.pooling", 0))
            people = {output.name: output.shape for output in self.session.get_outputs()}["scores"][1]
            if [type(name) for name in self.names] != [str] * people:
                raise ValueError("the names do not fit the scores")
        except (LookupError, TypeError, ValueError) as error:
            raise ModelError(f"{path}: the gallery is damaged; run edgeface enroll again") from error

    def identify(self, grey: NDArray[np.uint8], faces: Sequence[Face]) -> list[Face]:
        """The same faces with `match` and `landmarks`, and with `name` unless they are strangers.

        A name goes to one face at most: the one that scores highest for it.
        """
        return [view.face for view in self.views(grey, faces)]

    def views(self, grey: NDArray[np.uint8], faces: Sequence[Face]) -> list[View]:
        """As `identify`, with what `decide` needs. The vectors, if any, are of this gallery's features."""
        found = list(run_on_faces(self.session, grey, faces))
        views: dict[int, View] = {}
        taken: list[int] = []
        for index in sorted(range(len(faces)), key=lambda index: -found[index]["scores"].max()):
            face, outputs = faces[index], found[index]
            scores = outputs["scores"]
            best = int(scores.argmax())
            match = Match(self.names[best], float(scores[best]))
            known = match.score >= self.threshold and face.box[3] >= self.min_size and best not in taken
            odds = np.log(scores.clip(_SURE) / (1 - scores).clip(_SURE))
            odds[taken] = -abs(odds[taken])  # a look-alike beside the person must not win the name later
            taken += [best] * known
            name, landmarks = match.name if known else None, points(outputs["landmarks"])
            views[index] = View(
                replace(face, name=name, match=match, landmarks=landmarks),
                outputs.get("vectors", _NO_VECTOR),
                float(outputs.get("quality", 1)),
                Verdict(self._token, odds),
            )
        return [views[index] for index in range(len(faces))]

    def decide(self, views: Sequence[View]) -> tuple[str | None, Match | None]:
        """The name, or None for a stranger, and the match, from several views of one person.

        Views that are too small, or that another gallery judged, are ignored. With none there is no match.
        """
        usable = [
            (view.verdict.odds, view.direction)
            for view in views
            if view.verdict and view.verdict.gallery is self._token and view.face.box[3] >= self.min_size
        ]
        if not usable:
            return None, None
        odds, direction = (np.mean(rows, axis=0) for rows in zip(*usable, strict=True))
        if self._pooling:
            # The mean of views that differ is shorter than 1 and has less noise, so it needs less to pass.
            odds = odds + self._pooling * (1 - np.linalg.norm(direction))
        best = int(odds.argmax())
        match = Match(self.names[best], float(1 / (1 + np.exp(-odds[best]))))
        return match.name if match.score >= self.threshold else None, match
