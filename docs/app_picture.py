"""Take docs/images/app.png: the demo in Chromium, as on a phone.

python docs/app_picture.py
"""

import io
import shutil
import threading
import time
from pathlib import Path

from PIL import Image, ImageDraw
from playwright.sync_api import Page, sync_playwright

from edgeface.app import demo
from edgeface.app.application import App
from edgeface.common.files import scratch_folder
from edgeface.watch.config import load_config

WIDTH, HEIGHT, GAP = 390, 780, 24
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def take(page: Page, settling: float = 1000) -> Image.Image:
    page.wait_for_timeout(settling)
    page.locator("#toast").evaluate("(toast) => toast.replaceChildren()")
    return Image.open(io.BytesIO(page.screenshot())).convert("RGBA")


def views(page: Page, app: App) -> list[Image.Image]:
    while len([visit for visit in app.store.history.find() if visit.clip]) < 8:
        time.sleep(0.5)
    page.goto(f"http://127.0.0.1:{app.port}/people")
    for name in ("Alex", "Robin", "Sam"):
        page.get_by_role("link", name="People").click()
        page.get_by_text("Who is this?").first.click()
        page.get_by_label("A new name").fill(name)
        naming = take(page)
        page.get_by_role("button", name="Name", exact=True).click()
        page.get_by_role("heading", name=name).wait_for()
    page.get_by_role("link", name="Live").click()
    busy = """() => {
        const count = (selector) => document.querySelectorAll(selector).length;
        return count(".caption") >= 5 && count(".caption.known") >= 3 && !count("span.photo");
    }"""
    while True:  # until nobody has left by the time of the picture
        page.wait_for_function(busy)
        live = take(page, 0)
        if page.evaluate(busy):
            break
    page.get_by_role("link", name="History").click()
    return [live, take(page), naming]


def main() -> None:
    with scratch_folder() as folder, sync_playwright() as playwright:
        app = App(load_config(None, demo.settings(folder) | {"page.port": 0}), sources=demo.sources())
        thread = threading.Thread(target=app.run)
        thread.start()
        try:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
            page = browser.new_page(
                viewport={"width": WIDTH, "height": HEIGHT}, is_mobile=True, locale="en-GB"
            )
            page.set_default_timeout(180_000)
            shots = views(page, app)
        finally:
            app.stop.set()
            thread.join()
    sheet = Image.new("RGBA", (len(shots) * (WIDTH + GAP) - GAP, HEIGHT))
    outline, mask = (0, 0, WIDTH - 1, HEIGHT - 1), Image.new("1", (WIDTH, HEIGHT))
    ImageDraw.Draw(mask).rounded_rectangle(outline, 18, fill=1)
    for index, shot in enumerate(shots):
        ImageDraw.Draw(shot).rounded_rectangle(outline, 18, outline="#888", width=2)
        sheet.paste(shot, (index * (WIDTH + GAP), 0), mask)
    sheet.save(Path(__file__).parent / "images" / "app.png", optimize=True)


if __name__ == "__main__":
    main()
