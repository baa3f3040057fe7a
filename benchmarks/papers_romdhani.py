"""Romdhani et al. (2001): a full SVM, a reduced set of 100 vectors, and its sequential evaluation."""

from collections.abc import Callable
from functools import partial

import numpy as np
import spox
from papers_measures import fastest, one_thread
from sklearn.frozen import FrozenEstimator
from sklearn.svm import SVC

from edgeface.common.arrays import AnyFloats
from edgeface.graphs.opset import build
from edgeface.kernels import ReducedSetClassifier
from edgeface.kernels.decisions import sequence_scores_graph
from edgeface.kernels.expansion import expand_graph
from edgeface.kernels.svm import svc_expansion

# Stages, the share of faces that each keeps, and tuning steps.
VARIANTS = {
    "as found": ((4, 16, 100), 0.99, 0),
    "tuned": ((4, 16, 100), 0.99, 100),
    "eager": ((1, 2, 4, 8, 16, 32, 64, 100), 0.97, 100),
}
BATCH = 2000

Scorer = Callable[[AnyFloats], AnyFloats]


def compiled(graph: Callable[[spox.Var], spox.Var], features: int) -> Scorer:
    x = spox.argument(spox.Tensor(np.float32, ("n", features)))
    session = one_thread(build({"x": x}, {"score": graph(x)}))

    def scorer(rows: AnyFloats) -> AnyFloats:
        batches = np.array_split(rows, 1 + len(rows) // BATCH)
        return np.concatenate([session.run(None, {"x": batch})[0].ravel() for batch in batches])

    return scorer


def confirmed(first: Scorer, second: Scorer, rows: AnyFloats) -> AnyFloats:
    scores = first(rows)
    scores[scores > 0] = second(rows[scores > 0])
    return scores


def compare(
    faces: AnyFloats, others: AnyFloats, test_faces: AnyFloats, windows: AnyFloats
) -> list[list[str]]:
    """Cost is measured on the face-free `windows`, as nearly all windows of a scan are."""
    x, features = np.vstack([faces, others]), faces.shape[1]
    labels = np.arange(len(x)) < len(faces)
    svc = SVC(C=5, gamma=2 / features, cache_size=1000).fit(x, labels)
    support = float(len(svc.support_))
    full = compiled(partial(expand_graph, svc_expansion(svc)), features)
    methods = {"Full SVM": (full, support)}
    for name, (stages, keep, steps) in VARIANTS.items():
        model = ReducedSetClassifier(
            FrozenEstimator(svc), stages=stages, keep=keep, tuning_steps=steps, random_state=0
        ).fit(x, labels)
        whole = compiled(partial(expand_graph, model.stages_[-1]), features)
        sequence = compiled(partial(sequence_scores_graph, model.stages_, model.thresholds_), features)
        evaluations = float(model.kernel_evaluations(windows).mean())
        methods[f"Reduced set, {name}"] = whole, stages[-1]
        methods[f"Sequential, {name}"] = sequence, evaluations
        evaluations += support * float((sequence(windows) > 0).mean())
        methods[f"Sequential, {name}, then the full SVM"] = partial(confirmed, sequence, full), evaluations
    times = fastest([partial(scorer, windows) for scorer, _ in methods.values()], repeats=5)
    rows = [["Method", "Kernel evaluations", "µs a window", "Faces missed, %", "False alarms, %"]]
    for (name, (scorer, evaluations)), seconds in zip(methods.items(), times, strict=True):
        missed, false = 100 * (scorer(test_faces) <= 0).mean(), 100 * (scorer(windows) > 0).mean()
        rows.append(
            [
                name,
                f"{evaluations:.1f}",
                f"{1e6 * seconds / len(windows):.2f}",
                f"{missed:.1f}",
                f"{false:.2f}",
            ]
        )
    return rows
