"""`edgeface forget`"""

import os
import sys
import time
from contextlib import closing
from pathlib import Path

import click

from edgeface.common.text import printable
from edgeface.errors import DataError, SettingError

FILE = click.Path(dir_okay=False, path_type=Path)
NOTICE_SECONDS = 2.0  # in which a running `watch` takes up a new gallery, and so stops giving the name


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
    from edgeface.app.archive import Archive
    from edgeface.app.faces import Faces
    from edgeface.app.history import FILE as HISTORY
    from edgeface.app.household import Household
    from edgeface.app.intake import plain
    from edgeface.comparison import Comparer
    from edgeface.detector import Detector
    from edgeface.watch.config import load_config
    from edgeface.watch.outputs.store import Store
    from edgeface.watch.reloading import GalleryFile

    flags = {"storage.folder": folder, "detection.gallery": gallery}
    settings = load_config(config, {key: value for key, value in flags.items() if value})
    if not (storage := settings.storage):
        raise click.UsageError("give --folder, or --config with a file that has [storage]")
    _check_owner(storage.folder)
    watched = (storage.folder / f"{HISTORY}-wal").exists()
    archive = Archive(Store(storage.folder, storage.max_mb))
    enrolled = GalleryFile(settings.gallery_path, optional=True)
    household = Household(settings, archive, enrolled, Faces(Detector(), Comparer()))
    with closing(archive.history), closing(household.builder):
        if not watched:
            archive.take_in([*enrolled.names, name])
        known = household.names()
        name = household.spelling(name)
        if not any(name == other or plain(name) == plain(other) != "" for other in known):
            _complain(household.remove_traces(name))  # which may have failed the last time
            raise DataError(
                printable(f"nobody is called {name}; the names are: {', '.join(known) or 'none'}")
            )
        if not yes:
            click.confirm(printable(f"Delete the pictures, visits and clips of {name} for good?"), abort=True)
        visits, pictures, undone = household.forget(name)
        if watched:
            time.sleep(NOTICE_SECONDS)
            if late := archive.forget([name]):
                visits, undone = visits + late, undone + household.remove_traces(name)
    click.echo(printable(f"Deleted of {name}: visits {visits}, pictures {pictures}."))
    _complain(undone)
    sys.exit(1 if undone else 0)


def _complain(undone: list[str]) -> None:
    for message in undone:
        click.echo(printable(f"Error: {message}"), err=True)


def _check_owner(folder: Path) -> None:
    """A gallery that root wrote could not be read by the service, which would go on with the old one."""
    if not folder.is_dir():
        raise SettingError(f"{folder.absolute()}: no such folder")
    if folder.stat().st_uid != 0 == os.geteuid():
        raise SettingError(f"{folder} is not root's: run this as its owner, with sudo -u {folder.owner()}")
