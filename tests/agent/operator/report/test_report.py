import csv
import io
import json

import numpy as np
import pytest
from openadr3 import Report

from support import at
from support.fleet import NOW_S, deliver, flagged, forecast, heatcast, real_forecast, report

Z_90 = 1.2816


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "fleet.db")


def half_range(db):
    energy = report(db)["feeders"][0]["months"][5]["energy_kwh"]
    return (energy["p90"] - energy["p10"]) / 2


def test_shared_weather_does_not_average_out(db):
    deliver(db, *(forecast(f"p{n}", weather_sd=100, own_sd=0) for n in range(100)))
    assert half_range(db) == pytest.approx(100 * 100 * Z_90, rel=0.01)


def test_own_errors_mostly_do(db):
    deliver(db, *(forecast(f"p{n}", weather_sd=0, own_sd=100) for n in range(16)))
    assert half_range(db) == pytest.approx(100 * (0.95 * 16 + 0.05 * 16**2) ** 0.5 * Z_90, rel=0.01)


def test_a_total_agrees_with_drawing_it(db):
    sizes = np.linspace(500, 2000, 20)
    deliver(
        db,
        *(forecast(f"p{n}", kwh=k, weather_sd=k / 10, own_sd=k / 5) for n, k in enumerate(sizes)),
    )
    weather, common, *own = np.random.default_rng(0).normal(size=(22, 100_000))
    drawn = sizes @ (1 + weather / 10 + (0.05**0.5 * common + 0.95**0.5 * np.array(own)) / 5)
    energy = report(db)["feeders"][0]["months"][5]["energy_kwh"]
    assert list(energy.values()) == pytest.approx(
        [sizes.sum(), *np.quantile(drawn, [0.1, 0.5, 0.9])], rel=0.01
    )


def test_one_pump_is_its_own_total(db):
    deliver(db, message := real_forecast("a", at_s=at("2025-01-10")))
    (feeder,) = report(db)["feeders"]
    for total, own in zip(feeder["months"], message["months"], strict=True):
        for key in ("month", "start", "end", "energy_kwh", "ladder_kwh", "own_sd_kwh"):
            assert total[key] == own[key]
        assert total["mean_kw"] == pytest.approx(own["mean_kw"], abs=0.002)
        assert total["peak_kw"] == pytest.approx(own["peak_kw"], rel=0.01)  # the table has 3 digits


def test_older_forecasts_line_up_by_calendar_month(db):
    older, newer = (real_forecast(day, at_s=at(day)) for day in ("2026-01-10", "2026-03-10"))
    older["months"][0]["measured_kwh"] = 100
    deliver(db, older, newer)
    months = report(db)["feeders"][0]["months"]
    assert [month["month"] for month in months] == [month["month"] for month in newer["months"]]
    for total, *parts in zip(
        months, newer["months"], older["months"][2:] + older["months"][:2], strict=True
    ):
        assert total["energy_kwh"]["mean"] == pytest.approx(
            sum(p["energy_kwh"]["mean"] for p in parts)
        )
        assert total["measured_kwh"] == 0


def test_a_month_that_was_nearly_over_is_open_again_a_year_on(db):
    old_s = at(forecast("a", at_s=NOW_S - 700 * 86400)["months"][0]["end"]) - 3600
    old = forecast("old", "quiet", at_s=old_s)
    old["months"][0] |= {"ladder_kwh": [1000] * 7, "own_sd_kwh": 0, "measured_kwh": 999}
    deliver(db, old, old | {"pump_id": "twin"}, new := forecast("new"))
    (quiet,) = (feeder for feeder in report(db)["feeders"] if feeder["feeder"] == "quiet")
    edges = [[(m["month"], m["start"], m["end"]) for m in each["months"]] for each in (quiet, new)]
    assert edges[0] == edges[1]
    assert len({tuple(month["energy_kwh"].values()) for month in quiet["months"]}) == 1


def test_each_feeder_keeps_its_own_time_zone(db, monkeypatch):
    noon_s = at("2026-06-30 13:00")
    east = real_forecast("east", "NZ", noon_s, "Pacific/Auckland")
    deliver(
        db,
        east,
        *(
            real_forecast(f"p{n}", at_s=noon_s, timezone=zone)
            for n, zone in enumerate(["CET", "CET", "UTC"])
        ),
    )
    monkeypatch.setattr("time.time", lambda: noon_s)
    starts = {feeder["feeder"]: feeder["months"][0]["start"] for feeder in report(db)["feeders"]}
    assert starts == {"NZ": "2026-06-30T12:00:00Z", "T1": "2026-05-31T22:00:00Z"}


def test_names_match_however_their_accents_are_encoded_and_fit_openadr(db):
    deliver(
        db,
        forecast("a", "S\u00fcd"),
        forecast("b", "Su\u0308d"),
        forecast("c", "x" * 200),
        forecast("d", "x" * 199),
    )
    resources = json.loads(heatcast("report", "--db", db, "--openadr", "e"))["resources"]
    assert sorted(map(len, {each["resourceName"] for each in resources})) == [3, 128, 128]


def test_peaks_coincide_hour_by_hour_and_give_the_headroom(db, tmp_path):
    apart = [forecast(f"a{hour}", "apart", peak_hour=hour) for hour in (6, 7, 8)]
    together = [forecast(f"t{n}", "Together " if n else "together") for n in range(3)]
    deliver(db, *apart, *together, forecast("u", "unrated"), forecast("n", None))
    capacities = tmp_path / "capacities.csv"
    capacities.write_text(
        "Grid\n\nFeeder;Capacity kW;other_load_kw\n"
        "APART;10,5;2\ntogether;11;0\ntypo;8;0\nunrated;;\nblank;9;\n"
    )
    found = report(db, "--capacities", capacities)
    # Before dawn on a clear day, each pump that is off its own peak draws 1.5 °C * 1/12 kW more.
    assert [
        (
            f["feeder"],
            f["profiles"]["normal"]["peak_kw"],
            f["peak_kw"],
            f["headroom_kw"],
            f["verdict"],
        )
        for f in found["feeders"]
    ] == [
        ("together", 9, 12, -1, "over"),
        ("APART", 5, 8.358, 0.142, "unknown"),
        ("typo", 0, 0, 8, "ok"),  # It would hold the pump that has no feeder.
        (None, 3, 4, None, "unknown"),
        ("unrated", 3, 4, None, "unknown"),
        ("blank", 0, 0, None, "unknown"),
    ]
    assert found["notes"] == [
        "Feeders with a capacity but no pumps: typo, blank",
        "Feeders with pumps but no capacity: unrated",
        "Feeders without a headroom, as other_load_kw is blank: blank",
    ]
    assert "in the worst spell" in heatcast("report", "--db", db, "--capacities", capacities)


def test_the_months_in_which_a_feeder_is_over(db, tmp_path):
    deliver(db, *(real_forecast(f"p{n}", at_s=at("2026-07-10")) for n in range(30)))
    peaks_kw = {month["month"]: month["peak_kw"] for month in report(db)["feeders"][0]["months"]}
    assert (
        30 * real_forecast("a", at_s=at("2026-07-10"))["months"][6]["peak_kw"]
        > 1.2 * peaks_kw["2027-01"]
    )
    (tmp_path / "c.csv").write_text(
        f"feeder,capacity_kw\nT1,{(peaks_kw['2027-02'] + peaks_kw['2027-03']) / 2}"
    )
    (feeder,) = report(db, "--capacities", tmp_path / "c.csv")["feeders"]
    assert feeder["months_over"] == ["2026-12", "2027-01", "2027-02"]


def test_the_operators_table_overrides_the_gateways(db, tmp_path):
    deliver(db, forecast("a"), forecast("b"), forecast("c", None))
    (tmp_path / "feeders.csv").write_text("pump_id,feeder\nA,T2\nb,\nc,t2\ngone,T2\n")
    found = report(db, "--feeders", tmp_path / "feeders.csv")
    assert [(f["feeder"], f["pumps"]) for f in found["feeders"]] == [("T2", 2), ("T1", 1)]
    assert found["notes"] == ["Listed pumps without a forecast, counted as typical ones: gone"]


@pytest.mark.parametrize(
    ("option", "text", "cause"),
    [
        (
            "--capacities",
            "feeder,capacity_kw\nT1,5\nt1,6",
            "line 3: feeder 't1' has two capacities",
        ),
        ("--capacities", "feeder,capacity_kw\nT1,-5", "line 2: capacity_kw must be above 0"),
        ("--capacities", "feeder,capacity_kw\nT1,5 MW", "line 2: '5 MW' in column 'capacity_kw'"),
        ("--capacities", "feeder,kva\nT1,5", "has no column 'capacity_kw'"),
        ("--feeders", "pump,feeder\na,T1\na,T2", "line 3: pump 'a' is on two feeders"),
    ],
)
def test_a_bad_table_is_refused(db, tmp_path, option, text, cause):
    (tmp_path / "table.csv").write_text(text)
    assert cause in heatcast("report", "--db", db, option, tmp_path / "table.csv", exit_code=1)


def test_flagged_pumps_are_ranked_by_excess(db):
    deliver(db, flagged(forecast("a"), 200), forecast("b"), flagged(forecast("c"), 900))
    month = forecast("a")["last_month"]["month"]
    found = [(p["pump_id"], p["excess_kwh"], p["flagged_month"]) for p in report(db)["flagged"]]
    assert found == [("c", 900, month), ("a", 200, month)]


def test_a_feeders_name_stays_text(db):
    names = ["=1+1", "<script>", "@x", "-1", 'a,"b"\nc', "\x07"]
    deliver(db, *(forecast(f"p{n}", name) for n, name in enumerate(names)))
    rows = list(csv.DictReader(io.StringIO(heatcast("report", "--db", db, "--csv"))))
    assert {row["feeder"] for row in rows} == {
        "'=1+1",
        "<script>",
        "'@x",
        "'-1",
        'a,"b"\nc',
        "\x07",
    }
    assert (len(rows), rows[0]["mean_kwh"], rows[0]["capacity_kw"]) == (72, "1000.0", "")
    assert "\\x07" in heatcast("report", "--db", db)


def test_an_event_id_that_openadr_forbids_is_refused(file_db):
    deliver(file_db, forecast("a"))
    for event_id in ("event 7", "a/b", "v1.2", "é", "e\n"):
        assert "have only" in heatcast(
            "report", "--db", file_db, "--openadr", event_id, exit_code=1
        )


def test_the_openadr_body_fits_the_published_model(db):
    deliver(db, forecast("a"), forecast("b"))
    body = json.loads(heatcast("report", "--db", db, "--openadr", "event-7"))
    parsed = Report.from_raw(body)
    (descriptor,), (resource,) = parsed.payload_descriptors, parsed.resources
    assert (parsed.event_id, parsed.client_name, resource.resource_name) == (
        "event-7",
        "heatcast",
        "T1",
    )
    assert (descriptor.payload_type, descriptor.reading_type, descriptor.units) == (
        "USAGE_FORECAST",
        "FORECAST",
        "KWH",
    )
    for interval, month in zip(
        resource.intervals, forecast("a", at_s=NOW_S)["months"], strict=True
    ):
        assert [edge.timestamp() for edge in interval.interval_period.period] == [
            at(month["start"]),
            at(month["end"]),
        ]
        assert [(each.type, each.values) for each in interval.payloads] == [
            ("USAGE_FORECAST", [2000])
        ]
