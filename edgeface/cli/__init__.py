"""The `edgeface` command. Each subcommand is the `command` of the module with its name."""

import atexit
import gc
import importlib
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from edgeface.errors import EdgefaceError

COMMANDS = (
    "detect",
    "watch",
    "visits",
    "forget",
    "enroll",
    "label",
    "train",
    "export",
    "evaluate",
    "info",
    "bench",
    "doctor",
)
SIGNALLED = 128  # shells report a signal as its number plus this
PIPE_CLOSED = 141  # as for SIGPIPE

# Taking the libraries' objects apart at the end costs a short run a tenth of its time.
atexit.register(gc.freeze)


def explain(error: BaseException) -> str:
    """An expected failure as one line."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return "out of memory" if isinstance(error, MemoryError) else str(error)


@contextmanager
def _ended_as_by_ctrl_c() -> Iterator[None]:
    """SIGTERM and a closed terminal unwind the stack too, so that workers and partial files go."""

    def interrupt(number: int, _frame: object) -> None:
        raise KeyboardInterrupt(number)

    known = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
    fatal = [number for number in known if signal.getsignal(number) == signal.SIG_DFL]  # not under nohup
    caught = fatal if threading.current_thread() is threading.main_thread() else []
    for number in caught:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name in COMMANDS if find_spec(f"{__name__}.{name}")]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        for name in ("stdout", "stderr"):
            if getattr(sys, name) is None:  # started with the stream closed
                setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115
        try:
            with _ended_as_by_ctrl_c():
                result = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            # Python flushes stdout once more as it exits, and would complain then.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(PIPE_CLOSED)
        except KeyboardInterrupt as interrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(SIGNALLED + next(iter(interrupt.args), signal.SIGINT))
        except (EdgefaceError, OSError, MemoryError) as error:
            raise click.ClickException(explain(error)) from error
        return result


@click.group("edgeface", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="edgeface", message="edgeface %(version)s")
def main() -> None:
    """Find faces from frontal to profile, which way they look and who they are.

    \b
    Start with:
      edgeface detect --sample                 the faces in a bundled photograph
      edgeface detect photos/ --output marked  your own, with result pictures
      edgeface watch                           an event for each visit to the camera
    """
    if click.get_current_context().invoked_subcommand != "doctor":  # which must run where Pillow is broken
        _set_up_pillow()


def _set_up_pillow() -> None:
    from PIL import Image

    from edgeface.images.pixels import MAX_PIXELS

    # Pillow's own limit would refuse a phone's 200 megapixels.
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    warnings.filterwarnings("ignore", module=r"PIL\.")  # about size and damaged metadata
