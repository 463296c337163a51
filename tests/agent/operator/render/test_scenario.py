"""Each output follows the spell that it names. A pump peaks at 4 kW at -10 °C, and 5 at -22 °C."""

import re
from datetime import UTC, datetime

import pytest
from python_calamine import CalamineWorkbook

from heatcast.core.weather_message import OutlookDay, OutlookHours, OutlookMessage
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.weather import store
from heatcast.operator.web.app import create_app
from heatcast.operator.web.settings import PageSettings
from heatcast.weather.place import PlaceWeather, Point
from support import at
from support.fleet import deliver, forecast, heatcast, report
from support.page import sheet_rows

NOW_S = int(at("2026-01-14 11:30"))


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """A has the most headroom in the worst spell, and the least at -22 °C."""
    monkeypatch.setattr("time.time", lambda: NOW_S)
    pumps = [*(forecast(f"a{n}", "A", NOW_S) for n in range(9)), forecast("b", "B", NOW_S)]
    deliver(db := str(tmp_path / "fleet.db"), *pumps)
    (tmp_path / "c.csv").write_text("feeder,capacity_kw\nA,43\nB,9.5\n")
    return PageSettings(db, tmp_path / "c.csv")


def printed(settings, *options):
    return heatcast("report", "--db", settings.db, "--capacities", settings.capacities, *options)


def feeders(settings, *options):
    found = report(settings.db, "--capacities", settings.capacities, *options)["feeders"]
    return {feeder["feeder"]: feeder for feeder in found}


def words_of(settings, path):
    page = create_app(settings, lambda: NOW_S).test_client().get(path).text
    return " ".join(re.sub("<.*?>", " ", page, flags=re.DOTALL).split())


def store_snap(settings, temp_c, from_hour):
    start = datetime.fromtimestamp(NOW_S, UTC)
    hours = OutlookHours(start, [2] * from_hour + [temp_c] * 96 + [2] * 96)
    outlook = OutlookMessage(1, start, [OutlookDay(start.date(), 2)], hours)
    with FleetDatabase(settings.db) as database, database.transaction(write=True) as connection:
        store.assign(connection, {store.EVERY_FEEDER: Point(47, 8)})
        store.save(connection, PlaceWeather(Point(47, 8), outlook))


@pytest.mark.parametrize("spell", [("--temp", -22), ("--temp", 5), ("--once-in", 50)])
def test_a_scenarios_room_is_the_most_that_fits_in_its_spell(settings, spell):
    settings.capacities.write_text("feeder,capacity_kw\nA,200\n")
    feeder = feeders(settings, *spell)["A"]
    room = feeder["scenario"]["room_for_pumps"]
    assert room != feeder["room_for_pumps"]
    full, over = (feeders(settings, *spell, "--add", f"A={n}")["A"] for n in (room, room + 1))
    assert full["scenario"]["headroom_kw"] >= 0 > over["scenario"]["headroom_kw"]


def test_the_terminal_the_page_and_the_workbook_agree(settings, tmp_path):
    assert re.findall(r"^([AB]) +(\w+)", printed(settings), re.M) == [("B", "ok"), ("A", "ok")]
    options = "--temp", -22, "--growth", 10
    assert feeders(settings, *options)["A"]["room_for_pumps"] == 1

    title, _, first = printed(settings, *options).splitlines()[:3]
    assert title == "In three days at -22 °C"
    assert re.fullmatch(r"A +over capacity .* -2\.0 +0 +cold, -22 °C +in this spell +ok", first)
    assert re.search(r"goes over in\nA +already", printed(settings, *options))

    page = words_of(settings, "/?temp=-22&growth=10")
    assert re.search(r"Pumps A over capacity \u22122\.0 0 already 105% ok .* B ok 4\.5 ", page)
    page = words_of(settings, "/feeder?name=A&temp=-22&growth=10")
    assert re.search(r"0 more pumps fit already .* ten years ok .* 1 more pump fits 20\d\d", page)

    printed(settings, *options, "--xlsx", tmp_path / "out.xlsx")
    titles, first, _ = sheet_rows(CalamineWorkbook.from_path(tmp_path / "out.xlsx"), "Feeders")
    assert first[:5] == ["A", "over", pytest.approx(-2, abs=0.05), 0, 2026]
    assert first[titles.index("worst_spell_verdict")] == "ok"


def test_a_doubt_that_the_scenarios_headroom_cannot_cover_is_shown(settings):
    settings.capacities.write_text("feeder,capacity_kw,EV\nA,90,\nB,14,9.5\n")
    feeder = feeders(settings, "--temp", -22)["B"]
    assert (feeder["verdict"], feeder["scenario"]["verdict"]) == ("ok", "unknown")
    pages = (words_of(settings, path) for path in ("/?temp=-22", "/feeder?name=B&temp=-22"))
    assert all(
        "of c.csv is not used" in text for text in (printed(settings, "--temp", -22), *pages)
    )
    assert "is not used" not in printed(settings)
    assert "9.0 kW headroom; 9.5 kW unaccounted" in words_of(settings, "/feeder?name=B&temp=-22")
    assert re.search(r"\nB +20\d\d or sooner", printed(settings, "--growth", 10))


def test_a_feeder_without_pumps_is_ranked_and_judged(settings, tmp_path):
    rows = "A,90,0\nB,9,0\nFull,100,130\nNew,100,10\n"
    settings.capacities.write_text(f"feeder,capacity_kw,other_load_kw\n{rows}")
    for options in ([], ["--add", "New=2"]):
        verdicts = [(name, each["verdict"]) for name, each in feeders(settings, *options).items()]
        assert verdicts == [("Full", "over"), ("B", "ok"), ("A", "ok"), ("New", "ok")]
    table = printed(settings)
    assert re.search(r"\nFull +over capacity .* -30\.0 +0 +any +this week, every month", table)
    assert "guess" not in table
    assert "Pumps Full over capacity \u221230.0 0 130%" in words_of(settings, "/?q=full")

    body = printed(settings, "--openadr", "event")
    assert re.findall(r'"resourceName":"(\w+)"', body) == ["B", "A"]
    printed(settings, "--xlsx", tmp_path / "out.xlsx")
    book = CalamineWorkbook.from_path(tmp_path / "out.xlsx")
    assert sheet_rows(book, "Feeders")[1][:3] == ["Full", "over", -30]
    assert {row[0] for row in sheet_rows(book, "Week")[1:]} == {"A", "B"}


@pytest.mark.parametrize(("from_hour", "is_this_week"), [(48, True), (170, False)])
def test_a_snap_that_sets_the_planning_peak_is_named(settings, from_hour, is_this_week):
    store_snap(settings, -45, from_hour)
    feeder = feeders(settings)["A"]
    assert (feeder["verdict"], feeder["peak_set_by"]) == ("over", "outlook")
    assert from_hour < (at(feeder["outlook_peak_at"]) - NOW_S) / 3600 < from_hour + 120
    for text in (printed(settings), words_of(settings, "/"), words_of(settings, "/feeder?name=A")):
        assert re.search(r"is set by the cold snap of \w+ \d+ Jan", text)
        assert ("within the week" in text) == is_this_week
        assert not re.search("in the worst spell|109% not expected", text)


def test_a_snap_that_is_milder_than_the_design_day_is_not_blamed(settings):
    store_snap(settings, -5, 48)
    assert feeders(settings)["A"]["peak_set_by"] == "spell"
    assert "snap" not in printed(settings) + words_of(settings, "/")


def test_times_are_printed_for_people(settings):
    store_snap(settings, -5, 48)
    for text in (printed(settings), printed(settings, "--week")):
        assert "at 2026-01-14 11:30 UTC" in text
    assert "2026-01-14 11:30 UTC" in heatcast("report", "--db", settings.db, "--models")
