"""Listening, in threads of its own."""

import logging
import socket
import threading
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from waitress import wasyncore
from waitress.server import create_server

from edgeface.app.web.backend import Backend
from edgeface.errors import SettingError
from edgeface.watch.config import PageConfig

MAX_UPLOAD_BYTES = 20_000_000

if not find_spec("flask"):
    raise ImportError("No module named 'flask'")
# A page of pictures always queues for a moment, which is not worth a warning.
logging.getLogger("waitress.queue").setLevel(logging.ERROR)


class Server:
    def __init__(self, config: PageConfig, backend: Backend) -> None:
        family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
        try:
            both = config.host == "::"
            listener = socket.create_server((config.host, config.port), family=family, dualstack_ipv6=both)
        except OSError as error:
            cause = error.strerror and error.strerror.partition(" (")[0]
            raise SettingError(f"page: cannot listen on {config.host}:{config.port}: {cause}") from None
        self.port: int = listener.getsockname()[1]

        @cache
        def site() -> WSGIApplication:
            """Made at the first request, since Flask costs a Pi seconds and 12 MB to load."""
            from edgeface.app.web.site import make_site

            return make_site(config, backend)

        making = threading.Lock()

        def answer(request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
            with making:
                made = site()
            return made(request, start)

        self._channels: dict[int, Any] = {}
        self._waitress: Any = create_server(
            answer,
            self._channels,
            sockets=[listener],
            threads=6,
            ident="edgeface",
            channel_timeout=30,
            cleanup_interval=10,
            asyncore_loop_timeout=10,
            max_request_header_size=16_384,
            max_request_body_size=MAX_UPLOAD_BYTES,
            clear_untrusted_proxy_headers=False,  # `Access` judges X-Forwarded-For
            log_socket_errors=False,  # browsers hang up all the time
        )
        self._thread = threading.Thread(target=self._waitress.run, name="page server", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._waitress.task_dispatcher.shutdown(timeout=2)
        self._waitress.trigger.pull_trigger(lambda: wasyncore.close_all(self._channels))
        self._thread.join(2)
