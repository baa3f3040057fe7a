"""Network addresses: the logins in them, keeping their secrets out of logs, and this device's own."""

import re
import socket
import struct
from pathlib import Path
from urllib.parse import quote

_SCHEME = re.compile(r"[A-Za-z][\w+.-]*:/+")
_HOST = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(:\d+)?(?=[/?#]|$)")
_NUMERIC_HOST = re.compile(r"(\[[0-9A-Fa-f:.]+\]|\d+(\.\d+){3})(:\d+)?")
_SIOCGIFADDR = 0x8915  # Linux's request for an interface's IPv4 address


def is_url(text: str) -> bool:
    return re.match(r"[A-Za-z][\w+.-]*://", text) is not None


def with_login(url: str, username: str | None = None, password: str | None = None) -> str:
    """The URL with its login %-escaped. `username` and `password` fill in what it leaves out.

    People paste passwords with /, ? or # in them. Left so, the user name would be taken for the host.
    Raises ValueError if the URL can be read in two ways.
    """
    scheme, _, rest = url.partition("://")
    login, location = _split_login(rest, has_password=password is not None)
    name, colon, secret = (quote(part, safe="%:") for part in login.partition(":"))
    name = name or quote(username or "", safe="")
    if not colon and password is not None:
        colon, secret = ":", quote(password, safe="")
    return f"{scheme}://{name}{colon}{secret}{'@' if name or colon else ''}{location}"


def _split_login(rest: str, has_password: bool) -> tuple[str, str]:
    """The login and what follows its @. The standard ends a login at the first /, ? or #."""
    authority = re.split("[/?#]", rest)[0]
    login, _, host = authority.rpartition("@")
    standard = login, rest[len(authority) - len(host) :]
    ends = [at.start() for at in re.finditer("@", rest) if _HOST.match(rest, at.end())]
    later = [end for end in ends if end > len(authority)]
    if not later or ":" not in authority or _NUMERIC_HOST.fullmatch(host):
        return standard
    standard_is_possible = _HOST.fullmatch(host) and "#" not in rest[: later[0]]
    if standard_is_possible and has_password:
        return standard
    if standard_is_possible or len(later) > 1:
        raise ValueError("it is not clear which @ ends the password")
    return rest[: later[0]], rest[later[0] + 1 :]


def redact(address: str) -> str:
    """Only the scheme, host and port. Cameras take keys in the login, the path and the query alike."""
    if ":" not in address:
        return address
    scheme = found[0] if (found := _SCHEME.match(address)) else ""
    # Up to the last @, since people paste passwords without escaping the @, / or # in them.
    login, _, rest = address.removeprefix(scheme).rpartition("@")
    host = _HOST.match(rest)
    # An @ after a / or a ? may as well be inside a key, and what follows it be the key's tail.
    return scheme + (host[0] if host and not re.search("[/?]", login) else "***")


def main_interface(routes: Path = Path("/proc/net/route")) -> str | None:
    """The network interface that leads to the router, or else to the home network. Linux only."""
    try:
        rows = [line.split() for line in routes.read_text().splitlines()[1:]]
    except OSError:
        return None
    # A VPN's tunnel may take the default route, but phones at home cannot reach its address.
    rows = [row for row in rows if not row[0].startswith(("tun", "wg", "tailscale", "docker"))]
    best = min(rows, key=lambda row: (int(row[7], 16) != 0, int(row[6])), default=None)  # mask, metric
    return best[0] if best else None


def own_host() -> str:
    """This device's IP address on the home network. Without one, its .local name, which fewer phones find."""
    if interface := main_interface():
        import fcntl

        try:
            with socket.socket(type=socket.SOCK_DGRAM) as handle:
                answer = fcntl.ioctl(handle, _SIOCGIFADDR, struct.pack("256s", interface.encode()))
            return socket.inet_ntoa(answer[20:24])
        except OSError:
            pass
    return f"{socket.gethostname().partition('.')[0]}.local"
