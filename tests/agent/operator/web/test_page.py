import csv
import io
import os
import re
import shlex
from datetime import datetime

import pytest

from heatcast.demo.broker import free_port
from heatcast.operator.web.app import create_app
from heatcast.operator.web.settings import PageSettings
from support import eventually
from support.browser import expect
from support.fleet import NOW_S, deliver, flagged, forecast, heatcast, report
from support.page import served

SCRIPT = "<script>alert(1)</script>"


@pytest.fixture
def settings(tmp_path):
    db = str(tmp_path / "fleet.db")
    deliver(
        db,
        forecast("a", SCRIPT, at_s=NOW_S - 32 * 86400),
        forecast("a", SCRIPT, at_s=NOW_S - 27 * 86400, sequence=2),
        flagged(forecast("a", SCRIPT, model=SCRIPT), 345),
        forecast("b", SCRIPT, at_s=NOW_S - 9 * 86400),
        forecast("c", "=1+1"),
        forecast("d", "a/b?c&d#e"),
        forecast("e", None),
        (f"heatcast/v1/{SCRIPT.replace('/', '')}/forecast", b"?"),
    )
    (tmp_path / "capacities.csv").write_text(f"feeder,capacity_kw\n=1+1,10\n{SCRIPT},6\n")
    return PageSettings(db, tmp_path / "capacities.csv")


@pytest.fixture
def visit(browser):
    """Opens an address. The test fails if a page opens a dialog, errs or loads from elsewhere."""
    context, faults = browser.new_context(), []

    def open_page(url):
        page = context.new_page()
        page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
        page.on("console", lambda message: faults.append(message.text))
        page.on(
            "request", lambda request: request.url.startswith(url) or faults.append(request.url)
        )
        page.goto(url)
        return page

    yield open_page
    context.close()
    assert faults == []


@pytest.fixture
def overview(settings, spawn, visit):
    port = free_port()
    _, log = spawn(
        "serve", "--db", settings.db, "--capacities", settings.capacities, "--port", port
    )
    eventually(lambda: "serving" in log())
    return visit(f"http://127.0.0.1:{port}")


def test_from_overview_to_feeder_to_pump(overview):
    page, names = overview, [SCRIPT, "=1+1", "(no feeder)", "a/b?c&d#e"]
    expect(page.locator("#feeders td.name")).to_have_text(names)
    expect(page.locator("#feeders tbody tr").first).to_contain_text(
        re.compile(r"over capacity or worse\s+\u22122\.0")  # Two pumps could be on any feeder.
    )
    page.locator("#feeders").get_by_role("link", name=SCRIPT).click()

    expect(page.get_by_role("heading", level=1)).to_contain_text(f"Feeder {SCRIPT}")
    fan = page.get_by_role("img", name="Energy in each of twelve months")
    expect(fan.locator("circle")).to_have_count(12)
    day = page.get_by_role("img", name="worst day in ten years")
    expect(day.locator(".limit")).to_have_count(1)
    expect(day.locator(".excess")).to_have_count(1)  # 8 kW at 07:00, and 4 kW otherwise
    expect(page.locator("#pumps")).to_contain_text("silent")
    page.locator("#pumps").get_by_role("link", name="a", exact=True).click()

    expect(page.locator(".alert")).to_contain_text("345 kWh more than its own past")
    expect(page.locator("#reasons")).to_contain_text(SCRIPT)
    expect(page.locator("#past tbody tr").first).to_contain_text(
        re.compile(r"1,000.*845", re.DOTALL)
    )
    page.get_by_role("link", name="Needs attention").click()
    expect(page.locator("#aside")).to_contain_text("<script>alert(1)<script>")
    expect(page.locator("#stale tbody tr")).to_have_count(1)
    assert page.locator("script:not([src='/static/refresh.js'])").count() == 0


def test_odd_names_can_be_opened_searched_and_downloaded(overview):
    page = overview
    for name in ("a/b?c&d#e", "(no feeder)", "=1+1"):
        page.locator("#feeders").get_by_role("link", name=name).click()
        expect(page.get_by_role("heading", level=1)).to_contain_text(f"Feeder {name}")
        page.go_back()
    page.get_by_role("searchbox").fill('"><script>')
    page.keyboard.press("Enter")
    expect(page.locator("#feeders")).to_contain_text("No feeder, pump or gateway matches")
    with page.expect_download() as started:
        page.get_by_role("link", name="Months as CSV").click()
    rows = csv.DictReader(io.StringIO(started.value.path().read_text("utf-8-sig")))
    assert {row["feeder"] for row in rows} == {SCRIPT, "'=1+1", "", "a/b?c&d#e"}


def test_the_fleet_demo(spawn, visit):
    port = free_port()
    process, log = spawn("demo", "--fleet", "--port", port)
    eventually(lambda: "in a browser" in log() or process.poll(), timeout_s=900)
    assert "36 SIMULATED houses" in log(), log()
    assert "T12-1" in heatcast(*shlex.split(re.search("heatcast (report .*)", log())[1]))
    eventually(lambda: "serving" in log())
    page = visit(f"http://127.0.0.1:{port}")
    expect(page.locator(".banner")).to_have_text("SIMULATED")
    expect(page.locator("#feeders td.name").first).to_have_text("North")
    expect(page.locator("#reinforce")).to_contain_text(re.compile("T14, under North.*limits 2"))

    feeders = {f["feeder"]: f for f in page.request.get(f"{page.url}api/report").json()["feeders"]}
    not_ok = {name: f["own_verdict"] for name, f in feeders.items() if f["own_verdict"] != "ok"}
    assert not_ok == {"T12-1": "over", "T12-2": "tight", "T14": "over"}
    assert [feeders[name]["limited_by"] for name in ("T14-1", "T14-2")] == ["T14", "T14"]
    first = datetime.fromisoformat(feeders["T12-1"]["week_over_at"])
    when = f"{first:%a} {first.day} {first:%b}, {first:%H}:00"
    expect(page.locator("#week")).to_contain_text(f"T12-1 on {when}")
    page.locator("#week").get_by_role("link", name="T12-1").click()
    expect(page.locator(".alert.over")).to_contain_text(when)
    week = page.get_by_role("img", name="Load in each hour of the next seven days")
    first_red_x = week.locator(".excess").first.get_attribute("x")
    expect(week.locator(f'.hover[x="{first_red_x}"]')).to_contain_text(when)
    expect(page.get_by_role("img", name="Outdoor temperature")).to_be_visible()

    page.get_by_role("link", name="house-04").click()
    expect(page.locator(".alert")).to_contain_text("stuck backup heater")
    expect(page.locator("#past rect.band:visible")).to_have_count(2)


def test_the_api_gives_what_report_does_and_changes_nothing(settings, monkeypatch):
    # The week starts at the next hour, so both must read the same clock.
    monkeypatch.setattr("time.time", lambda: NOW_S)
    client = create_app(settings, lambda: NOW_S).test_client()
    assert (
        client.get("/api/report").json["feeders"]
        == report(settings.db, "--capacities", settings.capacities)["feeders"]
    )
    found = client.get("/api/feeder", query_string={"name": SCRIPT}).json
    assert sorted(pump["pump_id"] for pump in found["pumps"]) == ["a", "b"]
    assert client.get("/api/pumps/a").json["past"][-1]["audit"]["excess_kwh"] == 345
    for path in ("/api/pumps/x", "/api/feeder?name=x"):
        assert (client.get(path).status_code, list(client.get(path).json)) == (404, ["error"])
    assert (
        client.post("/api/report").status_code == client.delete("/api/pumps/a").status_code == 405
    )


def test_long_lists_come_in_pages(tmp_path):
    deliver(db := str(tmp_path / "fleet.db"), *(forecast(f"p{n}", f"F{n:03}") for n in range(120)))
    client = create_app(PageSettings(db), lambda: NOW_S).test_client()
    assert re.findall(r">(F\d+)<", client.get("/?feeders=3").text) == [
        f"F{n}" for n in range(100, 120)
    ]
    assert "/?q=f&amp;feeders=2#feeders" in client.get("/?q=f&feeders=nonsense").text


def test_an_edited_table_shows_at_once_and_a_broken_one_is_named(settings):
    client = create_app(settings, lambda: NOW_S).test_client()
    assert client.get("/api/report").json["feeders"][0]["capacity_kw"] == 6
    settings.capacities.write_text("feeder,capacity_kw\n=1+1,3\n")
    assert client.get("/api/report").json["feeders"][0]["capacity_kw"] == 3
    settings.capacities.write_text("feeder,capacity_kw\n=1+1,lots\n")
    assert (client.get("/").status_code, "line 2" in client.get("/").text) == (503, True)


def test_a_table_replaced_with_the_same_time_stamp_is_noticed(settings):
    client = create_app(settings, lambda: NOW_S).test_client()
    capacities = settings.capacities
    before = capacities.stat()
    assert client.get("/api/report").json["feeders"][0]["capacity_kw"] == 6
    capacities.write_text(capacities.read_text().replace(",6", ",5"))
    os.utime(capacities, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert client.get("/api/report").json["feeders"][0]["capacity_kw"] == 5


def test_a_download_from_a_broken_table_shows_the_cause(settings, browser):
    with served(settings) as url, browser.new_page() as page:
        page.goto(url)
        settings.capacities.write_text('feeder,capacity_kw\nA,1\n\n"B,2\nC,3\nD,4\n')
        for name in ("Months as CSV", "Week as CSV", "Excel"):
            with page.context.expect_page() as opened:
                page.get_by_role("link", name=name).click()
            expect(opened.value.locator("main")).to_contain_text("csv, line 4: broken quoting")
