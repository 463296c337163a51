"""Scenarios and doubts on the page. Each pump peaks at 4 kW in design cold, and 5 kW at -22 °C."""

import csv
import io
import re
from functools import reduce

import pytest
from python_calamine import CalamineWorkbook

from heatcast.operator.web.app import create_app
from heatcast.operator.web.settings import PageSettings
from support.browser import expect
from support.fleet import NOW_S, deliver, forecast, heatcast
from support.page import page_of, served, sheet_rows


@pytest.fixture
def settings(db, tmp_path):
    deliver(db, forecast("a", "A=1"), forecast("b", "A=1"), forecast("c", "B"))
    (tmp_path / "capacities.csv").write_text("feeder,capacity_kw,other_load_kw\nA=1,11,2\nB,40,2\n")
    return PageSettings(db, tmp_path / "capacities.csv")


def cells(page, feeder):
    row = page.locator("#feeders tbody tr", has=page.get_by_role("link", name=feeder, exact=True))
    return [text.strip() for text in row.locator("td").all_inner_texts()]


def from_api(page, feeder, field):
    """As text, for the scenario that the page shows."""
    address = page.get_by_role("link", name="JSON").evaluate("link => link.href")
    feeders = page.request.get(address).json()["feeders"]
    found = next(each for each in feeders if each["feeder"] == feeder)
    return str(reduce(dict.get, field.split("."), found))


def download(page, link):
    with page.expect_download() as started:
        page.get_by_role("link", name=link, exact=True).click()
    return started.value.suggested_filename, started.value.path().read_bytes()


def workbook(page):
    content = io.BytesIO(download(page, "Excel")[1])
    return CalamineWorkbook.from_filelike(content)


def rows(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def test_a_scenario_from_the_form_to_its_downloads_and_back(settings, browser):
    with served(settings) as url, browser.new_page() as page:
        page.goto(url)
        assert cells(page, "A=1")[1:4] == ["tight", "1.0", "0"]
        assert cells(page, "B")[1:4] == ["ok", "34.0", from_api(page, "B", "room_for_pumps")]
        expect(page.locator("#scenario")).to_have_count(0)

        page.locator("#what-if summary").click()
        page.get_by_label("Three days at").fill("-22")
        page.get_by_label("More pumps").fill("2")
        page.get_by_label("On feeder").fill("b")
        page.get_by_role("button", name="Show").click()
        expect(page).to_have_url(f"{url}/?temp=-22&add=b%3D2")
        expect(page.locator("#scenario")).to_contain_text("at \u221222 °C; 2 more pumps on b.")
        expect(page.locator(".figure.over")).to_contain_text("1 of 2feeders over capacity in this")
        assert cells(page, "A=1")[1:6] == ["over capacity", "\u22121.0", "0", "109%", "tight"]
        assert cells(page, "B")[-1] == "1 + 2"

        page.get_by_role("searchbox").fill("A=")
        page.keyboard.press("Enter")
        page.locator("#feeders").get_by_role("link", name="A=1").click()
        expect(page.locator("#spell h2")).to_contain_text("over capacity")
        expect(page.locator("#spell").get_by_role("img").locator(".excess")).to_have_count(1)
        page.get_by_label("More pumps").last.fill("1")
        page.keyboard.press("Enter")
        expect(page.locator("#scenario")).to_contain_text("2 more pumps on b; 1 more pump on A=1.")
        expect(page.locator("h1")).to_contain_text("over capacity in this spell")

        headroom_kw = from_api(page, "A=1", "headroom_kw")
        assert float(headroom_kw) <= -3
        name, content = download(page, "Months as CSV")
        columns = "feeder", "added_pumps", "planning_headroom_kw", "scenario_verdict"
        assert [rows(content)[0][each] for each in columns] == ["A=1", "1", headroom_kw, "over"]
        assert name == "what-if-report.csv"
        assert rows(download(page, "Week as CSV")[1])[0]["added_pumps"] == "1"
        book = workbook(page)
        assert "1 more pump on A=1" in sheet_rows(book, book.sheet_names[0])[1][0]

        page.get_by_role("link", name="Back to the grid as it is").click()
        expect(page).to_have_url(f"{url}/feeder?name=A%3D1")
        expect(page.locator("#scenario")).to_have_count(0)


def test_a_shared_address_and_a_mistake_in_it(settings, browser):
    with served(settings) as url, browser.new_page() as page:
        page.goto(f"{url}/?once_in=20&growth=100")
        expect(page).to_have_title(re.compile("^What if: "))
        fields = "scenario.room_for_pumps", "scenario.over_in_year"
        assert cells(page, "B")[3:5] == [from_api(page, "B", field) for field in fields]

        assert page.goto(f"{url}/?add=C%3D1&growth=5").status == 400
        expect(page.locator("main")).to_contain_text("there is no feeder 'C'")
        assert page.get_by_role("link", name="Feeders").get_attribute("href") == "/"
        page.get_by_label("On feeder").first.fill("B")
        page.keyboard.press("Enter")
        expect(page.locator("#scenario")).to_contain_text("1 more pump on B; 5% more pumps")


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("add=B%3Dfive", "“More pumps” must be a whole number"),
        ("add=%3D5", "“On feeder” must be given"),
        ("temp=-5&once_in=20", "“Or once in, years” cannot go with a temperature"),
        ("growth=x", "“Growth, % a year” must be from 0 to 100"),
    ],
)
def test_a_mistake_is_told_in_the_forms_words(file_db, query, said):
    deliver(file_db, forecast("a", "B"))
    answer = page_of(file_db, f"/?{query}")
    form = answer.text.partition('<details id="what-if" open>')[2]
    assert (answer.status_code, said in form, form.count("aria-invalid")) == (400, True, 1)


def test_the_least_growth_is_none(settings):
    page = page_of(settings.db, "/?growth=5e-324", capacities=settings.capacities)
    assert (page.status_code, "0% more pumps" in page.text) == (200, True)


def test_paging_keeps_the_scenario(tmp_path):
    deliver(db := str(tmp_path / "fleet.db"), *(forecast(f"p{n}", f"F{n}") for n in range(51)))
    client = create_app(PageSettings(db), lambda: NOW_S).test_client()
    assert "/?add=F1%3D1&amp;add=F2%3D1&amp;feeders=2#" in client.get("/?add=F1=1&add=F2=1").text


def test_an_overview_in_doubt_never_looks_all_clear(settings, browser):
    strays = [f"-stray{number}" for number in range(60)]
    lines = ["feeder,capacity_kw,base_kw", *(f"{name},50,55" for name in ["A=1", "B", *strays])]
    settings.capacities.write_text("\n".join(lines))
    with served(settings) as url, browser.new_page() as page:
        for query in ("?temp=-22", ""):
            page.goto(f"{url}/{query}")
            expect(page.locator("#doubts")).to_contain_text("62 feeders: The column 'base_kw'")
            expect(page.locator(".figures")).to_contain_text("62 of 62without a verdict")
            expect(page.locator("#feeders .tag.ok")).to_have_count(0)
        room = from_api(page, "B", "room_for_pumps")
        assert cells(page, "B")[1:4] == ["in doubt", "46.0", f"\u2264 {room}"]
        assert "base_kw" in rows(download(page, "Months as CSV")[1])[0]["doubts"]

        page.get_by_role("link", name="See all unmatched names").click()
        expect(page.locator("#unmatched")).to_contain_text(", ".join(strays))
        assert [row["name"] for row in rows(download(page, "as CSV")[1])] == [
            f"'{name}" for name in strays
        ]
        book = workbook(page)
        assert [name for name, _ in sheet_rows(book, "Unmatched")[1:]] == strays
        page.get_by_role("searchbox").fill("stray59")
        page.keyboard.press("Enter")
        expect(page.locator("#feeders").get_by_role("link", name="-stray59")).to_be_in_viewport()
        page.get_by_role("link", name="See each feeder").click()
        page.locator("#doubts").get_by_role("link", name="B").click()
        expect(page.locator(".alert").first).to_contain_text("In doubt. The column 'base_kw'")


def test_the_charts_stack_the_pumps_on_each_hours_other_load(settings, tmp_path):
    hours = "".join(f"B,{hour},{19 if hour == 18 else 1}\n" for hour in range(24))
    (other := tmp_path / "other.csv").write_text(f"feeder,hour,other_load_kw\n{hours}")
    settings.capacities.write_text("feeder,capacity_kw\nB,20\n")
    with_hours = PageSettings(settings.db, settings.capacities, other_load=other)
    page = create_app(with_hours, lambda: NOW_S).test_client().get("/feeder?name=B").text
    day = re.search(r'<svg[^>]*worst day in ten years">.*?</svg>', page, re.DOTALL)[0]
    (red_x,) = re.findall(r'class="excess" x="(.*?)"', day)
    assert re.search(rf'class="hover" x="{red_x}".*?<title>(\d\d:00)', day)[1] == "18:00"
    assert "other load adds 17.0 kW" in page  # 19 + 2 at 18:00, less the pump's own 4


def test_the_least_overload_is_not_shown_as_zero(settings):
    settings.capacities.write_text("feeder,capacity_kw,other_load_kw\nB,16.5,12.52\n")
    table = heatcast("report", "--db", settings.db, "--capacities", settings.capacities)
    assert re.search(r"4\.1 +12\.5 +16\.5 +-0\.1 ", table)
    page = create_app(settings, lambda: NOW_S).test_client().get("/feeder?name=B").text
    assert re.findall(r"<b>(\S+)<small> kW", page) == ["\u22120.1", "16.5", "4.1"]
