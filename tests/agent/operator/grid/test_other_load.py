"""Other load by the hour, and meters of whole houses. A pump draws 2 kW, and 4 kW at 07:00."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

from heatcast.core.errors import InputFileError
from heatcast.operator.grid.tables import GridFiles
from support.fleet import deliver, forecast, heatcast, report

ZURICH = ZoneInfo("Europe/Zurich")


@pytest.fixture
def assess(tmp_path):
    def feeder(rows, header="feeder,hour,other_load_kw", normal_c=None, options=()):
        message = forecast("p")
        if normal_c:
            first = int(message["months"][0]["month"][5:]) - 1  # a message starts with this month
            normal_c = normal_c[first:] + normal_c[:first]
            message["response"]["site"] |= dict.fromkeys(("normal_c", "low_c", "high_c"), normal_c)
        deliver(db := str(tmp_path / "fleet.db"), message)
        (tmp_path / "c.csv").write_text("feeder,capacity_kw\nT1,20\n")
        (tmp_path / "o.csv").write_text("\n".join([header, *rows]))
        files = "--capacities", tmp_path / "c.csv", "--other-load", tmp_path / "o.csv"
        return report(db, *files, *options)["feeders"][0]

    return feeder


def day(peak_hour, kw=10):
    return [f"T1,{hour},{kw if hour == peak_hour else 3}" for hour in range(24)]


@pytest.mark.parametrize(
    ("rows", "other_kw", "hour"),
    [(day(7), 10, 7), (day(18), 8, 18), (day(18, 4), 3, 7), (day(18, 3), 3, 7)],
    ids=["together", "the other's peak", "the pumps' peak", "flat"],
)
def test_the_peak_is_the_coincident_one(assess, rows, other_kw, hour):
    feeder = assess(rows, options=["--temp", -10])
    found = feeder["peak_kw"], feeder["other_load_kw"], feeder["headroom_kw"]
    assert found == approx((4, other_kw, 16 - other_kw), abs=0.01)
    planning = feeder["profiles"]["planning"]
    assert (planning["peak_hour"], planning["headroom_kw"]) == (hour, feeder["headroom_kw"])
    assert feeder["scenario"]["headroom_kw"] == approx(16 - other_kw, abs=0.01)
    assert feeder["months"][3]["headroom_kw"] == approx(17 - other_kw, abs=0.01)


def test_the_week_is_over_in_the_hour_of_the_other_load(assess):
    feeder = assess(day(18, 19.5))
    assert datetime.fromisoformat(feeder["week_over_at"]).hour == 18
    assert sorted(set(feeder["week_other_kw"])) == [3, 19.5]


SEASONS_C = [0, 2, 6, 10, 14, 18, 20, 19, 15, 10, 5, 1]


def hours(first, last, kw):
    return [f"T1,{time},{kw}" for time in pd.date_range(first, last, freq="h")]


def test_a_summers_other_load_meets_the_summers_pumps(assess):
    rows = hours("2025-01-01", "2025-04-30 23:00", 5) + hours("2025-07-01", "2025-07-03", 15)
    rows += hours("2025-10-01", "2025-12-31", 5)
    feeder = assess(rows, "feeder,time,other_load_kw", SEASONS_C)
    months = {month["month"][5:]: month["headroom_kw"] for month in feeder["months"]}
    assert months["01"] > 11 > 3.1 > months["07"]
    assert 20 - 15 - 4 < feeder["headroom_kw"] <= months["07"]


def test_other_load_from_the_wrong_season_is_no_ground_for_ok(assess):
    feeder = assess(hours("2025-07-01", "2025-07-03", 5), "feeder,time,other_load_kw", SEASONS_C)
    assert (feeder["verdict"], feeder["headroom_kw"]) == ("unknown", approx(11, abs=0.01))
    assert "no whole day of the season" in feeder["doubts"][0]


@pytest.mark.parametrize(("title", "verdict"), [("ev_kw", "unknown"), ("note ev_kw", "ok")])
def test_a_second_column_of_load_must_be_settled(assess, title, verdict):
    feeder = assess([f"{row},30" for row in day(7)], f"feeder,hour,other_load_kw,{title}")
    assert feeder["verdict"] == verdict


def test_panels_count_as_zero_but_a_wrong_sign_is_refused(assess, tmp_path):
    feeder = assess([f"T1,{hour},{-9 if 6 < hour < 20 else 1}" for hour in range(24)])
    assert set(feeder["week_other_kw"]) == {0, 1}
    rows = [f"T1,{hour},-9" for hour in range(24)]
    (tmp_path / "o.csv").write_text("\n".join(["feeder,hour,other_load_kw", *rows]))
    with pytest.raises(InputFileError, match="negative by day and by night"):
        GridFiles(other_load=tmp_path / "o.csv").read()


def test_a_days_profile_may_be_in_utc(tmp_path):
    (tmp_path / "o.csv").write_text("\n".join(["feeder,hour (UTC),other_load_kw", *day(17)]))
    kw = GridFiles(other_load=tmp_path / "o.csv").read().other_loads["t1"].local_kw(ZURICH, 2027)
    assert (kw[0].argmax(), kw[6].argmax()) == (18, 19)


def test_a_feeder_that_the_file_lacks_has_an_unknown_other_load(assess):
    feeder = assess([row.replace("T1", "T2") for row in day(7)])
    assert (feeder["capacity_kw"], feeder["other_load_kw"], feeder["verdict"]) == (
        20,
        None,
        "unknown",
    )


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("hour", str),
        ("Hour", lambda hour: hour + 1),
        ("time", lambda hour: f"{hour:02}:00"),
        ("time", lambda hour: f"{hour}:00-{hour + 1}:00"),
        ("time", lambda hour: f"2025-01-14 {hour:02}:30"),
        ("time", lambda hour: f"2025-01-14T{(hour - 1) % 24:02}:00Z"),
        ("interval end", lambda hour: f"14.01.2025 {hour + 1}:00"),
        ("date;hour", lambda hour: f"20250114;{hour + 1}"),
    ],
)
def test_forms_of_the_file(tmp_path, header, cell):
    rows = "".join(f"T1;{cell(hour)};{hour}500\n" for hour in range(24))
    (tmp_path / "o.csv").write_text(f"Feeder;{header};Other load (W)\n{rows}")
    kw = GridFiles(other_load=tmp_path / "o.csv").read().other_loads["t1"].local_kw(ZURICH, 2027)
    assert kw[0].tolist() == kw[6].tolist() == approx([hour + 0.5 for hour in range(24)])


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ("T1,23,", "no load for the hour from 23:00"),
        ("T1,late,1", "line 25"),
        (",23,1", "line 25"),
        ("T1,23,much", "line 25: 'much'"),
    ],
)
def test_a_gap_is_never_a_zero(tmp_path, last, cause):
    (tmp_path / "o.csv").write_text("\n".join(["feeder,hour,other_load_kw", *day(7)[:-1], last]))
    with pytest.raises(InputFileError, match=cause):
        GridFiles(other_load=tmp_path / "o.csv").read()


def test_a_whole_houses_household_counts_once(tmp_path):
    """Three houses alike, in each of which the household takes 0.75 kW."""
    (folder := tmp_path / "meters").mkdir()
    days = pd.date_range("2025-01-01", "2025-12-31")
    temps_c = [SEASONS_C[each.month - 1] + each.day % 7 - 3 for each in days]
    rows = [
        f"{name},{each.date()},{24 + 2 * max(15 - temp_c, 0)},{temp_c}\n"
        for name in "abc"
        for each, temp_c in zip(days, temps_c, strict=True)
    ]
    (folder / "readings.csv").write_text(
        "device_id,time,energy_kwh,outdoor_temp_c\n" + "".join(rows)
    )
    (tmp_path / "c.csv").write_text("feeder,capacity_kw,other_load_kw\nA,600,5\nB,600,0\nC,600,5")

    def feeders(*answers):
        devices = [f"{n},47.4,8.6,UTC,{n},{a}" for n, a in zip("abc", answers, strict=True)]
        header = "device_id,latitude,longitude,timezone,feeder,whole_house"
        (folder / "devices.csv").write_text("\n".join([header, *devices]))
        heatcast("batch", folder, "--db", tmp_path / "f.db", "--at", "2026-01-01")
        found = report(tmp_path / "f.db", "--capacities", tmp_path / "c.csv")["feeders"]
        return sorted(found, key=lambda each: each["feeder"])

    house, alone, pump = feeders("Yes", "yes", "")
    assert house["household_kw"] == approx(0.75, abs=0.1)
    assert house["headroom_kw"] - pump["headroom_kw"] == approx(house["household_kw"], abs=0.002)
    assert (alone["other_load_kw"], alone["peak_kw"]) == (0, house["peak_kw"])
    # A new pump brings no new household.
    assert pump["room_for_pumps"] > feeders("no", "no", "no")[2]["room_for_pumps"]
