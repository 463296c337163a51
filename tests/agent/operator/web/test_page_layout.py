"""What only a browser can tell: that a page stays fresh, and that it fits a phone."""

import json
from dataclasses import replace

import pytest
from msgspec.structs import replace as with_fields

from heatcast.core.message import forecast_topic
from heatcast.operator.db import forecasts
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.db.validate import classify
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
def test_a_page_with_a_fragment_refreshes_without_scripts(settings, browser, way):
    with (
        served(replace(settings, refresh_s=1)) as url,
        browser.new_page(java_script_enabled=False) as page,
    ):
        page.goto(f"{url}/feeder?name=T1#pumps")
        if way == "jump":
            page.evaluate("location.hash = 'week'")
        if way == "download":
            with page.expect_download():
                page.get_by_role("link", name="Months as CSV").click()
        deliver(settings.db, forecast("newcomer"))
        expect(page.locator("#pumps")).to_contain_text("newcomer", timeout=20_000)


def test_a_refresh_keeps_what_was_typed_and_opened_and_tells_of_a_lost_server(file_db, browser):
    deliver(file_db, forecast("a"))
    with browser.new_page() as page:
        page.clock.install()
        with served(PageSettings(file_db)) as url:
            page.goto(f"{url}/feeder?name=T1")
            page.locator("#week summary").click()
            page.locator("#week .values").evaluate("table => table.scrollTo(0, 500)")
            page.locator("#what-if summary").click()
            page.get_by_role("searchbox").fill("mill")
            page.get_by_label("Three days at").fill("-1")
            deliver(file_db, forecast("newcomer"))
            page.clock.fast_forward("05:00")
            expect(page.locator("#pumps")).to_contain_text("newcomer")
            page.keyboard.type("5")
            expect(page.get_by_label("Three days at")).to_have_value("-15")
            expect(page.get_by_role("searchbox")).to_have_value("mill")
            expect(page.locator("#week .values")).to_have_js_property("scrollTop", 500)
            expect(page.locator("#unreachable")).to_be_hidden()
        page.clock.fast_forward("05:00")
        expect(page.locator("#unreachable")).to_be_visible()


def test_any_id_has_a_page_and_stays_whole_on_a_phone(file_db, browser):
    ids = [
        "/lead",
        "..",
        ".",
        "a//b",
        "a/../b",
        "CH 1018/0042",
        "a?b#c%2F",
        "Mühlenweg-12-Hinterhaus",
    ]
    sent = classify(forecast_topic("a"), json.dumps(forecast("a")).encode(), NOW_S)
    batch = [sent._replace(forecast=with_fields(sent.forecast, pump_id=id)) for id in ids]
    with FleetDatabase(file_db, create=True) as database:
        forecasts.save(database, batch, NOW_S)
    phone = {"width": 390, "height": 800}
    with served(PageSettings(file_db)) as url, browser.new_page(viewport=phone) as page:
        page.goto(f"{url}/feeder?name=T1")
        links = page.locator("#pumps td.name a").evaluate_all(
            "links => links.map(link => [link.text, link.href, link.offsetHeight])"
        )
        assert sorted(id for id, _, _ in links) == sorted(ids)
        for id, address, height_px in links:
            assert f"<h1>Pump {id} " in page.request.get(address).text()
            assert height_px < 30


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
        hours = page.locator("#week .values")
        assert hours.evaluate("table => table.scrollWidth == table.clientWidth")
        hours.get_by_role("row").last.scroll_into_view_if_needed()
        hours.scroll_into_view_if_needed()
        expect(hours.get_by_text("Headroom kW")).to_be_in_viewport(ratio=0.9)
        page.locator("#planning summary").press("Enter")
        expect(
            page.locator("#planning").get_by_role("row", name="07:00 4.0 4.0 3.0")
        ).to_be_visible()
