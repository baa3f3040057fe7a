"""`edgeface forget`"""

import os
import sys
from pathlib import Path

import click

from edgeface.common.text import printable
from edgeface.errors import DataError, SettingError

FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("forget", short_help="Delete a person's pictures, visits, clips and name.")
@click.argument("name")
@click.option("--config", type=FILE, metavar="FILE.toml", help="The configuration of `watch`.")
@click.option("--folder", type=click.Path(file_okay=False), metavar="DIR", help="Its storage folder.")
@click.option("--gallery", type=FILE, metavar="PEOPLE.onnx", help="Its gallery, if not in that folder.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
def command(name: str, config: Path | None, folder: str | None, gallery: Path | None, yes: bool) -> None:
    """Delete all that `watch` has of NAME, for good.

    That is their pictures, their visits, every clip that they are in, their place in the gallery, and what
    the MQTT broker and Home Assistant keep. It may run beside `watch`. Whatever cannot be removed is named on
    stderr, and the exit status is 1; running it again finishes the work.

    \b
    Examples:
      edgeface forget Ada --config edgeface.toml
      edgeface forget Ada --folder recordings --yes
    """
    from edgeface.app.forgetting import Forgetter, clear_broker
    from edgeface.storage.names import known_spelling, slugify
    from edgeface.watch.config import load_config

    flags = {"storage.folder": folder, "detection.gallery": gallery}
    settings = load_config(config, {key: value for key, value in flags.items() if value})
    if not settings.storage:
        raise click.UsageError("give --folder, or --config with a file that has [storage]")
    _check_owner(settings.storage.folder)
    forgetter = Forgetter(settings)
    known = forgetter.names()
    if (name := known_spelling(name, known)) not in known:
        _complain(clear_broker(settings, name))  # which may have failed the last time
        raise DataError(printable(f"nobody is called {name}; the names are: {', '.join(known) or 'none'}"))
    if not yes:
        click.confirm(printable(f"Delete the pictures, visits and clips of {name} for good?"), abort=True)
    visits, pictures, undone, kept = forgetter.forget(name)
    click.echo(printable(f"Deleted of {name}: visits {visits}, pictures {pictures}."))
    similar = [other for other in known if other != name and slugify(other) == slugify(name) != ""]
    for note in (*kept, *(f"{other} has a similar name, and stays." for other in similar)):
        click.echo(printable(note))
    _complain(undone)
    sys.exit(1 if undone else 0)


def _complain(undone: list[str]) -> None:
    for message in undone:
        click.echo(printable(f"Error: {message}"), err=True)


def _check_owner(folder: Path) -> None:
    """A gallery that root wrote could not be read by the service, which would go on with the old one."""
    if not folder.is_dir():
        raise SettingError(f"{folder.absolute()}: no such folder; if it is on another disk, is that mounted?")
    if folder.stat().st_uid != 0 == os.geteuid():
        raise SettingError(f"{folder} is not root's: run this as its owner, with sudo -u {folder.owner()}")
