"""The command, in a real browser."""

import json
import re
import shutil
import signal
import sys
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from commands import finish, start, sweep_here
from playwright.sync_api import expect, sync_playwright

import tunnelmap as tm

pytestmark = pytest.mark.slow

GRID = "model.alpha=[0.1,1] model.depth=[2,3] train.epochs=40 train.lr=0.03 train.track_every=20"
# The browser can look up no name, and so reaches nothing but the explorer.
OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic", "--no-proxy-server"]
expect.set_options(timeout=120_000)


@contextmanager
def serving(folder, port=0):
    process = start([sys.executable, "-m", "tunnelmap", "explore", folder, "--port", str(port)])
    try:
        yield SimpleNamespace(folder=folder, process=process, address=process.stdout.readline().strip())
    finally:
        process.send_signal(signal.SIGINT)
        assert finish(process)[1] == ""


@pytest.fixture(scope="module")
def explorer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("browsed")
    sweep_here(folder, f"{GRID} seeds=6")
    with serving(folder) as running:
        yield running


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
    expect(page.locator("#readout")).to_be_in_viewport(ratio=1)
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
    expect(page.locator("[id='vs.depth']")).to_have_value(page.input_value("[id='at.depth']"))
    page.select_option("[id='vs.alpha']", "0.1")
    page.wait_for_url("**vs.alpha=0.1*")
    page.select_option("[id='vs.depth']", "3")
    expect(page.locator("#difference")).to_contain_text("Over 6 pairs")
    expect(page.locator(".picture")).to_have_count(2)
    page.get_by_role("link", name="Try it").click()
    page.fill("[id='try.depth']", "2")
    page.click("#train")
    expect(page.locator(".caption")).to_contain_text("depth 2,")
    expect(page.locator(".tiles img")).to_have_count(64)
    page.click("#seed-0")
    page.click("#gallery")
    expect(page.locator("[id='try.depth']")).to_have_value("2")


def test_no_page_is_wider_than_half_a_laptop(page, explorer):
    page.set_viewport_size({"width": 683, "height": 768})
    cell = "at.alpha=1.0&at.depth=3"
    for path in ("", f"cell?{cell}", f"network?{cell}", "compare", "try"):
        page.goto(explorer.address + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 683


def test_a_view_with_one_side_downloads_under_its_own_name(page):
    page.select_option("#y", "none")
    page.select_option("[id='at.depth']", "3")
    expect(page).to_have_url(re.compile("at.depth=3"))
    for kind, start_of_it in (("PDF", b"%PDF-"), ("CSV", b"alpha,networks,expressivity")):
        with page.expect_download() as download:
            page.get_by_role("link", name=kind).click()
        assert download.value.suggested_filename.endswith(f"expressivity_by_alpha_depth-3.{kind.lower()}")
        assert download.value.path().read_bytes().startswith(start_of_it)
    page.select_option("#x", "depth")
    expect(page.locator("[id='at.alpha']")).to_be_visible()
    expect(page.locator(".warning")).to_have_count(0)


def test_the_way_back_keeps_the_sort_and_the_stops_outlast_a_zoom(page, explorer):
    page.goto(f"{explorer.address}cell?at.alpha=0.1&at.depth=2&outcome=tunnel&sort=test_loss")
    page.locator(".tiles a").first.click()
    page.click("#narrowest-point")
    stop = page.locator("#stop").inner_text()
    page.click("#zoom-in")
    page.wait_for_url("**window=*")
    expect(page.locator("#stop")).to_have_text(stop)
    expect(page.locator("#toward-the-boundary")).to_be_visible()
    page.click("#gallery")
    expect(page.locator("#sort")).to_have_value("test_loss")
    expect(page.locator("#outcome")).to_have_value("tunnel")


def test_it_works_under_the_prefix_of_a_proxy(browser, explorer):
    page, prefix, strays = browser.new_page(), f"{explorer.address}user/a/proxy/1/", []

    def forward(route):
        strays.extend([route.request.url] * (not route.request.url.startswith(prefix)))
        route.fulfill(response=route.fetch(url=route.request.url.replace(prefix, explorer.address)))

    page.route("**/*", forward)
    page.goto(prefix)
    page.click("#square-0-0")
    page.click("#seed-0")
    expect(page.locator("#picture")).to_be_visible()
    page.unroute_all(behavior="ignoreErrors")
    page.close()
    assert strays == []


def test_space_is_turned_and_sliced_and_a_restart_shows_the_new_study(browser, tmp_path):
    quick = "model.depth=2 train.epochs=30 train.lr=0.03 seeds=4"
    sweep_here(tmp_path / "ball", f"{quick} data=ball data.dim=3 model.width=3 model.alpha=0.1")
    sweep_here(tmp_path / "xor", f"{quick} data=xor")
    seed = tm.load(tmp_path / "ball").networks.query("outcome == 'tunnel'")["seed"].iloc[0]
    page = browser.new_page()
    page.set_default_timeout(120_000)
    with serving(tmp_path / "ball") as first:
        page.goto(f"{first.address}network?seed={seed}")
        expect(page.locator("#path")).to_be_visible()
        picture = page.locator("#picture")
        front = picture.get_attribute("src")
        picture.drag_to(picture, source_position={"x": 200, "y": 200}, target_position={"x": 300, "y": 220})
        page.wait_for_url("**turn=*")
        assert picture.get_attribute("src") != front
        page.fill("#through", "*,0.5,*")
        page.click("#slice")
        expect(page.locator("#code")).to_contain_text("through=[None, 0.5, None]")
        page.goto(first.address)
    with serving(tmp_path / "xor", urlsplit(first.address).port):
        expect(page.locator(".caption")).to_contain_text("it has a saddle")
        page.click(".diagram a")
        page.click("#seed-0")
        expect(page.locator("#rule")).to_contain_text("closed if it has a saddle")
        expect(page.locator("#shape")).to_have_count(0)
    page.close()


def test_an_open_page_follows_a_sweep(page, explorer):
    expect(page.locator(".diagram a")).to_have_count(4)
    sweep_here(explorer.folder, f"{GRID.replace('[0.1,1]', '10')} seeds=6")
    expect(page.locator(".diagram a")).to_have_count(6)
