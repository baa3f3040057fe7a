"""Every camera, the history and the page, in one process."""

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from edgeface.app.builder import Builder, Models, is_damaged
from edgeface.app.camera import Camera, Viewfinder
from edgeface.common.extras import needs
from edgeface.common.memory import bound_heaps
from edgeface.comparison import Comparer
from edgeface.detector import Detector
from edgeface.errors import ImageError
from edgeface.storage import Limits, Store, changes
from edgeface.watch.config import Config, StorageConfig
from edgeface.watch.outputs.base import Output
from edgeface.watch.outputs.recorder import Recorder
from edgeface.watch.reloading import DetectorFile, GalleryFile
from edgeface.watch.service import Service
from edgeface.watch.sources import Source, SourceError, open_source
from edgeface.watch.systemd import Notifier

if TYPE_CHECKING:
    from edgeface.app.household import Household

log = logging.getLogger(__name__)

MAINTAIN_EVERY = 1.0  # seconds
SETTLING_FRAMES, SETTLING_SECONDS = 10, 10.0  # a build waits for either, to know what memory is left


class App:
    """Runs once. Setting `stop`, from any thread, makes `run` return.

    `sources`, by camera, stand in for those of the configuration.
    """

    def __init__(
        self, config: Config, stop: threading.Event | None = None, sources: Mapping[str, Source] | None = None
    ) -> None:
        self.config, self.stop = config, stop or threading.Event()
        self.port: int | None = None  # the page's, once it listens
        self.store = _make_store(config.storage)
        self.gallery = _open_gallery(config)
        self._comparer = Comparer(config.detection.threads)
        self._comparer.share(self.gallery.current if self.gallery else None)
        self._builder = None
        if config.storage and self.gallery:
            self._builder = Builder(
                config, self.store, self.gallery, Models(self._photograph_detector, self._comparer)
            )
        self._detector = cache(DetectorFile)  # cameras with the same settings share one
        self._notifier = _SharedNotifier(self.stop)
        self._making = threading.Lock()
        self.cameras = {
            camera.camera: self._camera(camera, (sources or {}).get(camera.camera))
            for camera in config.each_camera()
        }
        self.store.on_change.append(self._tell_cameras)
        self.store.on_view_changed += [camera.adjust for camera in self.cameras.values()]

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
        shared = self.store.problems()
        if self._builder and self._builder.problem:
            shared["enrolment"] = f"New names are not in use: {self._builder.problem}"
        if self._builder and (count := self._builder.too_large):
            shared["pictures"] = f"People's pictures that do not fit in memory, and so are not used: {count}"
        if len(each) == 1:
            health = each.popitem()[1]
            return health | {"problems": health["problems"] | shared}
        models = {health["model"] for health in each.values()}
        own = {f"{key} {of}": text for key in each for of, text in each[key]["problems"].items()}
        return {
            "ok": all(health["ok"] for health in each.values()),
            "source_up": all(health["source_up"] for health in each.values()),
            "model": models.pop() if len(models) == 1 else None,
            "gallery": next(iter(each.values()))["gallery"],
            "problems": own | shared,
            "cameras": each,
        }

    def run(self) -> None:
        if self.config.storage or self.config.mqtt or self.config.page:
            bound_heaps()
        with ExitStack() as stack:
            self._open_store(stack)
            if page := self.config.page:
                with needs("camera"):
                    from edgeface.app.web.server import Server
                self.port = stack.enter_context(closing(Server(page, self))).port
                log.info("the page is at %s/", page.address or page.address_on(self.port))
            self._watch()

    @cached_property
    def _household(self) -> "Household | None":
        if not self._builder:
            return None
        from edgeface.app.faces import Faces
        from edgeface.app.household import Household

        assert self.gallery
        faces = Faces(self._photograph_detector, self._comparer, self._builder.paused)
        return Household(self.config, self.store, self.gallery, self._builder, faces)

    def _photograph_detector(self) -> Detector:
        options = self.config.detection
        return self._detector(options.model, threshold=options.threshold, threads=options.threads).current

    def _camera(self, config: Config, source: Source | None) -> Camera:
        options, viewfinder = config.detection, Viewfinder()
        detector = self._detector(options.model, threshold=options.threshold, threads=options.threads)
        extra: list[Output] = [viewfinder] if config.page else []
        if config.storage or config.page:
            extra.append(Recorder(self.store, config.storage, self._comparer.features))
        service = Service(
            config,
            source or open_source(config.source),
            detector,
            self.stop,
            store=self.store,
            gallery=self.gallery,
            comparer=self._comparer,
            extra=extra,
            notifier=self._notifier,
            cameras=len(self.config.each_camera()),
        )
        return Camera(config, service, viewfinder, self.store)

    def _open_store(self, stack: ExitStack) -> None:
        stack.enter_context(closing(self.store))
        self.store.open([*self.cameras, *(self.gallery.names if self.gallery else ())])
        for old, new in self.store.gallery_edits:
            self._tell_cameras(changes.Rename(old, new) if new else changes.Forget(old))
        if not self.config.storage:
            return
        over, began = threading.Event(), time.monotonic()

        def cameras_have_their_memory() -> bool:
            frames = min(camera.service.status.frames for camera in self.cameras.values())
            return frames >= SETTLING_FRAMES or time.monotonic() > began + SETTLING_SECONDS

        def maintain() -> None:
            while not over.is_set():
                self.store.maintain()
                if self._builder and cameras_have_their_memory():
                    self._builder.poll()
                over.wait(MAINTAIN_EVERY)

        thread = threading.Thread(target=maintain, name="storage", daemon=True)
        thread.start()
        if self._builder:
            stack.enter_context(closing(self._builder))
        stack.callback(thread.join)
        stack.callback(over.set)

    def _tell_cameras(self, change: changes.Change) -> None:
        """They stop giving a name at once, without waiting for the gallery."""
        for service in (camera.service for camera in self.cameras.values()):
            if isinstance(change, changes.Rename):
                service.rename(change.old, change.new)
            elif isinstance(change, changes.Forget):
                service.forget(change.name)
            elif isinstance(change, changes.NameVisits):
                for visit in change.visits:
                    service.set_name(visit, change.name)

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


def _make_store(storage: StorageConfig | None) -> Store:
    if storage is None:
        return Store(None)
    limits = Limits(storage.max_mb, storage.keep_days, storage.keep_strangers_days)
    return Store(storage.folder, limits, storage.people)


def _open_gallery(config: Config) -> GalleryFile | None:
    """With storage, the page makes the gallery, so that it may be missing until somebody has a name."""
    path, threads = config.detection.gallery, config.detection.threads
    if not config.storage or (path and not config.page and not is_damaged(path)):
        return GalleryFile(path, threads) if path else None
    gallery = GalleryFile(config.gallery_path, threads, optional=True)
    if path and not path.exists():
        log.warning("%s does not exist yet, so everyone is a stranger until they are named on the page", path)
    return gallery
