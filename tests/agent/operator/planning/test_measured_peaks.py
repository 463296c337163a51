"""A planning peak is never below what the feeder's meters have shown."""

import csv
import io
import time
from datetime import datetime

import numpy as np
import pytest
from joblib import parallel_config

from heatcast.core.timestamps import iso
from heatcast.operator.db.metered.day_loads import DayLoads
from heatcast.operator.web.app import create_app
from heatcast.operator.web.settings import PageSettings
from support import T0
from support.fleet import deliver, forecast, heatcast, report
from support.meters import DAY_S, HOURS, ZURICH, batch, rows, write

pytestmark = pytest.mark.usefixtures("one_process")

IDS = "abcdef"
SURGE_S = int(T0) // DAY_S * DAY_S - 20 * DAY_S + 13 * 3600  # 14:00 in Zurich
SURGE_KW = 1.5 * max(kwh for _, kwh, _ in HOURS)


def own_hours(number):
    """Each pump has its busy hours at other times, but all start together once."""
    shifted = np.roll([kwh for _, kwh, _ in HOURS], 4 * number)
    return [
        (s, SURGE_KW if s == SURGE_S else kwh, temp_c)
        for (s, _, temp_c), kwh in zip(HOURS, shifted, strict=True)
    ]


def surged(keep=lambda time_s: True):
    return "".join(
        rows(each, hours=[hour for hour in own_hours(number) if keep(hour[0])])
        for number, each in enumerate(IDS)
    )


@pytest.fixture(scope="module")
def surged_db(tmp_path_factory):
    folder = tmp_path_factory.mktemp("surge")
    write(folder, IDS, surged())
    with parallel_config("sequential"):
        batch(folder, db := str(folder / "fleet.db"))
    return db


def feeder(db, tmp_path, capacity_kw, *options, other_load=None):
    (path := tmp_path / "capacities.csv").write_text(f"feeder,capacity_kw\nT1,{capacity_kw}\n")
    if other_load:
        lines = "".join(f"T1,{hour},{other_load.get(hour, 1)}\n" for hour in range(24))
        (tmp_path / "other.csv").write_text("feeder,hour,other_load_kw\n" + lines)
        options += "--other-load", tmp_path / "other.csv"
    return report(db, "--capacities", path, *options)["feeders"][0]


def test_a_measured_hour_sets_the_peak(surged_db, tmp_path):
    found = feeder(surged_db, tmp_path, 5.9 * SURGE_KW)
    assert found["peak_kw"] == found["measured_peak_kw"] == pytest.approx(6 * SURGE_KW, abs=0.01)
    assert datetime.fromisoformat(found["measured_peak_at"]).timestamp() == SURGE_S
    assert found["profiles"]["planning"]["peak_kw"] == pytest.approx(found["peak_kw"], abs=0.01)
    assert (found["verdict"], found["peak_set_by"]) == ("over", "measured")
    assert found["measured_quarter_kw"] is None
    text = heatcast("report", "--db", surged_db, "--csv", notes=False)
    assert float(next(csv.DictReader(io.StringIO(text)))["measured_peak_kw"]) == found["peak_kw"]
    assert "set by an hour that was measured" in " ".join(
        heatcast("report", "--db", surged_db).split()
    )


def test_added_pumps_come_on_top_of_it(surged_db, tmp_path):
    capacity_kw = 6.6 * SURGE_KW
    room = feeder(surged_db, tmp_path, capacity_kw)["room_for_pumps"]
    full, over = (
        feeder(surged_db, tmp_path, capacity_kw, "--add", f"T1={room + n}") for n in (0, 1)
    )
    assert full["peak_kw"] > full["measured_peak_kw"]
    assert full["headroom_kw"] >= 0 > over["headroom_kw"]


def test_it_meets_the_other_load_of_its_own_hour(surged_db, tmp_path):
    for hour, other_kw in ((14, 2), (13, 1)):
        found = feeder(surged_db, tmp_path, 100, other_load={hour: 2})
        assert found["other_load_kw"] == pytest.approx(other_kw, abs=0.002)


def test_only_a_milder_spell_may_lie_below_it(surged_db, tmp_path):
    mild, cold = (feeder(surged_db, tmp_path, 100, "--temp", temp_c) for temp_c in (15, -8))
    assert mild["scenario"]["peak_p90_kw"] < mild["measured_peak_kw"]
    assert cold["scenario"]["peak_p90_kw"] == cold["measured_peak_kw"]


def test_any_grouping_is_summed(surged_db, tmp_path):
    (path := tmp_path / "feeders.csv").write_text("pump_id,feeder\na,T2\nb,T2\n")
    found = {
        f["feeder"]: f["measured_peak_kw"] for f in report(surged_db, "--feeders", path)["feeders"]
    }
    assert found == pytest.approx({"T1": 4 * SURGE_KW, "T2": 2 * SURGE_KW}, abs=0.01)


def test_it_outlasts_an_export_without_that_day_but_not_its_pumps(tmp_path, db):
    write(tmp_path, IDS, surged())
    batch(tmp_path, db)
    write(tmp_path, IDS, surged(lambda time_s: abs(time_s - SURGE_S) > 2 * DAY_S))
    batch(tmp_path, db)
    heatcast("retire", "a", "--db", db)
    assert report(db)["feeders"][0]["measured_peak_kw"] == pytest.approx(5 * SURGE_KW, abs=0.01)
    batch(tmp_path, db, at_s=SURGE_S - 3 * DAY_S)  # Nothing from after the issue time is used.
    assert report(db)["feeders"][0]["measured_peak_kw"] < 4.5 * SURGE_KW


def test_a_gateway_keeps_its_meters_load_without_the_household(tmp_path, file_db):
    write(tmp_path, [], rows("a", hours=[(s, kwh + 1, temp_c) for s, kwh, temp_c in HOURS]))
    header = "device_id,latitude,longitude,timezone,feeder,whole_house"
    (tmp_path / "devices.csv").write_text(f"{header}\na,{ZURICH},T1,yes\n")
    batch(tmp_path, file_db)
    (house,) = report(file_db)["feeders"]
    deliver(file_db, forecast("a"))
    (pump,) = report(file_db)["feeders"]
    assert house["household_kw"] > pump["household_kw"] == 0
    expected_kw = house["measured_peak_kw"] - house["household_kw"]
    assert pump["measured_peak_kw"] == pytest.approx(expected_kw, abs=0.01)


def test_an_accepted_drop_ends_what_was_measured_before_it(tmp_path, file_db):
    write(tmp_path, ["a"], rows("a"))
    batch(tmp_path, file_db)
    message, day = forecast("a"), iso(T0 + DAY_S)[:10]
    message["response"]["present_share"] = 0.3
    message["basis"]["findings"] = [
        {"cause": "drop", "first_day": day, "last_day": day, "hours": 24, "ongoing": True}
    ]
    deliver(file_db, message)
    (before,) = report(file_db)["feeders"]
    heatcast("accept", "a", "--db", file_db)
    (after,) = report(file_db)["feeders"]
    assert after["measured_peak_kw"] is None
    assert after["peak_kw"] < before["measured_peak_kw"]


def test_a_quarter_hour_above_the_capacity_withholds_ok(tmp_path, file_db):
    """The pump draws each hour's energy in its first quarter."""
    quarters = [
        f"a,{iso(s + 900 * part)},{0.01 if part else kwh},{temp_c}\n"
        for s, kwh, temp_c in HOURS
        for part in range(4)
    ]
    write(tmp_path, [], "".join(quarters), f"a,{ZURICH},T1,-10\n")
    batch(tmp_path, file_db)
    quarter_kw = 4 * max(kwh for s, kwh, _ in HOURS if s < T0)
    above, below = (feeder(file_db, tmp_path, share * quarter_kw) for share in (0.99, 1.01))
    assert above["measured_quarter_kw"] == pytest.approx(quarter_kw, abs=0.01)
    assert above["measured_peak_kw"] == pytest.approx(quarter_kw / 4 + 0.03, abs=0.01)
    assert (above["verdict"], below["verdict"]) == ("unknown", "ok")
    assert "in a quarter hour" in above["doubts"][0]


def test_stored_days_keep_their_gaps():
    kw = np.tile([np.nan, 0, 1.234, 480], (2, 24))
    load = DayLoads(np.array([20_000, 20_007]), kw, np.array([-31.5, np.nan]))
    for name, values in vars(DayLoads.unpacked(load.packed())).items():
        assert values == pytest.approx(getattr(load, name), nan_ok=True)


def test_the_feeders_page_shows_it(surged_db):
    page = create_app(PageSettings(surged_db), time.time).test_client().get("/feeder?name=T1").text
    assert f"highest measured hour, on {iso(SURGE_S)[:10]}" in page
    assert "set by an hour that was measured" in page
