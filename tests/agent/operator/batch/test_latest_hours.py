"""The operator's week starts from the latest meter readings."""

import numpy as np
import pytest

from heatcast.core.timestamps import parse_time
from heatcast.operator.db import schema
from support import T0
from support.fleet import deliver, forecast, report
from support.meters import DAY_S, HOURS, batch, read, rows, stored, write

pytestmark = pytest.mark.usefixtures("one_process")

PAST = [hour for hour in HOURS if hour[0] < T0]


def changed(hours, factor=1.0, more_kw=0.0, colder_c=0.0):
    last = [(s, factor * kwh + more_kw, temp_c - colder_c) for s, kwh, temp_c in PAST[-hours:]]
    return PAST[:-hours] + last


@pytest.fixture
def run(tmp_path, file_db):
    def run(hours, db=file_db, **how):
        write(tmp_path / "meters", "a", rows("a", hours=hours))
        batch(tmp_path / "meters", db, **how)
        return db

    return run


@pytest.fixture
def compare(monkeypatch):
    def compare(db, now_s=T0):
        """Return the feeder as it is reported, and as it would be without corrections."""
        monkeypatch.setattr("time.time", lambda: now_s)
        (corrected,) = report(db)["feeders"]
        with monkeypatch.context() as patch:
            patch.setattr("heatcast.operator.db.stored_forecasts.corrections", lambda *_: {})
            (plain,) = report(db)["feeders"]
        return corrected, plain

    return compare


def added_kw(corrected, plain, name="mean_kw"):
    return np.subtract(*([hour[name] for hour in each["week"]] for each in (corrected, plain)))


def test_a_rise_carries_on_and_fades_with_the_readings_age(run, compare, db):
    run(changed(6, more_kw=3), db)
    fresh, plain = compare(db)
    assert parse_time(fresh["week"][0]["time"])[0] == T0 + 3600
    assert 1 < added_kw(fresh, plain)[0] < 4
    assert added_kw(fresh, plain, "p90_kw")[0] > 1
    assert abs(added_kw(fresh, plain)[-24:].mean()) < 0.3
    assert fresh["peak_kw"] >= max(plain["peak_kw"], *(hour["p90_kw"] for hour in fresh["week"]))
    later_kw = added_kw(*compare(db, T0 + 8 * 3600))
    assert later_kw[:24] == pytest.approx(added_kw(fresh, plain)[8:32], abs=0.01)
    assert not added_kw(*compare(db, T0 + 3 * DAY_S)).any()


def test_a_fall_lowers_the_mean_but_no_p90_and_no_peak(run, compare):
    corrected, plain = compare(run(changed(8, factor=0.1, colder_c=-8)))
    assert added_kw(corrected, plain)[0] < -0.2
    assert added_kw(corrected, plain, "p90_kw").min() == 0
    assert corrected | {"week": None} == plain | {"week": None}


def test_without_an_outlook_a_measured_frost_carries_on(run, compare):
    added = added_kw(*compare(run(changed(48, factor=2, colder_c=12))))
    assert added[:24].mean() > max(0.4, 2 * added[-24:].mean())


@pytest.mark.parametrize(
    "hours",
    [
        PAST[: -4 * 24],
        changed(7 * 24, factor=0),
        changed(4 * 24, factor=0.001),
        [(PAST[n][0], sum(h[1] for h in PAST[n : n + 24]), PAST[n][2]) for n in range(0, 1920, 24)],
    ],
    ids=["stale", "dead", "in MWh", "daily"],
)
def test_stale_flawed_or_daily_readings_correct_nothing(run, hours):
    assert [row.correction for row in read(run(hours), schema.stored_forecast)] == [None]


def test_a_correction_is_in_no_message_and_goes_with_its_forecast(run):
    db = run(changed(6, more_kw=3))
    (row,) = read(db, schema.stored_forecast)
    assert row.correction
    assert "correction" not in str(stored(db))
    deliver(db, forecast("a", history_days=400))
    (pump,) = read(db, schema.pump)
    corrections = {row.run: row.correction for row in read(db, schema.stored_forecast)}
    assert (pump.source, corrections[pump.run]) == ("gateway", None)
