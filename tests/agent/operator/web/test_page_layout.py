"""What only a browser can tell: that a page stays fresh, and that it fits a phone."""

from dataclasses import replace

import pytest

from heatcast.operator.web.settings import PageSettings
from support.browser import expect
from support.fleet import NOW_S, deliver, flagged, forecast
from support.page import served

# Of each chart label that shows: its letters' height in pixels, and whether it touches the next.
LABELS = """() => [...document.querySelectorAll('.chart text')].filter(t => t.checkVisibility())
  .map((text, i, all) => {
    const [a, b] = [text, all[i + 1] ?? all[0]].map(each => each.getBoundingClientRect());
    const touches = a.left < b.right && b.left < a.right && Math.abs(a.top - b.top) < 9;
    return [parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a, touches];
  })"""


@pytest.fixture
def settings(db):
    deliver(db, forecast("a", at_s=NOW_S - 32 * 86400), flagged(forecast("a"), 345))
    return PageSettings(db)


@pytest.mark.parametrize("way", ["address", "jump", "download"])
def test_a_page_with_a_fragment_refreshes(settings, browser, way):
    with served(replace(settings, refresh_s=1)) as url, browser.new_page() as page:
        page.goto(f"{url}/feeder?name=T1#pumps")
        if way == "jump":
            page.evaluate("location.hash = 'week'")
        if way == "download":
            with page.expect_download():
                page.get_by_role("link", name="Months as CSV").click()
        deliver(settings.db, forecast("newcomer"))
        expect(page.locator("#pumps")).to_contain_text("newcomer", timeout=20_000)


def test_on_a_phone(settings, browser):
    phone = {"viewport": {"width": 390, "height": 800}, "has_touch": True}
    with served(settings) as url, browser.new_page(**phone) as page:
        for path in ("/attention", "/pump/a", "/feeder?name=T1&once_in=20&add=T1=2", "/"):
            page.goto(url + path)
            assert page.evaluate("document.documentElement.scrollWidth") == 390
            labels = page.evaluate(LABELS)
            assert bool(labels) == (path not in ("/", "/attention"))
            assert all(size_px >= 11 and not touches for size_px, touches in labels), path

        page.locator("#feeders td").last.scroll_into_view_if_needed()
        assert page.locator("#feeders").evaluate("section => section.scrollLeft") > 300
        name = page.locator("#feeders").get_by_role("link", name="T1")
        expect(name).to_be_in_viewport(ratio=1)
        name.tap()

        page.locator("#week summary").tap()
        expect(page.locator("#week details").get_by_role("row")).to_have_count(1 + 168)
        page.locator("#planning summary").press("Enter")
        expect(
            page.locator("#planning").get_by_role("row", name="07:00 4.0 4.0 3.0")
        ).to_be_visible()
