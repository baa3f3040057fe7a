"""An evaluation's figures: as plain data for `--json`, and as tables for the terminal and the report."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from edgeface.common.tables import plain
from edgeface.common.text import printable
from edgeface.training.evaluation.differences import differences
from edgeface.training.evaluation.running import Evaluation
from edgeface.training.evaluation.scores import Band

BUDGETS = (0.01, 0.03, 0.1, 0.35, 1.0)  # false positives an image
LISTED_DIFFERENCES = 20

Summary = dict[str, Any]


class Table(NamedTuple):
    title: str
    rows: Sequence[tuple[str, ...]]
    headings: tuple[str, ...] = ()
    note: str = ""


def summarise(evaluation: Evaluation, against: Evaluation | None = None) -> Summary:
    """A figure that the data cannot give is None."""
    if against is not None:
        rows = [row._asdict() for row in differences(evaluation, against)]
        return summarise(evaluation) | {"against": summarise(against), "differences": rows}
    scores, threshold = evaluation.scores, evaluation.threshold
    faces, errors = len(scores.faces.score), scores.yaw_errors(threshold)

    def of_faces(value: float) -> float | None:
        return value if faces else None

    return {
        "model": evaluation.digest,
        "median_ms": evaluation.median_ms,
        "pictures": scores.pictures,
        "left_out": [{"file": name, "reason": why} for name, why in sorted(evaluation.left_out.items())],
        "faces": faces,
        "ignored": sum(int(picture.ignore.sum()) for picture in evaluation.pictures),
        "box_adjustment": None if scores.convention is None else scores.convention._asdict(),
        "average_precision": of_faces(scores.average_precision()),
        "threshold": threshold,
        "recall": of_faces(scores.recall(threshold)),
        "false_positives": int((scores.false_alarms.score >= threshold).sum()),
        "false_per_image": scores.false_per_image(threshold),
        "recall_at": {f"{budget:g}": of_faces(scores.recall_at(budget)) for budget in BUDGETS},
        "threshold_at": {f"{budget:g}": _finite(scores.threshold_at(budget)) for budget in BUDGETS},
        "recall_by_yaw": _bands(evaluation.by_view.recall_by_yaw(threshold)),
        "recall_by_size": _bands(scores.recall_by_size(threshold)),
        "estimated_yaws": evaluation.estimated_yaws,
        "yaw_error": {
            "faces": len(errors),
            "mean": float(errors.mean()),
            "median": float(np.median(errors)),
            "within_10": float((errors <= 10).mean()),
            "within_20": float((errors <= 20).mean()),
        }
        if len(errors)
        else None,
    }


def tables(summary: Summary) -> list[Table]:
    at = f"at threshold {summary['threshold']:g}"
    budgets = [
        (budget, _share(recall), _threshold(summary["threshold_at"][budget]))
        for budget, recall in summary["recall_at"].items()
    ]
    estimated = summary["estimated_yaws"]
    return [
        _overview(summary, at),
        Table("Recall against false positives", budgets, ("false positives an image", "recall", "threshold")),
        Table(
            f"Recall by yaw, {at}",
            _band_rows(summary["recall_by_yaw"]),
            ("degrees, either side", "faces", "recall"),
            f"The shipped model estimated the yaw of {estimated:,} faces that have no label for it."
            if estimated
            else "",
        ),
        Table(
            f"Recall by face size, {at}",
            _band_rows(summary["recall_by_size"]),
            ("height in pixels", "faces", "recall"),
        ),
        _yaw_error(summary["yaw_error"], at),
        *(_comparison(summary) if "against" in summary else ()),
    ]


def as_text(summary: Summary) -> str:
    blocks = []
    for table in tables(summary):
        rows = [table.headings, *table.rows] if table.headings else table.rows
        lines = plain(rows).splitlines()
        blocks.append("\n  ".join(filter(None, [table.title, *lines, table.note])))
    return "\n\n".join(blocks)


def _overview(summary: Summary, at: str) -> Table:
    rows = [
        ("model", summary["model"]),
        ("pictures", f"{summary['pictures']:,}"),
        *([("pictures left out", f"{len(summary['left_out']):,}")] if summary["left_out"] else []),
        ("faces", f"{summary['faces']:,}"),
        ("regions to ignore", f"{summary['ignored']:,}"),
        ("average precision", _share(summary["average_precision"])),
        (f"recall {at}", _share(summary["recall"])),
        (f"false positives {at}", f"{summary['false_positives']:,}"),
        ("false positives an image", _share(summary["false_per_image"])),
    ]
    if (moved := summary["box_adjustment"]) is None:
        return Table("Overall", rows)
    note = "Boxes adjusted to the labels: moved by {:+.2f}, {:+.2f} of their size, scaled by {:.2f}, {:.2f}."
    return Table("Overall", rows, note=note.format(*moved["shift"], *moved["scale"]))


def _comparison(summary: Summary) -> list[Table]:
    figures = [
        {
            "digest": each["model"],
            "threshold": f"{each['threshold']:g}",
            "recall": _share(each["recall"]),
            "false positives": f"{each['false_positives']:,}",
            "recall at 0.1 false positives an image": _share(each["recall_at"]["0.1"]),
            "average precision": _share(each["average_precision"]),
            "median ms a picture": f"{each['median_ms']:.1f}",
        }
        for each in (summary, summary["against"])
    ]
    rows = [(name, value, figures[1][name]) for name, value in figures[0].items()]
    differing = [tuple(map(printable, map(str, row.values()))) for row in summary["differences"]]
    more = len(differing) - LISTED_DIFFERENCES
    return [
        Table("Against the other model", rows, ("figure", "this model", "the other")),
        Table(
            f"Pictures on which they differ: {len(differing):,}",
            differing[:LISTED_DIFFERENCES],
            ("worst first", "faces gained", "faces lost", "false positives", "the other's")
            if differing
            else (),
            f"--json also lists the other {more:,}." if more > 0 else "",
        ),
    ]


def _yaw_error(error: Summary | None, at: str) -> Table:
    if error is None:
        return Table("Yaw error", [], note="No face that was found has a labelled yaw.")
    rows = [
        ("faces found", f"{error['faces']:,}"),
        ("mean, degrees", f"{error['mean']:.1f}"),
        ("median, degrees", f"{error['median']:.1f}"),
        ("within 10 degrees", _share(error["within_10"])),
        ("within 20 degrees", _share(error["within_20"])),
    ]
    return Table(f"Yaw error, {at}", rows)


def _bands(bands: Sequence[Band]) -> list[Summary]:
    return [
        {"from": band.low, "to": _finite(band.high), "faces": band.faces, "recall": _finite(band.recall)}
        for band in bands
    ]


def _band_rows(bands: Sequence[Summary]) -> list[tuple[str, ...]]:
    def span(band: Summary) -> str:
        return f"{band['from']} and over" if band["to"] is None else f"{band['from']} to {band['to']}"

    return [(span(band), f"{band['faces']:,}", _share(band["recall"])) for band in bands]


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _threshold(value: float | None) -> str:
    """Rounded down, so that typing it keeps the detection with this score. Near 1 it needs more digits."""
    if value is None:
        return "-"
    digits = 4 if value < 0.99 else 7
    return f"{math.floor(value * 10**digits) / 10**digits:.{digits}f}"
