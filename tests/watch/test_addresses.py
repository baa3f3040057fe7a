from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeface.watch import addresses
from edgeface.watch.addresses import main_interface, own_host, redact, with_login


@pytest.mark.parametrize(
    ("typed", "used"),
    [
        ("rtsp://me:a#b@camera/live", "rtsp://me:a%23b@camera/live"),
        ("rtsp://me:12#34@camera/live", "rtsp://me:12%2334@camera/live"),
        ("rtsp://me:a/b?c@10.0.0.2:554/live?x=1", "rtsp://me:a%2Fb%3Fc@10.0.0.2:554/live?x=1"),
        ("rtsp://me:a@b@camera", "rtsp://me:a%40b@camera"),
        ("rtsp://me:a%23b@camera", None),
        ("rtsp://me:@camera", None),
        ("rtsps://camera/Zk3v@Q8wT", None),
        ("rtsp://me:a@10.0.0.2/Zk3v@Q8wT", None),
        ("http://camera:8080/video?user=me@example.org&pwd=x", None),
    ],
)
def test_a_login_is_escaped_and_nothing_else(typed, used):
    assert with_login(typed) == (used or typed)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.text("a1:/?#@ é[", min_size=1, max_size=8))
def test_any_password_reaches_the_camera_or_is_refused(password):
    from_keys = with_login("rtsp://camera:554/live", "me", password + "%41")
    assert (urlsplit(from_keys).hostname, unquote(urlsplit(from_keys).password)) == (
        "camera",
        password + "%41",
    )
    try:
        parts = urlsplit(with_login(f"rtsp://me:{password}@camera/live"))
    except ValueError as error:
        assert "which @" in str(error)
    else:
        assert (parts.hostname, parts.path, unquote(parts.password)) == ("camera", "/live", password)


def test_the_home_network_is_preferred_to_a_tunnel(tmp_path):
    rows = [("wg0", 0, "00000000"), ("eth0", 100, "00FFFFFF"), ("wlan0", 600, "00000000")]
    lines = [f"{name} 0 0 0003 0 0 {metric} {mask} 0 0 0" for name, metric, mask in rows]
    (tmp_path / "route").write_text("\n".join(["Iface Destination ...", *lines]))
    assert main_interface(tmp_path / "route") == "wlan0"
    assert main_interface(tmp_path / "absent") is None


def test_this_device_is_named_by_its_address_if_it_has_one(monkeypatch):
    monkeypatch.setattr(addresses, "main_interface", lambda: "lo")
    assert own_host() == "127.0.0.1"
    monkeypatch.setattr(addresses, "main_interface", lambda: "unplugged0")
    assert own_host().endswith(".local")


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsps://host:7441/Zk3vQ8wTn5Lp2XyB", "rtsps://host:7441"),
        ("rtsps://[::1]:7441/Zk3vQ8wTn5Lp2XyB?enableSrtp", "rtsps://[::1]:7441"),
        ("rtsps://host/Zk3v@Q8wT", "rtsps://***"),
        ("rtsp://me:se@c#ret@camera/live", "rtsp://camera"),
        ("rtsp://me:se@c/r#et@camera/live", "rtsp://***"),
        ("rtsp://me:secret", "rtsp://***"),
        ("rtsp:/me:secret@camera", "rtsp:/camera"),
        ("me:secret@camera", "camera"),
        ("http://camera?user=me&pwd=secret", "http://camera"),
        ("http://camera/video?pwd=se@cret", "http://***"),
        ("door@noon.mp4", "door@noon.mp4"),
    ],
)
def test_redaction(address, shown):
    assert redact(address) == shown
