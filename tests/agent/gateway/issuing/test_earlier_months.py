import json
import shutil

import msgspec
import pytest

from heatcast.core.timestamps import iso
from heatcast.demo.simulator import House, simulate
from heatcast.gateway.issuing.issuer import Issuer
from heatcast.gateway.store import forecasts
from heatcast.operator.db.validate import MAX_BYTES
from support import T0, at
from support.fleet import deliver, forecast, heatcast, report
from support.gateway import Gateway
from support.page import page_of

FIRST_DAYS = ("2025-10-01", "2025-11-01", "2025-12-01", "2026-01-01")


def imported(folder):
    """Fifteen months up to January, with a heater that is stuck from November on."""
    gateway, start_s = Gateway(folder, pump={"feeder": "T1"}), int(at("2024-10-01"))
    run = simulate(House(47.4, 8.6), start_s, int(at("2026-01-01") - start_s) // 3600, seed=0)
    kwh = run.energy_kwh + 1.5 * (run.start_s >= at("2025-11-01"))
    rows = zip(run.start_s.tolist(), kwh, run.outdoor_c, strict=True)
    text = "".join(f"{iso(time_s)},{kwh:.3f},{temp_c:.1f}\n" for time_s, kwh, temp_c in rows)
    (folder / "past.csv").write_text("time,e,t\n" + text)
    gateway.cli(
        "import", folder / "past.csv", "--column", "e=energy:kWh", "--column", "t=outdoor_temp"
    )
    return gateway


def issued(gateway, time_s):
    with gateway.database() as database:
        config = gateway.config
        found = Issuer(config, database).issue_with_local_view(config.pump[0], time_s)
        forecasts.save(database, found, 0)
    return json.loads(msgspec.json.encode(found))


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    return imported(tmp_path_factory.mktemp("gateway"))


@pytest.fixture(scope="module")
def messages(gateway):
    return [issued(gateway, at(day)) for day in FIRST_DAYS]


def test_the_last_message_alone_gives_the_same_track_record_and_flag(messages, db, tmp_path):
    def learned(db):
        (flagged,) = page_of(db, "/api/report", T0).json["flagged"]
        months = json.loads(heatcast("report", "--db", db, "--track-record", "--json"))
        return flagged["flagged_since"], flagged["excess_kwh"], months["feeders"][0]["months"]

    both = [each | {"pump_id": id} for each in messages for id in ("a", "b")]
    deliver(online := str(tmp_path / "online.db"), *both)
    deliver(db, *both[-2:])
    for each in (online, db):
        heatcast("accept", "b", "--db", each)
    since, _, months = learned(db)
    assert (since, [m["month"] for m in months]) == ("2025-11", ["2025-10", "2025-11", "2025-12"])
    assert learned(db) == learned(online)


def test_a_year_is_sent_and_fits_the_limit(messages):
    months = [each["month"] for each in messages[-1]["earlier_months"]]
    assert months == [f"2025-{number:02}" for number in range(1, 12)]
    assert messages[-1]["earlier_months"][-1] == messages[-2]["last_month"]
    assert len(msgspec.json.encode(messages[-1])) < 0.6 * MAX_BYTES


def test_months_outlast_their_hours_but_not_forget(gateway, messages, tmp_path):
    shutil.copytree(gateway.folder / "state", tmp_path / "state")
    short = Gateway(tmp_path, storage={"keep": "62d"})
    assert issued(short, at("2026-01-02"))["earlier_months"] == messages[-1]["earlier_months"]
    short.cli("forget", "--pump", "p1", "--from", "2024-01-01", "--to", "2025-12-01", "--yes")
    assert not any(each["measured_kwh"] for each in issued(short, T0)["earlier_months"])


@pytest.mark.parametrize(
    "changes",
    [
        [{"month": "2025-13"}],
        [{"month": "2025-12"}],
        [{"month": "2024-12"}],
        [{}, {}],
        [{"measured_kwh": 1e300}],
    ],
)
def test_earlier_months_that_make_no_sense_are_rejected(messages, tmp_path, changes):
    earlier = [messages[-1]["earlier_months"][0] | each for each in changes]
    deliver(db := str(tmp_path / "db"), messages[-1] | {"earlier_months": earlier}, forecast("b"))
    assert report(db)["set_aside"] == {"invalid": 1}
