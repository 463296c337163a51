"""The page leads from the top of the tree down to the cause."""

import re
from datetime import datetime

import pytest

from heatcast.operator.web.settings import PageSettings
from support.browser import expect
from support.fleet import deliver, flagged, forecast
from support.page import page_of, served, table_rows

HEADER = "feeder,parent,kind,capacity_kw,other_load_kw\n"
VILLAGE = "Oberdorf <b> Schulhaus"
GRID = (
    f"{HEADER}Main,,substation,1000,\n{VILLAGE},Main,transformer,18,\nHill,Main,,90,0\n"
    f"Church Lane,{VILLAGE},,50,3\nMill Road,{VILLAGE},,50,4\n"
)


@pytest.mark.parametrize("width", [1280, 390])
def test_from_the_top_to_the_cause_and_back(file_db, tmp_path, browser, width):
    deliver(file_db, *(forecast(f"p{n}", ("Church Lane", "Mill Road")[n % 2]) for n in range(4)))
    (capacities := tmp_path / "grid.csv").write_text(GRID)
    size = {"width": width, "height": 800}
    with served(PageSettings(file_db, capacities)) as url, browser.new_page(viewport=size) as page:

        def follow(where, name):
            assert page.evaluate("document.documentElement.scrollWidth") == width
            page.locator(where).get_by_role("link", name=name, exact=True).click()

        page.goto(url)
        names = ["Main", VILLAGE, "Mill Road", "Church Lane", "Hill"]
        expect(page.locator("#feeders td.name")).to_have_text(names)
        states = ["ok", "over capacity", f"over at {VILLAGE}", f"over at {VILLAGE}", "ok"]
        expect(page.locator("#feeders .tag")).to_have_text(states)
        expect(page.locator("#reinforce li")).to_have_text(
            f"{VILLAGE}, under Main, is 5.0 kW over its capacity of 18.0 kW, "
            "which limits 2 below it."
        )
        expect(page.locator("#reinforce")).to_be_in_viewport(ratio=1)
        if width == 1280:
            # The weather of a cold snap takes the most room.
            page.locator("#feeders td.wraps").evaluate_all(
                "all => all.forEach(cell => cell.textContent = 'in the cold snap of Wed 13 Jan')"
            )
            assert page.locator("#feeders").evaluate("it => it.scrollWidth == it.clientWidth")

        follow("#reinforce", VILLAGE)
        expect(page.get_by_role("heading", level=1)).to_contain_text(f"Transformer {VILLAGE}")
        expect(page.locator("#pumps tbody tr")).to_have_count(4)
        follow("#feeders", "Mill Road")
        expect(page.locator("#limit")).to_contain_text(
            re.compile(rf"{VILLAGE}, which is above it,\s+is 5.0 kW over.*Mill Road is ok", re.S)
        )
        expect(page.locator("#above .tag")).to_have_text(["ok", "over capacity", "ok"])
        expect(page.locator(".chart .excess")).to_have_count(0)
        follow("#way-up", "Main")
        expect(page.locator("#reinforce")).to_contain_text("Over capacity below it")


def test_a_large_tree_shows_only_the_ways_to_its_causes(file_db, tmp_path):
    deliver(file_db, *(forecast(f"p{n}", f"F{n}") for n in range(7)))
    lines = "".join(f"T{n},Main,,90,\nF{n},T{n},,{1 + n if n < 7 else 50},0\n" for n in range(30))
    (capacities := tmp_path / "grid.csv").write_text(f"{HEADER}Main,,,999,\n{lines}")
    (feeders := tmp_path / "feeders.csv").write_text("pump_id,feeder\nlisted,F20\n")

    def page(path):
        return page_of(file_db, path, capacities=capacities, feeders=feeders).text

    overview = page("/")
    names = [row[0] for row in table_rows(overview, "feeders")]
    assert names == ["Main26 more below", *(f"{kind}{n}" for n in range(4) for kind in "TF")]
    assert "7<small> + 1 unreported" in overview
    assert len(table_rows(page("/feeder?name=Main"), "feeders")) == 30 + 4
    assert [row[:2] for row in table_rows(page("/attention?over=1"), "over")] == [
        [f"F{n}", f"T{n}"] for n in range(3)
    ]
    assert table_rows(page("/?q=F29"), "feeders")[0][0] == "F29"


def test_a_parent_has_a_track_record_that_counts_once(file_db, tmp_path):
    first_s = int(
        datetime.fromisoformat(forecast("a")["last_month"]["month"] + "-01T12Z").timestamp()
    )
    for id, feeder in (("a", "Church Lane"), ("b", "Mill Road")):
        deliver(file_db, forecast(id, feeder, first_s), flagged(forecast(id, feeder), 100))
    (capacities := tmp_path / "grid.csv").write_text(GRID)
    found = page_of(file_db, "/api/track-record", capacities=capacities).json
    measured = {each["feeder"]: each["months"][0]["measured_kwh"] for each in found["feeders"]}
    assert measured == {"Main": 1200, VILLAGE: 1200, "Church Lane": 600, "Mill Road": 600}
    assert found["score"]["months"] == 2
