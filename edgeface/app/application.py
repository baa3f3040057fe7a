"""Every camera, the history and the page, in one process."""

import logging
import threading
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

from edgeface.app.archive import Archive
from edgeface.app.camera import Camera, Viewfinder
from edgeface.app.history import HistoryError
from edgeface.app.recorder import Recorder
from edgeface.app.retention import Retention
from edgeface.common.extras import needs
from edgeface.comparison import Comparer
from edgeface.errors import ImageError
from edgeface.watch.config import Config, StorageConfig
from edgeface.watch.outputs.base import Output
from edgeface.watch.outputs.store import Store
from edgeface.watch.reloading import DetectorFile, GalleryFile
from edgeface.watch.service import Service
from edgeface.watch.sources import Source, SourceError, open_source
from edgeface.watch.systemd import Notifier

if TYPE_CHECKING:
    from edgeface.app.household import Household

log = logging.getLogger(__name__)

RETRY_SECONDS = 5.0  # while the history cannot be written


class App:
    """Runs once. Setting `stop`, from any thread, makes `run` return.

    `sources`, by camera, stand in for those of the configuration.
    """

    def __init__(
        self, config: Config, stop: threading.Event | None = None, sources: Mapping[str, Source] | None = None
    ) -> None:
        self.config, self.stop = config, stop or threading.Event()
        self.port: int | None = None  # the page's, once it listens
        storage = config.storage
        self.archive = Archive(Store(storage.folder, storage.max_mb) if storage else None)
        self.gallery = _open_gallery(config)
        self._detector = cache(DetectorFile)  # cameras with the same settings share one
        self._comparer = Comparer(config.detection.threads)
        self._notifier = _SharedNotifier(self.stop)
        self._recorders: list[Recorder] = []
        self._making = threading.Lock()
        self.cameras = {
            camera.camera: self._camera(camera, (sources or {}).get(camera.camera))
            for camera in config.each_camera()
        }

    @property
    def household(self) -> "Household | None":
        """None without storage."""
        with self._making:
            return self._household

    @property
    def incomplete(self) -> str | None:
        """What a run over files lost on the way."""
        return (
            "; ".join(filter(None, (camera.service.incomplete for camera in self.cameras.values()))) or None
        )

    def health(self) -> dict[str, Any]:
        """That of the only camera. Of several, the worst, and each one's own."""
        each = {camera.id: camera.health() for camera in self.cameras.values()}
        if len(each) == 1:
            return each.popitem()[1]
        return {
            "ok": all(health["ok"] for health in each.values()),
            "source_up": all(health["source_up"] for health in each.values()),
            "problems": {f"{key} {of}": text for key in each for of, text in each[key]["problems"].items()},
            "cameras": each,
        }

    def run(self) -> None:
        with ExitStack() as stack:
            stack.callback(self.archive.history.close)
            if self.config.storage:
                self._open_history(self.config.storage, stack)
            if page := self.config.page:
                with needs("camera"):
                    from edgeface.app.web.server import Server
                if household := self.household:
                    stack.enter_context(closing(household.builder)).resume()
                self.port = stack.enter_context(closing(Server(page, self))).port
                log.info("the page is at %s/", page.address or page.address_on(self.port))
            self._watch()

    @cached_property
    def _household(self) -> "Household | None":
        if not self.config.storage:
            return None
        from edgeface.app.faces import Faces
        from edgeface.app.household import Household

        assert self.gallery
        options = self.config.detection
        detector = self._detector(options.model, threshold=options.threshold, threads=options.threads)
        return Household(self.config, self.archive, self.gallery, Faces(detector.current, self._comparer))

    def _camera(self, config: Config, source: Source | None) -> Camera:
        options, viewfinder = config.detection, Viewfinder()
        detector = self._detector(options.model, threshold=options.threshold, threads=options.threads)
        extra: list[Output] = [viewfinder] if config.page else []
        if config.storage or config.page:
            self._recorders.append(Recorder(self.archive, config.storage, self._comparer.features))
            extra.append(self._recorders[-1])
        service = Service(
            config,
            source or open_source(config.source),
            detector,
            self.stop,
            store=self.archive.store,
            gallery=self.gallery,
            comparer=self._comparer,
            extra=extra,
            notifier=self._notifier,
        )
        return Camera(config, service, viewfinder, self.archive.history)

    def _open_history(self, storage: StorageConfig, stack: ExitStack) -> None:
        spellings = [*self.cameras, *(self.gallery.names if self.gallery else ())]
        self.archive.note(
            *(camera.adjust for camera in self.cameras.values()),
            partial(self.archive.take_in, spellings),
        )
        retention, over = Retention(self.archive, storage), threading.Event()
        self._tidy(retention)

        def keep_tidy() -> None:
            due = retention.period
            while not over.wait(RETRY_SECONDS):
                due -= RETRY_SECONDS
                if due <= 0 or self.archive.problem:
                    due = retention.period
                    self._tidy(retention)

        thread = threading.Thread(target=keep_tidy, name="retention", daemon=True)
        thread.start()
        for step in (self.archive.note, thread.join, over.set):
            stack.callback(step)

    def _tidy(self, retention: Retention) -> None:
        self.archive.note()
        for recorder in self._recorders:
            recorder.submit(recorder.check)
        with suppress(HistoryError, OSError):  # the recorders report a failing disk
            retention.apply()

    def _watch(self) -> None:
        """A camera whose source has failed for good leaves the others running. Any other failure ends all."""
        failures: list[BaseException] = []

        def watch(camera: Camera) -> None:
            try:
                camera.service.run()
            except (SourceError, ImageError) as error:
                failures.append(error)
                camera.failure, camera.service.status.source_up = str(error), False
                if len(failures) < len(self.cameras):
                    log.warning("%s has stopped: %s", camera.id, error)
            except BaseException as error:
                failures.insert(0, error)
                self.stop.set()

        first, *others = self.cameras.values()
        threads = [threading.Thread(target=watch, args=(one,), name=one.id, daemon=True) for one in others]
        for thread in threads:
            thread.start()
        watch(first)  # on the main thread's heap, frames cost a third of the page faults
        for thread in threads:
            thread.join()
        self._notifier.send("STOPPING=1", last=True)
        if failures:
            raise failures[0]


class _SharedNotifier(Notifier):
    """The service is ready with its first camera, alive with any, and stops with its last."""

    def __init__(self, stop: threading.Event) -> None:
        super().__init__()
        self._stop, self._stopping = stop, threading.Lock()

    def send(self, message: str, last: bool = False) -> None:
        if message != "STOPPING=1" or ((last or self._stop.is_set()) and self._stopping.acquire(False)):
            super().send(message)


def _open_gallery(config: Config) -> GalleryFile | None:
    """With storage, the page makes the gallery, so that it may be missing until somebody has a name."""
    path, threads = config.detection.gallery, config.detection.threads
    if not config.storage or (path and not config.page):
        return GalleryFile(path, threads) if path else None
    gallery = GalleryFile(config.gallery_path, threads, optional=True)
    if path and not path.exists():
        log.warning("%s does not exist yet, so everyone is a stranger until they are named on the page", path)
    return gallery
