"""`edgeface watch`"""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click

from edgeface.common.files import scratch_folder

FILE = click.Path(dir_okay=False, path_type=Path)
# The key of the configuration file that each flag replaces.
KEYS = {
    "source": "source.input",
    "as_json": "json",
    "gallery": "detection.gallery",
    "model": "detection.model",
    "min_size": "detection.min_size",
    "max_size": "detection.max_size",
    "threshold": "detection.threshold",
    "threads": "detection.threads",
    "max_fps": "source.max_fps",
    "facing": "events.facing_seconds",
    "motion": "events.motion",
    "save": "storage.folder",
    "page": "page.port",
}


@click.command("watch", short_help="Report each visit to a camera, or in a video.")
@click.argument("source", required=False)
@click.option("--json/--no-json", "as_json", default=None, help="Print a line of JSON for each event.")
@click.option("--config", type=FILE, metavar="FILE.toml", help="Settings and outputs; flags override it.")
@click.option("--gallery", type=FILE, metavar="PEOPLE.onnx", help="Name visitors with this gallery.")
@click.option("--model", type=FILE, metavar="MODEL.onnx", help="A detector in place of the shipped one.")
@click.option("--min-size", type=click.FloatRange(8, 10_000), metavar="PX", help="The smallest face height.")
@click.option("--max-size", type=click.FloatRange(8, 100_000), metavar="PX", help="The largest face height.")
@click.option("--threshold", type=click.FloatRange(0, 1), metavar="T", help="The score of a clear sighting.")
@click.option("--threads", type=click.IntRange(1, 64), metavar="N", help="Threads for detection (1).")
@click.option("--max-fps", type=click.FloatRange(0.1, 1000), metavar="N", help="The frame-rate cap (15).")
@click.option(
    "--facing",
    type=click.FloatRange(0, 3600),
    metavar="SECONDS",
    help="Report a look at the camera this long.",
)
@click.option("--motion/--no-motion", default=None, help="Report movement without a face as a visit.")
@click.option(
    "--save",
    type=click.Path(file_okay=False),
    metavar="DIR",
    help="Keep a history, with each visit's picture.",
)
@click.option("--page", type=click.IntRange(0, 65535), metavar="PORT", help="Serve the page on localhost.")
@click.option("--demo", is_flag=True, help="Try the page on bundled clips. Nothing is kept.")
def command(config: Path | None, demo: bool, **flags: Any) -> None:
    """Report each visit: one `enter` and one `leave`.

    SOURCE is `picamera` (the default), a USB camera such as /dev/video0, an rtsp:// or http:// stream, a
    video file or a folder of pictures. A file or folder is played to its end, a camera until Ctrl-C.
    Nothing is stored or sent unless a flag or the configuration file says so.

    \b
    Examples:
      edgeface watch --demo
      edgeface watch door.mp4 --json
      edgeface watch /dev/video0 --page 8080 --save visits
      edgeface watch --config edgeface.toml --gallery people.onnx
    """
    if demo and (config or any(flags[flag] for flag in ("source", "save", "gallery"))):
        raise click.UsageError(
            "--demo has its own cameras and folder: leave out SOURCE, --config, --save and --gallery"
        )

    from edgeface.app.application import App
    from edgeface.watch.config import load_config

    overrides = {KEYS[flag]: value for flag, value in flags.items() if value is not None}
    stop, sources = threading.Event(), None
    with _messages_on_stderr(), _stopped_by_signals(stop), ExitStack() as stack:
        if demo:
            from edgeface.app import demo as rehearsal

            overrides = rehearsal.settings(stack.enter_context(scratch_folder())) | overrides
            sources = rehearsal.sources()
        app = App(load_config(config, overrides), stop, sources)
        app.run()
    if app.incomplete:
        raise click.ClickException(app.incomplete)


@contextmanager
def _messages_on_stderr() -> Iterator[None]:
    log, handler = logging.getLogger("edgeface"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


@contextmanager
def _stopped_by_signals(stop: threading.Event) -> Iterator[None]:
    """The first signal ends the visits in good order. A second of its kind acts as it would have."""

    def handle(number: int, _frame: object) -> None:
        signal.signal(number, before[number])
        stop.set()

    before: dict[int, Any] = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    for number in before:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
