"""Linear read-outs, fitted with scikit-learn."""

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from edgeface.common.arrays import Floats
from edgeface.detection.terms import Linear


def regress(x: Floats, wanted: Floats, shrinkage: float = 1.0, intercept: bool = True) -> Linear:
    """Ridge regression from x (n, d) to wanted (n, k), refitted so that wrong labels weigh little."""
    ridge = Ridge(alpha=shrinkage * float(x.var(axis=0).mean()) + 1e-9, fit_intercept=intercept)
    x, weights = x.astype(float), np.ones(len(x))
    for _ in range(3):
        errors = np.linalg.norm(
            ridge.fit(x, wanted, weights).predict(x).reshape(wanted.shape) - wanted, axis=1
        )
        typical = np.median(errors) + 1e-9
        weights = typical / np.maximum(errors, typical)
    bias = np.broadcast_to(ridge.intercept_, wanted.shape[1:])
    return Linear(np.atleast_2d(ridge.coef_).T.astype(np.float32), bias.astype(np.float32))


def discriminant(x: Floats, scores: Floats, is_face: np.ndarray) -> Floats:
    """The direction (d, 1) in x (n, d) that best adds to the scan's scores (n, 1), by logistic regression."""
    spread = np.sqrt(x.var(axis=0).mean()) + 1e-6
    fit = LogisticRegression(C=0.02, solver="newton-cholesky")
    fit.fit(np.hstack([(x - x.mean(axis=0)) / spread, scores]).astype(float), is_face)
    return np.asarray(fit.coef_.T[:-1] / spread, np.float32)


def log_odds(x: Floats, is_face: np.ndarray, directions: Floats) -> Linear:
    """Platt scaling of x (n, d) along a few directions (d, k), each of which should speak for a face.

    Platt's softened targets keep the fit finite when the classes do not overlap.
    """
    signals = (x @ directions).astype(float)
    spread = signals.std(axis=0) + 1e-6
    faces, others = is_face.sum(), (~is_face).sum()
    target = np.where(is_face, (faces + 1) / (faces + 2), 1 / (others + 2))
    fit = LogisticRegression(C=10, max_iter=500)
    fit.fit(
        np.vstack([signals / spread] * 2), np.repeat([1, 0], len(x)), np.concatenate([target, 1 - target])
    )
    return Linear((directions @ (fit.coef_ / spread).T).astype(np.float32), fit.intercept_.astype(np.float32))
