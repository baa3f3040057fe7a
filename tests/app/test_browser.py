"""The page in Chromium, on a phone and a laptop. EDGEFACE_SCREENSHOTS names a folder for pictures."""

import itertools
import os
import re
from datetime import datetime
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from edgeface.storage import Visit
from edgeface.watch.sources import SourceError

PASSWORD = "tür und tor"
NAME = "<img src=x>Zoë Richardson"
SCREENS = {
    "phone": {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True},
    "laptop": {"viewport": {"width": 1280, "height": 800}, "color_scheme": "dark"},
}
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PATIENCE = 60_000

expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium", "chromium-browser"), args=FLAGS)


@pytest.fixture
def screen():
    return "phone"


@pytest.fixture
def page(browser, screen):
    """It fails on a script's error, a broken security policy and any request to another host."""
    faults = []
    with browser.new_context(locale="en-US", **SCREENS[screen]) as context:
        context.add_init_script("delete AbortSignal.timeout")  # as in Safari 15
        page = context.new_page()
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
        yield page
    assert faults == []


@pytest.fixture
def look(page, screen):
    def look(title):
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"], title
        if folder := os.environ.get("EDGEFACE_SCREENSHOTS"):
            page.wait_for_function("() => [...document.images].every((image) => image.complete)")
            page.screenshot(path=Path(folder, f"{screen}-{title}.png"))

    return look


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


@pytest.mark.parametrize("screen", SCREENS)
def test_from_a_notification_to_forgetting(start, two_cameras, page, look, photograph, until):
    home = start(cameras=two_cameras, page__password=PASSWORD, storage__clips=True)
    home.visit("woman")
    man, visit = home.visit("man", "garden"), home.visit("woman")

    page.goto(f"{home.address}/visits/{visit.id}?token=wrong")
    expect(page.get_by_role("alert")).to_have_text("The token in this address is wrong.")
    page.get_by_label("Password").fill("a guess")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_have_text("That is not the password.")
    look("sign-in")
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")

    expect(page.locator(".ticks input")).to_have_count(1)
    assert page.url == f"{home.address}/visits/{visit.id}"
    page.wait_for_function("() => document.querySelector('video').videoWidth === 480")
    look("visit")
    page.get_by_label("A new name").fill(NAME)
    press(page, "Name")
    expect(page.locator("h1")).to_have_text(NAME)
    expect(page.get_by_role("status")).to_contain_text("2 visits named")

    page.get_by_role("link", name="History").click()
    expect(page.locator(".card b")).to_have_text([NAME, "Stranger", NAME])
    look("history")
    page.get_by_label("Who").select_option("Strangers")
    expect(page.locator(".card")).to_have_count(1)
    page.get_by_label("Day").fill("2020-01-01")
    expect(page.get_by_text("No visits.")).to_be_visible()
    page.get_by_label("Day").fill(man.as_dict()["start"][:10])
    page.locator(".card").click()
    page.get_by_label("A new name").fill(NAME.lower())
    press(page, "Name")
    expect(page.get_by_label("Another name")).to_have_value(f"{NAME} 2")
    look("taken")
    press(page, "Yes, the same")
    expect(page.locator("dialog")).to_contain_text("does not look like")
    look("doubt")
    press(page, "Cancel")

    page.get_by_role("link", name="People").click()
    page.get_by_label("Name", exact=True).fill("a/b")
    press(page, "Add")
    expect(page.get_by_role("status")).to_contain_text("cannot hold a slash")
    page.get_by_label("Name", exact=True).fill("Ben")
    press(page, "Add")
    with page.expect_file_chooser() as chooser:
        press(page, "Choose photos")
    chooser.value.set_files(
        [
            {"name": f"{s}.jpg", "mimeType": "image/jpeg", "buffer": photograph(s)}
            for s in ("man", "man", "nobody")
        ]
    )
    expect(page.get_by_role("status")).to_contain_text(
        "1 photo added.\nman.jpg: It is there already.\nnobody.jpg: It cannot be used: no face"
    )
    expect(page.locator("h1")).to_have_text("Ben")
    expect(page.locator(".ticks input:checked")).to_have_count(1)
    look("earlier-visits")
    home.knows(NAME, "Ben")

    page.get_by_role("link", name="People").click()
    expect(page.locator(".card b")).to_have_text([NAME, "Ben"])
    look("people")
    page.get_by_text(NAME).click()
    expect(page.get_by_text("Last seen:")).to_contain_text("Front door · 2 visits")
    look("person")
    home.visit("woman")
    press(page, "Forget")
    expect(page.locator("dialog")).to_contain_text("2 pictures, 3 visits")
    look("forget")
    press(page, "Forget")
    expect(page.get_by_role("status")).to_contain_text("is forgotten")
    expect(page.locator(".card b")).to_have_text(["Ben"])
    assert [left.id for left in home.history.find()] == [man.id]

    page.get_by_role("link", name="Live").click()
    home.show("man", "garden")
    expect(page.locator(".caption")).to_contain_text("Ben")
    look("live")
    press(page, "Sign out")
    expect(page.get_by_label("Password")).to_be_visible()


def test_captions_stay_whole_and_apart_and_a_frozen_picture_says_so(start, page, look, scenes, until):
    home = start(storage__folder=None)
    crowd = Image.new("RGB", (1280, 400), "grey")
    for left in (0, 130, 260):  # small on a phone, and in the very corner
        crowd.paste(scenes["woman"].crop((170, 0, 300, 150)), (left, 250))
    home.studios["camera"].showing = crowd
    page.goto(home.address)
    expect(page.locator(".caption")).to_have_count(3)
    expect(page.get_by_text("3 in view")).to_be_visible()
    # In one go, as each frame replaces the captions.
    measure = "[...document.querySelectorAll('.view,.caption')].map(n => n.getBoundingClientRect().toJSON())"
    view, *captions = until(lambda: len(rectangles := page.evaluate(measure)) == 4 and rectangles)
    look("captions")
    for caption in captions:
        assert view["left"] <= caption["left"] < caption["right"] <= view["right"]
        assert view["top"] <= caption["top"] < caption["bottom"] <= view["bottom"]
    for a, b in itertools.combinations(captions, 2):
        assert (
            a["right"] <= b["left"]
            or b["right"] <= a["left"]
            or a["bottom"] <= b["top"]
            or b["bottom"] <= a["top"]
        )

    expect(page.get_by_text("Here now")).to_have_count(3)
    hung = []
    page.route("**/api/**", lambda route: hung.append(route))
    expect(page.locator(".stale .message")).to_have_text("edgeface does not answer.")
    expect(page.get_by_text("Not live")).to_be_visible()
    expect(page.locator(".face")).to_have_count(0)
    expect(page.get_by_text("Here now")).to_have_count(0)
    look("hung")
    page.reload()
    expect(page.get_by_text("Trying again")).to_be_visible()
    page.unroute_all()
    expect(page.get_by_text("3 in view")).to_be_visible()


def test_correcting_a_visit_from_a_page_left_open(start, page, look, until):
    home = start(storage__clips=True)
    first, second, man = home.visit("woman"), home.visit("woman"), home.visit("man")
    home.name(first, "Alexandra Richardson", [second.id])
    home.name(man, "Ben")
    home.knows("Alexandra Richardson", "Ben")
    home.show("woman")
    page.goto(home.address)
    expect(page.locator(".caption")).to_contain_text("Alexandra Richardson")
    expect(page.locator(".card b").first).to_have_text("Alexandra Richardson")
    look("long-name")
    cut = (
        "[...document.querySelectorAll('.caption,.card b')].filter(n => n.scrollWidth > n.clientWidth).length"
    )
    assert page.evaluate(cut) == 0

    page.locator(".card").first.click()
    expect(page.get_by_text("still being recorded")).to_be_attached()
    home.show("nobody")
    with page.expect_download() as download:
        press(page, "Share clip")  # which this browser cannot do, so it saves
    assert re.fullmatch(
        r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d_UTC[+-]\d{4}_.+\.mp4", download.value.suggested_filename
    )
    page.evaluate(
        "() => { navigator.canShare = () => true; navigator.share = async (data) => (self.sent = data) }"
    )
    press(page, "Share picture")
    page.wait_for_function("() => self.sent?.files[0].size > 1000 && sent.files[0].name.endsWith('.jpg')")

    page.get_by_text("This is not Alexandra").click()
    expect(page.locator(".chip")).to_have_text("Ben")
    home.ok("POST", "/api/person/rename", name="Ben", to="Benjamin")
    press(page, "Ben")
    expect(page.get_by_role("status")).to_contain_text("renamed or forgotten")
    expect(page.locator(".chip")).to_have_count(0)
    page.get_by_text("This is not Alexandra").click()
    expect(page.locator(".chip")).to_have_text("Benjamin")
    expect(page.locator(".ticks input:checked")).to_have_count(2)
    assert page.locator(".ticks").bounding_box()["y"] < page.locator(".chip").bounding_box()["y"]
    look("correction")
    page.get_by_label("A new name").fill("Dana")
    press(page, "Name")
    expect(page.get_by_role("status")).to_contain_text("3 visits named Dana")
    home.knows("Benjamin", "Dana")


def test_adjusting_an_upright_camera(start, page, look, scenes):
    home = start()
    home.studios["camera"].showing = scenes["nobody"].resize((270, 480))
    page.goto(home.address)
    page.get_by_role("link", name="Adjust").click()
    expect(page.get_by_text("automatic, 24 px")).to_be_visible()
    expect(page.get_by_role("button", name="Save")).to_be_in_viewport(ratio=1)
    box = page.locator(".drawing").bounding_box()
    assert box["height"] < 0.7 * page.viewport_size["height"]
    touch = page.context.new_cdp_session(page)
    for kind, share in (("touchStart", 0.08), ("touchMove", 0.02), ("touchMove", -0.02), ("touchEnd", None)):
        points = (
            [{"x": box["x"] + share * box["width"], "y": box["y"] + 0.96 * (1 - share) * box["height"]}]
            if share
            else []
        )
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    expect(page.get_by_label("Remove this zone")).to_be_in_viewport(ratio=0.99)
    page.get_by_role("slider").press("ArrowRight")
    expect(page.get_by_text("Smallest face: 25 px")).to_be_visible()
    look("zones")

    for leave in (page.get_by_role("link", name="History").click, page.go_back):
        leave()
        expect(page.locator("dialog")).to_contain_text("Leave without saving?")
        press(page, "Cancel")
    press(page, "Save")
    expect(page.get_by_role("status")).to_have_text("Saved.")
    saved = home.app.cameras["camera"].detection()
    assert (saved.min_size, saved.ignore[0]) == (25, pytest.approx((0, 0.883, 0.08, 0.096), abs=0.01))

    page.get_by_role("link", name="Adjust").click()
    press(page, "Reset")
    expect(page.locator("dialog")).to_contain_text("has 1 zone and a smallest face of 25 px")
    press(page, "Reset")
    expect(page.locator(".zone")).to_have_count(0)


def test_marking_a_poster_and_undoing_it(start, page, look):
    home = start()
    home.visit("woman")
    page.goto(f"{home.address}/visits/{home.visit('woman').id}")
    press(page, "Not a face")
    expect(page.locator("dialog")).to_contain_text("also covers 1 other visit")
    look("mark")
    press(page, "Not a face")
    page.get_by_role("link", name="All marks").click()
    expect(page.locator(".card img")).to_have_count(1)
    look("marks")
    assert home.history.find() == []
    press(page, "Undo")
    expect(page.get_by_text("Nothing is marked.")).to_be_visible()
    assert len(home.history.find()) == 2


def test_the_history_keeps_the_users_place_and_explains_bad_addresses(start, page, look):
    home = start(page__token=(token := "0123456789abcdef"))
    noon = datetime(2026, 6, 15, 12).timestamp()
    home.history.recover([Visit(f"{n:016x}", "face", "camera", noon + n, noon + n + 1) for n in range(70)])
    page.goto(f"{home.address}/history/?day=2026-06-20&kind=stranger")
    page.get_by_label("Token").fill(token)
    press(page, "Sign in")
    day = page.get_by_label("Day")
    day.focus()
    day.press_sequentially("0615", delay=300)
    expect(day).to_have_value("2026-06-15")
    press(page, "Show older visits")
    page.locator(".card").nth(60).click()
    press(page, "Delete")
    expect(page.locator("dialog")).to_be_visible()
    press(page, "Delete")
    for _ in range(2):
        expect(page.locator(".card")).to_have_count(69)
        expect(page.locator(".card").nth(60)).to_be_in_viewport()
        assert page.url.endswith("?day=2026-06-15&kind=stranger")
        page.reload()

    for path, message in {
        "/history?day=2026-02-30": "is not a date",
        "/history?person=Zed": "Nobody is called “Zed”",
        "/no/such/thing": "There is no such page.",
    }.items():
        page.goto(home.address + path)
        expect(page.get_by_text(message)).to_be_visible()


def test_movement_a_sideways_camera_and_a_lost_one(start, page, look, scenes, until):
    home = start(events__motion=True, storage__clips=True)
    studio = home.studios["camera"]
    page.goto(home.address)
    for step in itertools.count():  # someone in a hood, at the picture's edge
        hooded = scenes["nobody"].copy()
        hooded.paste("black", (left := 8 * (step % 10), 60, left + 70, 270))
        studio.showing = hooded
        home.frames(1)
        if home.here():
            break
        assert step < 200
    page.get_by_text("Movement").click()
    page.wait_for_function("() => document.querySelector('video')?.videoWidth === 480")
    expect(page.locator("h1 + p")).to_contain_text(re.compile(r" \d+ s$"))
    look("movement")

    page.get_by_role("link", name="Live").click()
    expect(page.locator(".card img").first).to_have_css("object-fit", "contain")
    for step in itertools.count():
        studio.showing = scenes["woman"].rotate(180, translate=(step % 10 * 4, 0))
        home.frames(1)
        if page.get_by_text("Camera: faces appear upside down: set source.rotate = 180").count():
            break
        assert step < 600
    studio.showing = SourceError("the password is refused")
    expect(page.locator(".stale .message")).to_contain_text("the password is refused")
    look("lost")
