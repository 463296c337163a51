import json

import pytest
from click.testing import CliRunner
from pytest import approx  # noqa: PT013

from heatcast.cli.main import main
from heatcast.gateway.ingest.pipeline import Pipeline
from heatcast.gateway.store import forecasts, locks
from support import T0
from support.gateway import COUNTER, ENERGY, NO_DELAY, OUTDOOR, POWER, STAMPED, column
from support.maintenance import RELEASED, as_released, counting, dump, edit_id


def forget(gateway, start, end, pump="p1", **options):
    return gateway.cli("forget", "--pump", pump, "--from", start, "--to", end, "--yes", **options)


def clock(hours):
    return [hour["time"][11:13] for hour in hours]


@pytest.fixture
def gateway(new_gateway):
    gateway = new_gateway(COUNTER, OUTDOOR, forecast=NO_DELAY)
    gateway.replay(*sorted(counting(0, 240) + [(600 * n, "out", n) for n in range(24)]))
    return gateway


@pytest.mark.parametrize(
    ("start", "end", "left"),
    [
        ("2026-01-12T01:00Z", "2026-01-12T03:00Z", ["00", "03"]),
        ("2026-01-12 02:00", "2026-01-12 04:00", ["00", "03"]),  # Zurich is an hour ahead
        ("2026-01-12T01:30Z", "2026-01-12T02:01Z", ["00", "03"]),
        ("1970-01-01", "2026-01-12T01:00Z", ["01", "02", "03"]),
        ("2026-01-12", "2026-01-13", []),
    ],
)
def test_just_the_span_goes(gateway, start, end, left):
    before = gateway.hours()
    shown = forget(gateway, start, end)
    assert gateway.hours() == [hour for hour in before if hour["time"][11:13] in left]
    assert f"removes {4 - len(left)} hour" in shown
    assert f"{1.2 * (4 - len(left)):.2f} kWh" in shown
    assert ("whole hours" in shown) == (":30" in start)


@pytest.mark.parametrize(("answer", "left"), [("y\n", 0), ("n\n", 4), ("\n", 4), ("", 4)])
def test_it_shows_what_will_go_and_asks(gateway, answer, left):
    words = ["forget", "--from", "2026-01-12", "--to", "2026-01-13"]
    result = CliRunner().invoke(main, [*words, "--config", gateway.config_path], input=answer)
    assert "from 2026-01-12 01:00+01:00 to 2026-01-12 05:00+01:00" in result.output
    assert (len(gateway.hours()), result.exit_code) == (left, int(left > 0))


@pytest.mark.parametrize(
    ("start", "end", "pump", "cause"),
    [
        ("01/02/2026", "2026-03-01", "p1", "--from: write a time like"),
        ("2026-01-12", "2026-01-12", "p1", "--to must be later"),
        ("2025-10-26 02:00", "2026-03-01", "p1", "add an offset, as in 2025-10-26T02:00+02:00"),
        ("2026-01-01", "2026-03-29 02:30", "p1", "--to: the clocks in Europe/Zurich skip"),
        ("2026-01-01", "2026-03-01", "p2", "there is no pump 'p2'"),
    ],
)
def test_bad_input_changes_nothing(gateway, start, end, pump, cause):
    before = dump(gateway)
    assert cause in forget(gateway, start, end, pump, exit_code=1)
    assert "Nothing was changed" in forget(gateway, "2025-01-01", "2025-02-01")
    assert dump(gateway) == before


@pytest.mark.parametrize(
    ("lock", "cause"), [(locks.sole_recorder, "Stop it"), (locks.sole_importer, "another import")]
)
def test_no_command_changes_what_another_process_holds(gateway, lock, cause):
    gateway.cli("backup", copy := gateway.folder / "copy.db")
    before = dump(gateway)
    with lock(gateway.folder / "state"):
        assert cause in forget(gateway, "2026-01-12", "2026-01-13", exit_code=1)
        assert cause in gateway.cli("rename", "p1", "p2", exit_code=1)
        assert cause in gateway.cli("restore", copy, exit_code=1)
    assert dump(gateway) == before


def test_a_wrong_import_is_undone_and_the_right_one_goes_in(new_gateway):
    gateway = new_gateway(COUNTER, forecast=NO_DELAY)
    header, untouched = gateway.cli("export"), gateway.forecast("2026-01-20T00:00Z")
    file = gateway.folder / "past.csv"
    rows = (f"2026-01-{5 + n // 24:02}T{n % 24:02}:00Z,{n % 3 + 1},35\n" for n in range(72))
    file.write_text("time,e,flow\n" + "".join(rows))
    gateway.cli("import", file, "--column", "e=energy:kWh", "--column", "flow=flow_temp")
    assert "imported in 72 of the hours" in forget(gateway, "2026-01-01", "2026-02-01")
    assert (gateway.cli("export"), gateway.forecast("2026-01-20T00:00Z")) == (header, untouched)
    gateway.cli("import", file, "--column", "e=energy:kWh")
    assert gateway.total_kwh() == approx(144)


SOURCES = {
    "counter": (COUNTER, lambda m: 100 + m / 50),
    "stamped counter": (COUNTER | STAMPED, lambda m: {"ts": T0 + 60 * m, "v": 100 + m / 50}),
    "power": (POWER, lambda m: 1200),
    "stamped power": (POWER | STAMPED, lambda m: {"ts": T0 + 60 * m, "v": 1200}),
    "energy": (ENERGY | {"interval": "1m"}, lambda m: {"ts": T0 + 60 * m - 60, "v": 0.02}),
}


def record(gateway, kind, minutes):
    """As a daemon that is then stopped, with its last samples still open."""
    source, value = SOURCES[kind]
    with gateway.database() as database:
        pipeline = Pipeline(gateway.config, database)
        for m in minutes:
            pipeline.handle(source["topic"], json.dumps(value(m)).encode(), T0 + 60 * m)
        pipeline.save(T0 + 60 * m)


@pytest.mark.parametrize("kind", SOURCES)
@pytest.mark.parametrize("last_minute", [118, 123])
def test_open_samples_do_not_fill_the_span_again(new_gateway, kind, last_minute):
    gateway = new_gateway(SOURCES[kind][0])
    record(gateway, kind, range(last_minute + 1))
    forget(gateway, "2026-01-12T01:00Z", "2026-01-12T02:00Z")
    record(gateway, kind, range(124, 200))
    hours = [hour for hour in gateway.hours() if hour["time"] >= "2026-01-12"]
    assert clock(hours) == ["00", "02", "03"]
    assert hours[0]["energy_kwh"] == approx(1.2)
    assert hours[1]["energy_kwh"] == approx(1.2 * hours[1]["coverage"], abs=1e-4)
    assert hours[1]["coverage"] >= (1 if last_minute == 123 and "counter" in kind else 0.93)


def test_a_clock_that_is_wound_back_does_not_fill_the_span_again(new_gateway):
    gateway = new_gateway(COUNTER)
    record(gateway, "counter", [*range(90), 10_000])  # the clock leaps ahead
    forget(gateway, "2026-01-12T01:00Z", "2026-01-12T02:00Z")
    record(gateway, "counter", range(125, 200))
    assert "01" not in clock(h for h in gateway.hours() if h["time"].startswith("2026-01-12"))


def test_the_releases_state_loses_its_forecast_but_not_its_sequence(new_gateway):
    gateway = as_released(new_gateway())
    with gateway.database() as database:
        database.query("INSERT INTO estimate VALUES ('p1', ?, 1)", T0)
    forget(gateway, "2026-01-12T00:00Z", "2026-01-12T01:00Z")
    found = dump(gateway)
    assert not any(found[name] for name in ("forecast", "month_forecast", "outbox", "estimate"))
    with gateway.database() as database:
        assert forecasts.next_sequence(database, "p1") == 2
    assert gateway.cli("export", "--pump", "p2") == (RELEASED / "p2.csv").read_text()
    hours = gateway.replay(*counting(100, 120))
    assert "2026-01-12T00:00:00Z" not in column(hours, "time")
    assert hours[-1]["energy_kwh"] == approx(1.2)


def test_the_history_of_a_pump_that_is_gone_can_be_removed(gateway):
    edit_id(gateway, "p1", "p2")
    cure = "heatcast forget --pump p1 --from 1990-01-01 --to 2100-01-01"
    assert cure in gateway.cli("status", exit_code=2)
    gateway.cli(*cure.split()[1:], "--yes")
    assert "matches no pump" not in gateway.cli("status", exit_code=2)
