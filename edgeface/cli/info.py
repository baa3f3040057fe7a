"""`edgeface info`"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from edgeface.common.text import printable


@click.command("info", short_help="Print what a model or gallery file says of itself.")
@click.argument("file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON.")
def command(file: Path | None, as_json: bool) -> None:
    """Print what FILE says of itself: a detector, a gallery or a trained .npz. By default, the shipped model.

    The digest is the first 12 digits of the file's SHA-256. `watch` gives it as `model` or `gallery` in
    every event, and an adapted model gives its parent's.
    """
    from edgeface.detector import SHIPPED_MODEL
    from edgeface.runtime.describing import describe_file

    path = file or SHIPPED_MODEL
    facts = {"file": str(path), **describe_file(path)}
    if as_json:
        click.echo(json.dumps(facts))
        return
    rows = list(_rows(facts))
    width = max(len(key) for key, _ in rows)
    for key, text in rows:
        click.echo(printable(f"{key:<{width}}  {text}".rstrip()))


def _rows(facts: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in facts.items():
        if isinstance(value, dict):
            yield from _rows(value, f"{prefix}{key}.")
        else:
            yield prefix + key, ", ".join(map(str, value)) if isinstance(value, list) else str(value)
