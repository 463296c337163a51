"""The form that says whether a pump fits."""

import pytest

from heatcast.operator.web.settings import PageSettings
from support.browser import expect
from support.fleet import deliver, forecast, report
from support.page import page_of, served, table_rows


@pytest.fixture
def tables(file_db, tmp_path):
    deliver(file_db, forecast("a", "Mill Road"))
    capacities = "feeder,parent,capacity_kw,other_load_kw\nVillage,,24,\nMill Road,Village,90,0\n"
    (tmp_path / "capacities.csv").write_text(capacities)
    requests = "request_id,feeder,heat_kw,electric_kw,heater_kw\n<b>1</b>,Mill Road,8,3,9\n"
    (tmp_path / "requests.csv").write_text(requests)
    return {name: tmp_path / f"{name}.csv" for name in ("capacities", "requests")}


@pytest.mark.parametrize("width", [1280, 360])
def test_the_form_answers_after_the_waiting_requests(file_db, tables, browser, width):
    with (
        served(PageSettings(file_db, **tables)) as url,
        browser.new_page(viewport={"width": width, "height": 740}) as page,
    ):
        page.goto(f"{url}/feeder?name=Mill Road")
        page.get_by_role("link", name="Connect", exact=True).click()
        expect(page.get_by_label("Feeder", exact=True)).to_have_value("Mill Road")
        expect(page.locator("#answer")).to_have_count(0)

        def check(label, text):
            page.get_by_label(label).fill(text)
            page.get_by_role("button", name="Check").click()

        page.get_by_label("Heat source").select_option("air")
        page.get_by_label("Heat output").fill("8")
        page.get_by_label("Most electric input").fill("2,5")
        check("Backup heater", "9")
        expect(page.locator("#answer")).to_contain_text("No. Village would be")
        check("Backup heater", "9000")
        expect(page.get_by_role("alert")).to_have_text("“Backup heater, kW” must be below 1000.")
        expect(page.get_by_label("Backup heater")).to_have_attribute("aria-invalid", "true")
        check("Backup heater", "0")
        expect(page.locator("#answer")).to_contain_text("Yes, it fits.")
        expect(page.locator("#answer")).to_be_in_viewport(ratio=1)
        expect(page.get_by_label("Heat source")).to_have_value("air")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("#requests").evaluate("each => each.scrollWidth <= each.clientWidth")
        page.get_by_role("link", name="See Village").click()
        expect(page.locator("h1")).to_contain_text("Village")


def test_the_page_lists_the_reports_answers(file_db, tables):
    options = "--capacities", tables["capacities"], "--requests", tables["requests"]
    (answer,) = report(file_db, *options)["requests"]
    ((*cells, why),) = table_rows(page_of(file_db, "/connect", **tables).text, "requests")
    assert page_of(file_db, "/api/report", **tables).json["requests"] == [answer]
    assert cells == ["<b>1</b>", "Mill Road", "yes"]
    assert why.startswith(f"It leaves {answer['headroom_kw']:.1f} kW on Village")


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("feeder=Farm&heat_kw=", "there is no feeder &#39;Farm&#39;"),
        ("feeder=&heat_kw=8", "“Feeder” must be given"),
        ("feeder=Village&heat_kw=big", "must be a number"),
        ("feeder=Village&heat_kw=nan", "“Heat output, kW” must be"),
        ("feeder=Village&pump_type=gas", "“Heat source” must be"),
    ],
)
def test_a_faulty_field_is_named_and_gets_no_answer(file_db, tables, query, message):
    page = page_of(file_db, f"/connect?{query}", **tables)
    assert page.status_code == 400
    assert message in page.text
    assert 'id="answer"' not in page.text
