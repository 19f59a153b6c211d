"""Playwright fixtures and helpers for the tests of the report page and the editor."""

import shutil

import pytest

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

CHROMIUM_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
]
TIMEOUT_MS = 15_000


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("needs chromium")
    expect.set_options(timeout=TIMEOUT_MS)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=CHROMIUM_ARGUMENTS)


@pytest.fixture
def page(browser):
    """A page that fails its test on a script error, an alert, or a request to another host."""
    context, faults = browser.new_context(has_touch=True), []
    context.set_default_timeout(TIMEOUT_MS)

    def check_request(request):
        if not request.url.startswith(("file:", "data:", "http://127.0.0.1:")):
            faults.append(request.url)

    def check_dialog(dialog):
        if dialog.type == "alert":
            faults.append(dialog.message)
        dialog.accept()

    context.on("weberror", lambda error: faults.append(error.error.stack))
    context.on("request", check_request)
    context.on("dialog", check_dialog)
    yield context.new_page()
    context.close()
    assert faults == []


def locate_column(page, table, number):
    return page.locator(f"{table} td:nth-child({number})")


def to_screen(page, x, y):
    """Converts a pixel of the open photo to page coordinates."""
    transform = """([x, y]) => {
      const matrix = document.getElementById("stage-svg").getScreenCTM();
      const point = new DOMPoint(x, y).matrixTransform(matrix);
      return [point.x, point.y];
    }"""
    return page.evaluate(transform, [x, y])


def click_pixel(page, x, y, **options):
    page.mouse.click(*to_screen(page, x, y), **options)


def drag_pixels(page, start, end):
    page.mouse.move(*to_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*to_screen(page, *end), steps=3)
    page.mouse.up()


def get_view_box(page):
    return [float(value) for value in page.get_attribute("#stage-svg", "viewBox").split()]
