"""An evaluation as one HTML page that loads nothing else."""

import base64
import itertools
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path

from edgeface.device.profiling import profile_stages
from edgeface.images import load_pixels
from edgeface.training.datasets.labels import BOX
from edgeface.training.evaluation.charts import precision_chart, recall_chart
from edgeface.training.evaluation.mistakes import Mistake, false_alarms, misses, show, worst
from edgeface.training.evaluation.running import Evaluation
from edgeface.training.evaluation.scores import VIEW_EDGES
from edgeface.training.evaluation.summary import Summary, Table, tables

PROFILED_PICTURES = 64

_STYLE = Path(__file__).with_name("report.css")
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_KEY = "Green is a label, amber a region to ignore, and magenta a detection."


def windows_alive(evaluation: Evaluation, model: Path | None, min_size: float | None) -> dict[str, float]:
    """Means over an even sample of the pictures."""
    step = -(-len(evaluation.pictures) // PROFILED_PICTURES)
    frames = (load_pixels(picture.path) for picture in evaluation.pictures[::step])
    return profile_stages(model, frames, min_size).alive


def render_report(
    evaluation: Evaluation, summary: Summary, alive: Mapping[str, float], subject: str
) -> bytes:
    """`subject` says what was evaluated on what."""
    scores, threshold = evaluation.scores, evaluation.threshold
    overall, *details = map(_table, tables(summary))
    charts = [
        _image(recall_chart(scores, threshold), "svg+xml", "Recall against false positives an image"),
        _image(precision_chart(scores, threshold), "svg+xml", "Precision against recall"),
    ]
    body = [
        f"<h1>Face detection report</h1><p>{escape(subject)}</p>",
        _left_out(evaluation.left_out),
        f'<div class="tables">{overall}{"".join(details)}</div>',
        f'<h2>Curves</h2><div class="charts">{"".join(charts)}</div>' if len(scores.faces.score) else "",
        _matrix(evaluation),
        _stages(alive) if alive else "",
        _mistakes(evaluation, "misses", misses(evaluation), "lowest score first, then largest"),
        _mistakes(evaluation, "false alarms", false_alarms(evaluation), "highest score first"),
    ]
    head = [
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>edgeface: {escape(subject)}</title><style>{_STYLE.read_text('utf-8')}</style>",
    ]
    lines = ['<!DOCTYPE html><html lang="en"><head>', *head, "</head><body>", *body, "</body></html>\n"]
    return "\n".join(lines).encode(errors="replace")  # a file's name need not be valid Unicode


def _table(table: Table) -> str:
    rows = [_row(first, (f"<td>{escape(cell)}</td>" for cell in rest)) for first, *rest in table.rows]
    note = f"<p>{escape(table.note)}</p>" if table.note else ""
    return f"<section><h3>{escape(table.title)}</h3>{_grid(table.headings, rows)}{note}</section>"


def _matrix(evaluation: Evaluation) -> str:
    views = [f"{(low + high) // 2:+d}°".replace("+0", "0") for low, high in itertools.pairwise(VIEW_EDGES)]
    matrix = evaluation.by_view.classification_matrix(evaluation.threshold).tolist()
    rows = []
    for name, counts in zip([*views, "no face"], matrix, strict=True):
        shades = [0.6 * count / max(sum(counts), 1) for count in counts]
        cells = (
            f'<td style="background:rgba(23,105,170,{shade:.2f})">{count or ""}</td>'
            for count, shade in zip(counts, shades, strict=True)
        )
        rows.append(_row(name, cells))
    estimated = (
        f" The yaw of {evaluation.estimated_yaws:,} faces is the shipped model's estimate: their "
        "agreement with the detected view is no measure of accuracy."
    )
    return (
        "<h2>Classification matrix</h2><p>Rows are the labelled view and columns the detected one, 20 "
        "degrees wide; positive is nose to the left. The last column holds misses, the last row false alarms."
        f"{estimated if evaluation.estimated_yaws else ''}</p>"
        f'<div class="matrix scrolling">{_grid(["", *views, "missed"], rows)}</div>'
    )


def _stages(alive: Mapping[str, float]) -> str:
    windows = max(alive.values(), default=0) or 1
    rows = []
    for stage, count in alive.items():
        bar = f'<td class="bar"><div style="width:{100 * count / windows:.2f}%"></div></td>'
        cells = [f"<td>{count:,.1f}</td>", f"<td>{100 * count / windows:.3g}%</td>", bar]
        rows.append(_row(stage.replace("_", " "), cells))
    return (
        f"<h2>Windows alive after each stage</h2><p>Means over up to {PROFILED_PICTURES} pictures, at "
        "the model's own threshold. A rejected window costs nothing more.</p>"
        f"{_grid(['stage', 'a picture', 'share', ''], rows)}"
    )


def _left_out(reasons: Mapping[str, str]) -> str:
    items = "".join(f"<li>{escape(name)}: {escape(why)}</li>" for name, why in sorted(reasons.items()))
    lead = f"These {len(reasons):,} count in no figure." if len(reasons) > 1 else "This counts in no figure."
    return f'<h2>Pictures left out</h2><p>{lead}</p><ul class="scrolling">{items}</ul>' if items else ""


def _mistakes(evaluation: Evaluation, title: str, mistakes: Sequence[Mistake], order: str) -> str:
    """Close-ups of the worst, and a table of all."""
    if not mistakes:
        return f"<h2>Worst {title}</h2><p>None.</p>"
    figures, rows = [], []
    for mistake in worst(mistakes):
        name = evaluation.pictures[mistake.picture].name
        figures.append(
            f"<figure>{_image(show(evaluation, mistake), 'jpeg', name)}"
            f"<figcaption>{mistake.verdict}, {mistake.box[3]:.0f} px<br>{escape(name)}</figcaption></figure>"
        )
    for mistake in mistakes:
        cells = [*(f"{value:.0f}" for value in mistake.box), mistake.verdict]
        rows.append(_row(evaluation.pictures[mistake.picture].name, (f"<td>{cell}</td>" for cell in cells)))
    return (
        f"<h2>Worst {title}</h2><p>{len(figures)} of {len(rows):,}, {order}. {_KEY}</p>"
        f'<div class="gallery">{"".join(figures)}</div>'
        f"<details><summary>All {title}: {len(rows):,}</summary>"
        f'<div class="scrolling">{_grid(["file", *BOX, "outcome"], rows)}</div></details>'
    )


def _grid(headings: Sequence[str], rows: Sequence[str]) -> str:
    cells = "".join(f'<th scope="col">{escape(name)}</th>' for name in headings)
    head = f"<tr>{cells}</tr>" if headings else ""
    return f"<table>{head}{''.join(rows)}</table>"


def _row(name: str, cells: Iterable[str]) -> str:
    return f'<tr><th scope="row">{escape(name)}</th>{"".join(cells)}</tr>'


def _image(data: bytes, kind: str, description: str) -> str:
    return (
        f'<img alt="{escape(description)}" src="data:image/{kind};base64,{base64.b64encode(data).decode()}">'
    )
