"""Past forecasts beside what happened, from gateways and from `batch --track-record`."""

import csv
import io
import json
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from heatcast.bundles.bundle import Manifest, default_bundle_dir, read_bundle, write_bundle
from heatcast.core.message import health_topic
from heatcast.core.timestamps import iso
from heatcast.datasets.reader import read_dataset
from heatcast.demo.broker import free_port
from heatcast.demo.simulator import House, simulate
from heatcast.operator.db import packed
from heatcast.operator.report import past_months
from heatcast.operator.web.app import create_app
from heatcast.operator.web.settings import PageSettings
from support import at, eventually
from support.browser import expect
from support.fleet import NOW_S, deliver, forecast, heatcast, report

JANUARY_S, FEBRUARY_S = (int(at(f"2024-{m:02}-01 00:00")) - 3600 for m in (1, 2))
DAY_S = 86400


pytestmark = pytest.mark.usefixtures("one_process")


def track_record(db, *options):
    return json.loads(heatcast("report", "--db", db, "--track-record", "--json", *options))


def months(db, *options):
    feeders = track_record(db, *options)["feeders"]
    return {(each["feeder"], m["month"]): m for each in feeders for m in each["months"]}


def account(pump_id, measured_kwh, coverage=1, **changes):
    """February's forecast, which tells of January."""
    message = forecast(pump_id, at_s=FEBRUARY_S + 10 * DAY_S, **changes)
    message["last_month"] |= {"measured_kwh": measured_kwh, "coverage": coverage}
    return message


def january(pump_id, measured_kwh, coverage=1, issued_s=JANUARY_S + 600, **changes):
    """1,000 kWh, with standard deviations of 100 for the weather and 50 for the pump."""
    first = forecast(pump_id, at_s=issued_s, **changes)
    return first, account(pump_id, measured_kwh, coverage, **changes)


def test_only_pumps_with_both_an_early_forecast_and_a_measurement_are_compared(db):
    deliver(db, *january("a", 900), *january("gap", 1140, coverage=0.95))
    deliver(db, *january("patchy", 500, coverage=0.85), *january("unread", None, coverage=0))
    deliver(db, *january("late", 1000, issued_s=JANUARY_S + 20 * DAY_S), account("new", 1000))
    deliver(db, *january("in-wh", 900_000, kwh=1_000_000))
    found = track_record(db)
    (feeder,) = found["feeders"]
    (month,) = feeder["months"]
    assert (feeder["pumps"], month["pumps"], month["hindsight_pumps"]) == (7, 2, 0)
    assert month["measured_kwh"] == 900 + 1200
    # The weather's sds add up, and the pumps' own add in squares.
    spread_kwh = 1.2816 * (200**2 + 2.1 * 50**2) ** 0.5
    expected = [2000 - spread_kwh, 2000, 2000 + spread_kwh]
    assert [month[f"p{n}_kwh"] for n in (10, 50, 90)] == pytest.approx(expected, rel=0.005)
    assert month["error_percent"] == pytest.approx(-4.8, abs=0.2)
    assert (month["inside"], month["pumps_inside"], month["peak"]) == (True, 1, None)
    assert found["notes"] == []


def test_it_follows_the_feeders_file_renames_and_retirements(db, tmp_path):
    deliver(db, *january("a", 800), *january("gone", 5000), forecast("old", at_s=JANUARY_S))
    renamed = [{"old": "old", "new": "new", "at": iso(JANUARY_S + 9 * DAY_S)}]
    health = {"schema": 1, "gateway_id": "gw-1", "online": True, "renamed": renamed}
    deliver(db, forecast("new", at_s=JANUARY_S + 10 * DAY_S), account("new", 1100))
    deliver(db, (health_topic("gw-1"), health))
    heatcast("retire", "gone", "--db", db)
    (tmp_path / "feeders.csv").write_text("pump_id,feeder\nold,=T2\nunheard,=T2\n")
    options = "--feeders", tmp_path / "feeders.csv"

    text = heatcast("report", "--db", db, "--track-record", "--csv", *options)
    columns = (
        "feeder",
        "feeder_pumps",
        "pumps",
        "measured_kwh",
        "error_percent",
        "inside",
        "peak_pumps",
    )
    assert [[row[name] for name in columns] for row in csv.DictReader(io.StringIO(text))] == [
        ["'=T2", "2", "1", "1100.0", "-9.1", "True", ""],
        ["T1", "1", "1", "800.0", "25.0", "False", ""],
    ]
    score = track_record(db, *options)["score"]
    assert (score["error_percent"], score["bias_percent"], score["inside_percent"]) == (
        15.8,
        5.3,
        50,
    )
    table = heatcast("report", "--db", db, "--track-record", *options)
    row = " ".join(table.splitlines()[2].split())
    assert row == "T1 2024-01 1 of 1 1,000 857 1,143 800 +25.0 no at the time"


def test_a_pump_that_was_off_has_no_error_as_a_share(file_db):
    deliver(file_db, *january("a", 0))
    assert months(file_db)["T1", "2024-01"]["error_percent"] is None
    assert "all feeders" in heatcast("report", "--db", file_db, "--track-record")


def test_without_a_record_the_report_says_how_to_get_one(file_db):
    deliver(file_db, forecast("a"))
    assert "batch --track-record" in heatcast("report", "--db", file_db, "--track-record")
    assert "stand alone" in heatcast(
        "report", "--db", file_db, "--track-record", "--week", exit_code=1
    )


def simulated(seed):
    """Rows of time, kWh and °C, from 20 November to 4 March."""
    run = simulate(House(47.4, 8.6), JANUARY_S - 42 * DAY_S, 105 * 24, seed=seed)
    return np.column_stack([run.start_s, run.energy_kwh.round(3), run.outdoor_c.round(1)])


A, B = simulated(0), simulated(1)


def during(rows, start_s=JANUARY_S, end_s=FEBRUARY_S):
    return (rows[:, 0] >= start_s) & (rows[:, 0] < end_s)


def dataset(folder, **devices):
    folder.mkdir(exist_ok=True)
    listed = "".join(f"{name},47.4,8.6,Europe/Zurich,T1\n" for name in devices)
    (folder / "devices.csv").write_text("device_id,latitude,longitude,timezone,feeder\n" + listed)
    lines = (f"{name},{iso(s)},{kwh},{c}\n" for name in devices for s, kwh, c in devices[name])
    (folder / "readings.csv").write_text(
        "device_id,time,energy_kwh,outdoor_temp_c\n" + "".join(lines)
    )
    return folder


def fill(folder, db, *options):
    return heatcast("batch", folder, "--db", db, "--track-record", *options)


def test_a_hindcast_is_what_a_batch_at_the_time_would_have_reported(db, tmp_path):
    folder = dataset(tmp_path / "meters", a=A, b=B)
    assert "in hindsight for 2023-12 to 2024-02" in fill(folder, db)
    fill(folder, db)  # which replaces the first run's
    month = months(db)["T1", "2024-01"]
    assert (month["pumps"], month["hindsight_pumps"], month["trained_on"]) == (2, 2, "later_data")
    together_kw = (A[:, 1] + B[:, 1])[during(A)]
    assert month["measured_kwh"] == pytest.approx(together_kw.sum(), abs=0.01)
    assert month["peak"]["measured_kw"] == pytest.approx(together_kw.max(), abs=0.01)
    assert month["peak"]["measured_at"] == iso(JANUARY_S + 3600 * together_kw.argmax())
    assert "in hindsight" in track_record(db)["notes"][0]

    then = str(tmp_path / "then.db")
    heatcast("batch", folder, "--db", then, "--at", iso(JANUARY_S))
    expected = report(then)["feeders"][0]["months"][0]
    for name in ("p10", "p50", "p90"):
        assert month[f"{name}_kwh"] == expected["energy_kwh"][name]
    assert month["peak"]["forecast_kw"] == pytest.approx(expected["peak_kw"], abs=0.01)

    # A batch with an earlier --at is a hindcast too.
    heatcast("batch", folder, "--db", then, "--at", iso(FEBRUARY_S))
    assert months(then) == {("T1", "2024-01"): month | {"peak": None, "trained_on": None}}


def test_a_hindcast_knows_no_later_reading_temperature_or_climate(tmp_path):
    days = np.arange("2020-01-01", "2024-03-01", dtype="datetime64[D]")
    normal_c = 10 - 9 * np.cos((days.astype(int) - 15) * 2 * np.pi / 365.25)
    found = []
    for change in (0, 1):
        rows = A.copy()
        later = rows[:, 0] >= JANUARY_S
        rows[later, 1:] = rows[later, 1:] * [1 + change / 2, 1] - [0, 8 * change]
        folder = dataset(tmp_path / str(change), a=rows)
        temps_c = normal_c - 8 * change * (days >= np.datetime64("2024-01-01"))
        lines = (f"{day},{temp_c:.1f}\n" for day, temp_c in zip(days, temps_c, strict=True))
        (folder / "climate.csv").write_text("date,outdoor_temp_c\n" + "".join(lines))
        fill(folder, db := str(folder / "fleet.db"))
        found.append(
            [(m["p10_kwh"], m["p90_kwh"], m["peak"]["forecast_kw"]) for m in months(db).values()]
        )
    assert [a == b for a, b in zip(*found, strict=True)] == [True, True, False]


def test_gaps_wrong_units_and_daily_readings_stay_out(file_db, tmp_path):
    wrong_unit = B.copy()
    wrong_unit[during(B), 1] /= 1000
    daily = np.column_stack([B[::24, 0], B[:, 1].reshape(-1, 24).sum(axis=1), B[::24, 2]])
    patchy = B[~during(B, JANUARY_S + 9 * DAY_S, JANUARY_S + 14 * DAY_S)]
    new = B[B[:, 0] >= JANUARY_S]
    fill(
        dataset(tmp_path / "meters", a=A, daily=daily, patchy=patchy, unit=wrong_unit, new=new),
        file_db,
    )
    month = months(file_db)["T1", "2024-01"]
    assert (month["pumps"], month["peak"]["pumps"]) == (2, 1)
    assert month["measured_kwh"] == pytest.approx((A[:, 1] + B[:, 1])[during(A)].sum(), abs=0.01)
    assert month["peak"]["measured_kw"] == pytest.approx(A[during(A), 1].max(), abs=0.01)


def test_a_forecast_from_the_time_goes_before_a_hindcast(file_db, tmp_path):
    deliver(file_db, forecast("a", at_s=JANUARY_S, kwh=777))
    fill(dataset(tmp_path / "meters", a=A), file_db)
    month = months(file_db)["T1", "2024-01"]
    assert (month["p50_kwh"], month["hindsight_pumps"]) == (777, 0)


@pytest.mark.parametrize(
    ("trained_on", "kinds", "words"),
    [
        (A, ["these_readings"] * 3, "these very pumps"),
        (B[B[:, 0] < JANUARY_S + DAY_S], ["later_data", "later_data", None], "or later ones"),
    ],
)
def test_it_says_what_the_model_was_trained_on(file_db, tmp_path, trained_on, kinds, words):
    bundle = read_bundle(default_bundle_dir(), Manifest)
    summary = read_dataset(dataset(tmp_path / "training", a=trained_on)).summary
    manifest = msgspec.structs.replace(bundle.manifest, training_data=[summary])
    write_bundle(tmp_path / "model", manifest, bundle.graphs, "")
    fill(dataset(tmp_path / "meters", a=A), file_db, "--model", tmp_path / "model")
    assert [month["trained_on"] for month in months(file_db).values()] == kinds
    assert words in track_record(file_db)["notes"][-1]


def hours(*kw):
    return SimpleNamespace(first_hour_s=0, hourly_kw=np.array(kw, packed.HOURLY_KW).tobytes())


def test_an_unread_pump_is_no_zero_in_the_peak():
    large, small = hours(8, 8, 8, 8, 13), hours(1, 1, 1, 1, np.nan)
    assert past_months.measured_peak([large, small]) == (pytest.approx(13 / 0.9), 4 * 3600)
    # A small pump says too little about a large one's hour.
    large, small = hours(9, 9, 9, 9, np.nan), hours(1, 1, 2, 1, 3)
    assert past_months.measured_peak([large, small]) == (pytest.approx(11), 2 * 3600)
    assert past_months.measured_peak([large, hours(np.nan, 9, 9, 9, 9)]) is None


def test_the_stored_layout_changes_only_with_a_migration():
    assert packed.HINDCAST.itemsize == 2908


def test_the_api_and_the_download_give_the_reports_figures(db):
    deliver(db, *january("a", 900), *january("b", 1000, feeder="T2"))
    client = create_app(PageSettings(db), lambda: NOW_S).test_client()
    assert client.get("/api/track-record").json == track_record(db)
    assert (
        client.get("/api/track-record?name=t2").json["feeders"] == track_record(db)["feeders"][1:]
    )
    assert client.get("/api/track-record?name=T3").status_code == 404
    text = heatcast("report", "--db", db, "--track-record", "--csv")
    assert client.get("/track-record.csv").data.decode("utf-8-sig").split() == text.split()


def test_the_feeders_page_on_a_phone(file_db, tmp_path, spawn, browser):
    fill(dataset(tmp_path / "meters", a=A), file_db)
    port = free_port()
    _, log = spawn("serve", "--db", file_db, "--port", port)
    eventually(lambda: "serving" in log())
    with browser.new_context(viewport={"width": 390, "height": 800}) as context:
        page = context.new_page()
        page.goto(f"http://127.0.0.1:{port}/feeder?name=T1")
        section = page.locator("#track-record")
        expect(section.locator("tbody tr")).to_have_count(3)
        expect(section.locator("tbody tr").nth(1)).to_contain_text(f"{A[during(A), 1].sum():,.0f}")
        expect(section.locator(".alert")).to_contain_text("forecast in hindsight")
        expect(section.locator("svg:visible circle")).to_have_count(6)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
