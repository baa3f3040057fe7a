"""`edgeface visits`"""

import json
import unicodedata
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgeface.common.text import printable

if TYPE_CHECKING:
    from edgeface.storage import History

DATE_LENGTH = len("2026-06-01")


def _moment(_context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        whole_day = option.name == "until" and len(text.strip()) <= DATE_LENGTH
        return (datetime.fromisoformat(text.strip()) + timedelta(days=whole_day)).timestamp()
    except (ValueError, OverflowError):
        raise click.BadParameter("write a time as 2026-06-01 or 2026-06-01T18:30") from None


@click.command("visits", short_help="List the visits that watch has stored.")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each visit.")
@click.option("--person", metavar="NAME", help="Only this person's; `stranger` for those without a name.")
@click.option("--camera", metavar="ID", help="Only this camera's.")
@click.option("--since", metavar="TIME", callback=_moment, help="From this local day or time on.")
@click.option("--until", metavar="TIME", callback=_moment, help="To the end of this day, or up to this time.")
def command(
    folder: Path,
    as_json: bool,
    person: str | None,
    camera: str | None,
    since: float | None,
    until: float | None,
) -> None:
    """List the visits in FOLDER, the storage folder of `watch`: a line for each, oldest first.

    It changes nothing, and may run beside `watch`.

    \b
    Examples:
      edgeface visits recordings --person Ada --since 2026-06-01
      edgeface visits recordings --json
    """
    from edgeface.storage import read_history

    with closing(read_history(folder)) as history:
        if person is None or person.casefold() == "stranger":
            visits = history.find(None, person and "stranger", camera, since, until)
        else:
            visits = history.find(_as_known(person, history), None, camera, since, until)
    for visit in reversed(visits):
        record = visit.as_dict()
        for key in ("snapshot", "clip"):
            path = record[key] and folder.absolute() / record[key]
            record[key] = str(path) if path and path.exists() else None
        seconds = "" if visit.end is None else f"{visit.end - visit.start:.0f} s"
        click.echo(json.dumps(record) if as_json else _line(record, seconds))


def _as_known(typed: str, history: "History") -> str:
    from edgeface.storage.names import slugify

    name, known = unicodedata.normalize("NFC", typed.strip()), history.names()
    similar = [other for other in known if slugify(other).casefold() == slugify(name).casefold() != ""]
    return similar[0] if similar and name not in known else name


def _line(record: dict[str, Any], seconds: str) -> str:
    who = record["name"] or {"face": "a stranger", "motion": "movement"}[record["kind"]]
    when = record["start"][:19].replace("T", " ")
    return printable(f"{record['id']}  {when}  {seconds:>6}  {record['camera']}  {who}")
