"""The command, in a real browser."""

import json
import shutil
import signal
import sys
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from commands import finish, start, sweep_here
from playwright.sync_api import expect, sync_playwright

pytestmark = pytest.mark.slow

GRID = "model.alpha=[0.1,1] model.depth=[2,3] train.epochs=40 train.lr=0.03 train.track_every=20"
# The browser can look up no name, and so reaches nothing but the explorer.
OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic", "--no-proxy-server"]
expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def explorer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("browsed")
    sweep_here(folder, f"{GRID} seeds=6")
    process = start([sys.executable, "-m", "tunnelmap", "explore", folder, "--port", "0"])
    try:
        yield SimpleNamespace(folder=folder, process=process, address=process.stdout.readline().strip())
    finally:
        process.send_signal(signal.SIGINT)
        assert finish(process)[1] == ""


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert path, "these tests need Chromium or Chrome on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def page(browser, explorer):
    page, faults, requests = browser.new_page(viewport={"width": 1366, "height": 768}), [], []
    page.set_default_timeout(120_000)
    page.on("pageerror", faults.append)
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(explorer.address)
    yield page
    page.close()
    assert faults == []
    assert all(url.startswith((explorer.address, "data:")) for url in requests)


def test_it_listens_on_loopback_alone_and_a_taken_port_is_refused(explorer, refused):
    port = urlsplit(explorer.address).port
    assert [tuple(x.laddr) for x in explorer.process.net_connections() if x.status == "LISTEN"] == [
        ("127.0.0.1", port)
    ]
    assert f"cannot listen on port {port}" in refused("explore", explorer.folder, "--port", port)


def test_the_keyboard_leads_from_the_diagram_to_a_proof_and_back(page):
    def tab_to(name):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.id").startswith(name):
                return
        pytest.fail(f"the Tab key does not reach {name}")

    tab_to("metric")
    page.keyboard.press("ArrowDown")
    expect(page.locator("caption")).to_contain_text("tunnel rate")
    expect(page.locator("#metric")).to_be_focused()
    tab_to("square")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#readout")).to_contain_text("depth 2, α 1: tunnel rate")
    page.keyboard.press("Enter")
    expect(page.locator(".tiles li")).to_have_count(6)
    tab_to("seed-1")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("α 1, depth 2, seed 1")
    tab_to("zoom-in")
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text("this one is 1.7 wide")
    expect(page.locator("#zoom-in")).to_be_focused()
    for _ in range(2):
        page.go_back()
    expect(page.locator(".tiles li")).to_have_count(6)


def test_the_mouse_zooms_and_the_address_restores_the_view(page):
    page.hover("#square-0-0")
    expect(page.locator("#readout")).to_contain_text("95% interval")
    page.click("#square-0-0")
    page.click("#seed-0")
    picture = page.locator("#picture")
    box, (left, bottom, width, height) = (
        picture.bounding_box(),
        json.loads(picture.get_attribute("data-frame")),
    )
    for share, action in ((0.5, page.mouse.down), (0.7, page.mouse.up)):
        x, y = left + share * width, 1 - bottom - share * height
        page.mouse.move(box["x"] + box["width"] * x, box["y"] + box["height"] * y)
        action()
    page.wait_for_url("**window=*")
    window, image = json.loads(picture.get_attribute("data-window")), picture.get_attribute("src")
    assert [*window[0], *window[1]] == pytest.approx([0, 1, 0, 1], abs=0.03)
    page.reload()
    assert picture.get_attribute("src") == image
    page.select_option("#layer", "2")
    expect(page.locator("#layers")).to_have_attribute(
        "alt", "A grid over the domain and the data, after block 2"
    )
    for name in ("#layers", "#history"):
        page.locator(name).scroll_into_view_if_needed()
        expect(page.locator(name)).not_to_have_js_property("naturalWidth", 0)
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert download.value.path().read_text().startswith("part,x1,x2,logit")


def test_trying_and_comparing(page):
    page.get_by_role("link", name="Compare").click()
    page.select_option("[id='vs.alpha']", "0.1")
    page.select_option("[id='vs.depth']", "3")
    expect(page.locator("#difference")).to_contain_text("Over 6 pairs")
    expect(page.locator(".picture")).to_have_count(2)
    page.get_by_role("link", name="Try it").click()
    page.fill("[id='try.depth']", "2")
    page.click("#train")
    expect(page.locator(".caption")).to_contain_text("depth 2,")
    expect(page.locator(".tiles img")).to_have_count(64)


def test_no_page_is_wider_than_half_a_laptop(page, explorer):
    page.set_viewport_size({"width": 683, "height": 768})
    cell = "at.alpha=1.0&at.depth=3"
    for path in ("", f"cell?{cell}", f"network?{cell}", "compare", "try"):
        page.goto(explorer.address + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 683


def test_an_open_page_follows_a_sweep(page, explorer):
    expect(page.locator(".diagram a")).to_have_count(4)
    sweep_here(explorer.folder, f"{GRID.replace('[0.1,1]', '10')} seeds=6")
    expect(page.locator(".diagram a")).to_have_count(6)
