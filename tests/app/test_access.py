import socket

import pytest

from edgeface.app.web.server import MAX_UPLOAD_BYTES, Server
from edgeface.errors import SettingError
from edgeface.watch.config import PageConfig

PASSWORD, TOKEN = "tür und tor", "0123456789abcdef"
VIEW, DRAWING = "/api/cameras/camera/view", {"ignore": [[0, 0, 0.5, 0.5]]}


def sign_in(home, password=PASSWORD, headers=None):
    return home.ask("POST", "/api/sign-in", {"password": password}, headers)


def cookie(reply):
    return {"Cookie": reply.headers["Set-Cookie"].partition(";")[0]}


def test_every_address_but_the_sign_in_needs_the_password(start):
    from edgeface.app.web.site import make_site

    home = start(page__password=PASSWORD)
    for rule in make_site(home.app.config.page, home.app).url_map.iter_rules():
        path = rule.rule.replace("<key>", "camera").replace("<_id>", "camera")
        for method in (
            rule.methods - {"HEAD", "OPTIONS"} if rule.endpoint not in ("static", "sign_in") else ()
        ):
            assert home.ask(method, path).status == 401, (method, path)


def test_a_cookie_outlives_a_restart_but_not_the_password(start):
    reply = sign_in(home := start(page__password=PASSWORD), "tu\u0308r und tor ")
    assert "HttpOnly" in reply.headers["Set-Cookie"]
    assert "SameSite=Lax" in reply.headers["Set-Cookie"]
    assert home.ask("GET", "/state", headers={"Cookie": cookie(reply)["Cookie"] + "0"}).status == 401
    for password, status in ((PASSWORD, 200), ("another one", 401)):
        home.stop()
        home = start(page__password=password)
        assert home.ask("GET", "/state", headers=cookie(reply)).status == status


@pytest.mark.parametrize("storage", [{}, {"storage__folder": None}])
def test_signing_out_ends_that_session_for_good(start, storage):
    home = start(page__password=PASSWORD, **storage)
    phone, laptop = cookie(sign_in(home)), cookie(sign_in(home))
    assert home.ask("POST", "/api/sign-out", headers=phone).status == 200
    assert [home.ask("GET", "/state", headers=each).status for each in (phone, laptop)] == [401, 200]
    home.stop()
    assert start(page__password=PASSWORD, **storage).ask("GET", "/state", headers=phone).status == 401


def test_the_token_works_as_documented(start):
    home = start(page__token=TOKEN)
    for path in ("/", "/state", "/frame.jpg", "/health", "/metrics"):
        assert home.ask("GET", path).status == home.ask("GET", path, token="é").status == 401
        assert home.ask("GET", path, token=TOKEN).status == 200
        assert (
            home.ask("GET", path, headers={"Authorization": f"Bearer {TOKEN}", "Host": "proxy"}).status == 200
        )
    assert home.ask("GET", "/api/home", headers=cookie(home.ask("GET", "/", token=TOKEN))).status == 200


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

    monkeypatch.setattr("edgeface.app.web.access.time", clock := Clock())
    return clock


def test_guessing_is_slowed_for_whoever_is_not_signed_in(start, clock):
    home = start(page__password=PASSWORD, page__token=TOKEN)
    for _ in range(10):  # an old token, again and again, is no guessing
        assert home.ask("GET", "/health", token="an old token").status == 401
    signed_in = cookie(sign_in(home))
    assert [sign_in(home, f"guess {n}").status for n in range(5)] == [401] * 5
    waits = []
    for number in range(3):
        assert home.ask("GET", "/health", token=TOKEN).status == 429
        waits.append(int(sign_in(home).headers["Retry-After"]))
        clock.now += waits[-1]
        assert home.ask("GET", "/health", token=f"guess {number} again").status == 401
    assert waits == [2, 4, 8]
    assert home.ask("GET", "/state", headers=signed_in).status == 200
    clock.now += 16
    assert sign_in(home).status == 200
    assert [sign_in(home, guess).status for guess in ("a slip", PASSWORD)] == [401, 200]


@pytest.mark.parametrize(("url", "other_client"), [("https://door.example", 200), (None, 429)])
def test_clients_of_a_proxy_are_locked_out_one_by_one(start, clock, url, other_client):
    home = start(page__password=PASSWORD, page__url=url)
    for number in range(5):  # a proxy adds the true address to whatever its client claims
        sign_in(home, f"guess {number}", {"X-Forwarded-For": f"10.0.0.{number}, 192.0.2.1"})
    assert sign_in(home, headers={"X-Forwarded-For": "192.0.2.1"}).status == 429
    assert sign_in(home, headers={"X-Forwarded-For": "192.0.2.2"}).status == other_client


def test_made_up_addresses_do_not_allow_endless_guessing(start, clock):
    home = start(page__password=PASSWORD, page__url="https://door.example")
    replies = [sign_in(home, f"guess {n}", {"X-Forwarded-For": f"192.0.2.{n}"}).status for n in range(51)]
    assert replies == [401] * 50 + [429]


@pytest.mark.parametrize("password", [None, PASSWORD])
def test_changes_come_only_from_the_page_under_its_own_name(start, password):
    home = start(page__password=password, page__url="https://door.example")
    mine = cookie(sign_in(home)) if password else {}
    for foreign in (
        {"Origin": "http://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "elsewhere.example", "Origin": "http://elsewhere.example"},
        {"Host": f"{socket.gethostname()}.elsewhere.example"},
        {"Host": "["},
    ):
        assert home.ask("PUT", VIEW, DRAWING, mine | foreign).status in (400, 403), foreign
        assert sign_in(home, headers=foreign).status in (400, 403)
    assert home.ask("GET", VIEW, headers=mine).body["ignore"] == []
    for own in (
        {"Origin": home.address, "Sec-Fetch-Site": "same-origin"},
        {"Host": "localhost:9000", "Origin": "http://localhost:9000"},
        {"Origin": "https://door.example"},
    ):
        assert home.ask("PUT", VIEW, DRAWING, mine | own).status == 200, own
    for host in ("192.168.1.20:8080", f"{socket.gethostname().partition('.')[0]}.local"):
        assert home.ask("PUT", VIEW, DRAWING, mine | {"Host": host}).status == (200 if password else 403)


def test_without_a_password_it_answers_only_to_the_names_of_loopback(start):
    home = start()
    assert home.ask("GET", "/state", headers={"Host": "localhost:8080"}).status == 200
    assert home.ask("GET", "/state", headers={"Host": "camera.example"}).status == 403
    with pytest.raises(SettingError, match=r"cannot listen on 127.0.0.1:\d+: Address already in use$"):
        Server(PageConfig(port=home.app.port), home.app)


def test_bad_requests_get_a_reason(start):
    home = start()
    for method, path, body, status, reason in (
        ("PUT", VIEW, {"ignore": [[0, 0, 2, 2]]}, 422, "shares of the frame"),
        ("PUT", VIEW, {"ignore": [], "min_size": "big"}, 422, "min_size"),
        ("PUT", VIEW, {"ignore": [[0, 0, 0.1, 0.1]] * 51}, 422, "at most 50"),
        ("PUT", VIEW, [], 400, "ignore is missing"),
        ("PUT", VIEW, {"ignore": [], "padding": "x" * 200_000}, 413, "exceeds"),
        ("GET", "/api/visits?since=noon", None, 400, "since must be a time"),
        ("GET", "/api/visits/'%20OR%201", None, 404, "gone"),
        ("GET", "/api/cameras/attic/live", None, 404, "no such camera"),
        ("DELETE", "/api/person?name=..", None, 404, "Nobody"),
        ("GET", "/api/person/picture?name=..&file=../history.sqlite", None, 404, "no such picture"),
        ("GET", "/static/../site.py", None, 404, "not found"),
    ):
        reply = home.ask(method, path, body)
        assert (reply.status, reason in reply.body["error"]) == (status, True), (path, reply.body)
    too_long = {"Content-Length": str(MAX_UPLOAD_BYTES + 1)}
    assert home.ask("POST", "/api/person/picture", headers=too_long, name="Ada").status == 413
