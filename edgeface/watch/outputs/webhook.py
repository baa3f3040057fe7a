"""An HTTP POST for each event."""

import base64
import http.client
import json
import time
from contextlib import closing
from urllib.parse import quote, unquote, urlsplit

from edgeface.tracking.events import Event
from edgeface.watch.config import WebhookConfig
from edgeface.watch.outputs.base import Output, OutputError

PAUSES = (0.5, 2.0)  # seconds before the second and third attempts


class Webhook(Output):
    """It uses no proxy and follows no redirect, so events go to the configured host alone."""

    name = "webhook"

    def __init__(self, config: WebhookConfig) -> None:
        super().__init__()
        self._config = config
        url = self._url = urlsplit(config.url)
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        self._target = quote(target, safe="%/?&=:@+,;!$'()*[]")
        self._headers = {"Content-Type": "application/json", "User-Agent": "edgeface"}
        if url.username is not None:
            login = f"{unquote(url.username)}:{unquote(url.password or '')}"
            self._headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        self._headers |= config.headers

    def handle(self, event: Event) -> None:
        if event.kind not in self._config.events:
            return
        body = json.dumps(self.as_dict(event)).encode()
        for pause in (*PAUSES, None):
            try:
                status = self._post(body)
                problem, again = f"HTTP status {status}", status >= 500
            except (OSError, http.client.HTTPException) as error:
                # After a timeout the receiver may have acted already, so the event is not repeated.
                status, again = 0, not isinstance(error, TimeoutError)
                problem = getattr(error, "strerror", None) or type(error).__name__
            if 200 <= status < 300:
                return self.succeeded()
            if pause is None or not again:
                raise OutputError(f"{self._url.hostname}: {problem}")  # the path is often the secret
            time.sleep(pause)

    def _post(self, body: bytes) -> int:
        kind = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        port = self._url.port or kind.default_port
        with closing(kind(self._url.hostname or "", port, timeout=self._config.timeout)) as connection:
            connection.request("POST", self._target, body, self._headers)
            return connection.getresponse().status
