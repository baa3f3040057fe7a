"""Who may look, and who may change things."""

import hashlib
import hmac
import ipaddress
import math
import secrets
import socket
import threading
import time
import unicodedata
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from flask import Response, request
from werkzeug.exceptions import Forbidden, TooManyRequests

from edgeface.storage import Store
from edgeface.watch.config import PageConfig, is_loopback

FREE_GUESSES = 5
FREE_GUESSES_BY_PROXY = 50  # by all its clients together, since a client can lie about its address
LONGEST_WAIT = 300.0
MOST_ADDRESSES = 1000
SIGNED_OUT = "signed out"  # the setting that lists the sessions which have ended
COOKIE_SECONDS = 400 * 86_400  # the longest that browsers allow
# What home routers put after a device's name. Nobody outside can register these.
HOME_DOMAINS = ("", ".local", ".lan", ".home", ".home.arpa", ".internal", ".localdomain", ".fritz.box")


@dataclass
class _Failures:
    guesses: set[int] = field(default_factory=set)
    wait_until: float = 0.0


class Access:
    """Its methods judge Flask's current request."""

    def __init__(self, config: PageConfig, store: Store) -> None:
        self._secrets = [_typed(secret) for secret in (config.password, config.token) if secret]
        self.locked = bool(self._secrets)
        self.secret_name = "password" if config.password else "token"
        self._store = store
        # Cookies are signed with the secrets, so they outlive a restart and end with a new password.
        # Where a restart forgets who has signed out, it must end every session.
        salt = b"edgeface page" if store.folder else secrets.token_bytes(16)
        self._key = hashlib.pbkdf2_hmac("sha256", b"\0".join(self._secrets), salt, 20_000)
        self._cookie = f"edgeface-{config.port}"  # browsers share cookies between the ports of a host
        self._url = urlsplit((config.url or "").lower())
        device = socket.gethostname().lower()
        self._names = {device.partition(".")[0] + domain for domain in HOME_DOMAINS}
        self._names |= {device, config.host.lower()}
        self._failures: dict[str, _Failures] = {}
        self._lock = threading.Lock()

    def check_origin(self) -> None:
        """Another site's script can post here, or come under a name of its own (DNS rebinding)."""
        changes = request.method not in ("GET", "HEAD")
        if (changes or not self.locked) and not self._own_host():
            raise Forbidden("The page does not go by this name. If it should, set url under [page].")
        if not changes:
            return
        origin = request.headers.get("Origin")
        own = (
            f"http://{request.host}",
            f"https://{request.host}",
            f"{self._url.scheme}://{self._url.netloc}",
        )
        if origin not in (None, *own) or request.headers.get("Sec-Fetch-Site") not in (None, "same-origin"):
            raise Forbidden("Changes are taken only from the page itself.")

    def admits(self) -> bool:
        if not self.locked or self._session():
            return True
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        offered = request.args.get("token") or (bearer if scheme.lower() == "bearer" else None)
        return bool(offered and self.accepts(offered))

    def accepts(self, guess: str) -> bool:
        """After a few wrong guesses a client must wait, ever longer, even with the right one."""
        limits = self._free_guesses()
        with self._lock:
            counts = {client: self._failures.get(client, _Failures()) for client in limits}
            if any(hash(guess) in failures.guesses for failures in counts.values()):
                return False  # a program with an old token is not guessing, and locks nobody out
            wait = math.ceil(max(failures.wait_until for failures in counts.values()) - time.monotonic())
            if wait > 0:
                message = f"Too many wrong {self.secret_name}s. Try again in {wait} s."
                raise TooManyRequests(message, retry_after=wait)
            if any(hmac.compare_digest(_typed(guess), secret) for secret in self._secrets):
                return True
            for client, failures in counts.items():
                failures.guesses.add(hash(guess))
                if (over := len(failures.guesses) - limits[client]) >= 0:
                    failures.wait_until = time.monotonic() + min(2.0 ** min(over + 1, 20), LONGEST_WAIT)
                self._failures.pop(client, None)
                self._failures[client] = failures
            while len(self._failures) > MOST_ADDRESSES:
                del self._failures[next(iter(self._failures))]
            return False

    def sign_in(self, response: Response) -> Response:
        """It clears the wrong guesses. A token alone does not, or a monitor would lift every limit."""
        with self._lock:
            for client in self._free_guesses():
                self._failures.pop(client, None)
        session = self._session() or secrets.token_hex(16)
        response.set_cookie(
            self._cookie,
            f"{session}.{self._sign(session)}",
            COOKIE_SECONDS,
            secure=request.headers.get("Origin", "").startswith("https:"),
            httponly=True,
            samesite="Lax",  # so that a notification's link opens signed in
        )
        return response

    def sign_out(self, response: Response) -> Response:
        if session := self._session():
            with self._lock:
                self._store.set_setting(SIGNED_OUT, [*self._signed_out(), session])
        response.delete_cookie(self._cookie)
        return response

    def _session(self) -> str | None:
        session, _, signature = request.cookies.get(self._cookie, "").partition(".")
        signed = hmac.compare_digest(signature.encode(), self._sign(session).encode())
        return session if signed and session not in self._signed_out() else None

    def _signed_out(self) -> list[str]:
        return self._store.setting(SIGNED_OUT) or []

    def _free_guesses(self) -> dict[str, int]:
        """Whose guess this counts as, and how many each may get wrong. Only `url` allows for a proxy."""
        peer = request.remote_addr or ""
        if self._url.netloc and "X-Forwarded-For" in request.headers:
            client = request.headers["X-Forwarded-For"].rpartition(",")[2].strip()[:64]
            return {f"{client} via {peer}": FREE_GUESSES, f"all via {peer}": FREE_GUESSES_BY_PROXY}
        return {peer: FREE_GUESSES}

    def _sign(self, session: str) -> str:
        return hmac.new(self._key, session.encode(), "sha256").hexdigest()

    def _own_host(self) -> bool:
        try:
            host = (urlsplit(f"//{request.host}").hostname or "").removesuffix(".")
        except ValueError:
            return False
        if is_loopback(host) or host == self._url.hostname:
            return True
        return self.locked and bool(host) and (host in self._names or _is_address(host))


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _typed(secret: str) -> bytes:
    """Phones add a space after a pasted word, and spell accents in two ways."""
    return unicodedata.normalize("NFC", secret.strip()).encode(errors="replace")
