import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

from heatcast.datasets.reader import read_dataset
from support import eventually
from support.gateway import FORECAST_TOPIC, OUTDOOR, POWER, column


def load(gateway, text, *options, exit_code=0):
    (gateway.folder / "in.csv").write_text(text)
    words = [
        word
        for option in options
        for word in (["--column", option] if "=" in option else option.split())
    ]
    return gateway.cli("import", gateway.folder / "in.csv", *words, exit_code=exit_code)


def rows(first, step, values):
    times = pd.date_range(first, periods=len(values), freq=step)
    return "time,v\n" + "".join(
        f"{time},{value}\n" for time, value in zip(times, values, strict=True)
    )


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (rows("2025-01-01 01:00", "15min", [250] * 4 + [500] * 4), ["v=energy:Wh"]),
        (
            rows("2025-01-01 01:15", "15min", [0.25] * 4 + [0.5] * 4),
            ["v=energy:kWh", "--stamps end"],
        ),
        (rows("2025-01-01 01:00", "1min", [1000] * 60 + [2000] * 60), ["v=power:W"]),
        (rows("2025-01-01 00:00Z", "30min", [7, 7.5, 8, 9, 10]), ["v=counter:kWh"]),
        (rows("2025-01-01 00:00", "1h", [1, 2]), ["v=energy:kWh", "--timezone UTC"]),
        ("Span;Day;v\n01:00-02:00;2025-01-01;1\n02:00-03:00;2025-01-01;2\n", ["v=energy:kWh"]),
        (
            "id;Date;Time;A;B\n45000;01.01.2025;02:00;1,5;0,5\n45000;01.01.2025;01:00;1;0\n",
            ["a=energy:kWh", "b=energy:kWh"],
        ),
    ],
)
def test_each_kind_of_column(new_gateway, text, options):
    gateway = new_gateway()
    assert "3.00 kWh" in load(gateway, text, *options)
    found = [(hour["time"], hour["energy_kwh"], hour["coverage"]) for hour in gateway.hours()]
    assert found == [("2025-01-01T00:00:00Z", 1, 1), ("2025-01-01T01:00:00Z", 2, 1)]


def test_parquet(new_gateway):
    gateway, times = (
        new_gateway(),
        pd.date_range("2025-01-01", periods=2, freq="h", tz="Europe/Zurich"),
    )
    pd.DataFrame({"at": times, "kwh": [1.5, None]}).to_parquet(gateway.folder / "in.parquet")
    gateway.cli("import", gateway.folder / "in.parquet", "--column", "kwh=energy:kWh")
    assert [(h["time"], h["energy_kwh"]) for h in gateway.hours()] == [
        ("2024-12-31T23:00:00Z", 1.5)
    ]


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize("first", ["2025-03-29 22:00Z", "2025-10-25 22:00Z"])
@pytest.mark.parametrize("step", ["15min", "1h"])
def test_local_times_through_a_clock_change(new_gateway, first, step, order):
    times = pd.date_range(first, periods=24, freq=step)
    lines = [
        f"{time.tz_convert('Europe/Zurich'):%Y-%m-%d %H:%M},{n // (4 if step != '1h' else 1)}\n"
        for n, time in enumerate(times)
    ]
    gateway = new_gateway()
    load(gateway, "time,v\n" + "".join(lines[::order]), "v=power:kW")
    hours = gateway.hours()
    assert column(hours, "energy_kwh") == list(range(len(hours)))
    assert (pd.Timestamp(hours[0]["time"]), set(column(hours, "coverage"))) == (times[0], {1})


def test_daily_rows_with_a_gap_and_a_long_day(new_gateway):
    gateway = new_gateway()
    load(
        gateway,
        "day,e,t\n2025-10-25,24,5\n2025-10-26,25,6\n2025-10-27,24,7\n2025-10-30,24,8\n",
        "e=energy:kWh",
        "t=outdoor_temp",
    )
    hours = gateway.hours()
    assert column(hours, "energy_kwh") == approx([1] * 97)
    assert column(hours, "outdoor_temp_c") == [5] * 24 + [6] * 25 + [7] * 24 + [8] * 24
    assert set(column(hours, "flags")) == {"spread imported"}


def test_home_assistants_history(new_gateway):
    text = """entity_id,state,last_changed
sensor.hp_power,0,2025-01-01T00:00:00.000Z
sensor.hp_power,2000,2025-01-01T03:00:00.000Z
sensor.hp_power,unavailable,2025-01-01T03:30:00.000Z
sensor.hp_power,0,2025-01-01T05:00:00.000Z
sensor.outside,41,2025-01-01T00:10:00.000Z
"""
    gateway = new_gateway()
    assert "sensor.hp_power, sensor.outside" in load(gateway, text, "state=power:W", exit_code=1)
    load(gateway, text, "sensor.hp_power=power:W", "sensor.outside=outdoor_temp:F")
    hours = gateway.hours()
    assert [(h["energy_kwh"], h["coverage"]) for h in hours[:4]] == [
        (0, 1),
        (0, 1),
        (0, 1),
        (1, 0.5),
    ]
    assert hours[0]["outdoor_temp_c"] == 5
    assert "2025-01-01T04:00:00Z" not in column(hours, "time")


def test_one_home_assistant_entity_with_an_unmarked_outage(new_gateway):
    times = [
        *pd.date_range("2025-01-01 00:00Z", periods=61, freq="min"),
        *pd.date_range("2025-01-01 21:00Z", periods=61, freq="min"),
    ]
    gateway = new_gateway()
    load(
        gateway,
        "entity_id,state,last_changed\n" + "".join(f"sensor.p,2000,{t}\n" for t in times),
        "sensor.p=power:W",
    )
    assert gateway.total_kwh() == approx(4, abs=0.01)


@pytest.mark.parametrize("signal", ["energy:kWh", "counter:kWh", "outdoor_temp"])
def test_importing_twice_changes_nothing(new_gateway, signal):
    gateway, text = new_gateway(), rows("2025-01-01 00:30", "15min", [n / 10 for n in range(20)])
    load(gateway, text, f"v={signal}")
    first = gateway.hours()
    assert "Stored 0 new" in load(gateway, text, f"v={signal}")
    assert gateway.hours() == first


def test_live_data_is_kept_unless_asked(new_gateway):
    gateway, text = new_gateway(POWER, OUTDOOR), rows("2026-01-12 00:00Z", "1h", [5, 5])
    gateway.replay((0, "out", -1), *((s, "w", 1000) for s in range(0, 3601, 600)))
    assert "unless you --overwrite: 1" in load(gateway, text, "v=energy:kWh", "v=outdoor_temp")
    assert [(h["energy_kwh"], h["outdoor_temp_c"]) for h in gateway.hours()] == [(1, -1), (5, 5)]
    load(gateway, text, "v=energy:kWh", "--overwrite")
    assert column(gateway.hours(), "energy_kwh") == [5, 5]
    load(gateway, text, "v=power:W", "--overwrite")
    assert column(gateway.hours(), "energy_kwh") == [0.005, 0.005]


@pytest.mark.parametrize(
    ("text", "option", "message"),
    [
        (
            rows("2025-01-01", "1h", [1, 900, 800, 700, 600]),
            "v=energy:kWh",
            "Check the signal, the unit",
        ),
        (rows("2025-01-01", "1h", [1, 2] * 20), "v=counter:kWh", "does not count up"),
        (rows("2025-01-01", "1h", range(0, 40_000, 1000)), "v=counter:kWh", "does not count up"),
        (rows("2025-01-01", "1h", [1, *["1 kWh"] * 9]), "v=energy:kWh", "line 3: '1 kWh'"),
        (rows("2025-01-01", "7D", [1] * 9), "v=energy:kWh", "7 days apart"),
        (rows("2025-01-01", "1h", [1]), "v=energy:kWh", "give --interval"),
        (
            rows("2025-01-01", "1h", [1] * 9) + rows("2025-01-01", "1h", [2] * 9),
            "v=energy:kWh",
            "several meters",
        ),
        (rows("2025-01-01", "1h", [1] * 9), "v=energy", "needs a unit of Wh or kWh"),
        (rows("2025-01-01", "1h", [1] * 9), "w=energy:kWh", "no column 'w'"),
        (rows("2099-01-01", "1h", [1] * 9), "v=energy:kWh", "dated in the future"),
        ("day,hour,v\n" + "2025-01-01,7,1\n" * 24, "v=energy:kWh", "Put their time of day"),
        ("time,v\n", "v=energy:kWh", "no rows under its header"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_failed_import_names_the_cause_and_stores_nothing(new_gateway, text, option, message):
    gateway = new_gateway()
    assert message in load(gateway, text, option, exit_code=1)
    assert gateway.hours() == []


def test_what_is_skipped_is_reported(new_gateway):
    text = rows("2025-01-01", "1h", [1, "", -5, 1, 1, 1, 1]) + "2025-01-01 00:00,1\nTotal,0\n"
    output = load(new_gateway(), text, "v=energy:kWh")
    for part in (
        "5 energy readings",
        "1: without a time",
        "1: without a value",
        "1: repeated",
        "1: negative",
    ):
        assert part in output


def test_an_import_beside_the_daemon_brings_a_new_forecast(broker, new_gateway):
    gateway = new_gateway(OUTDOOR, broker={"url": broker.url})
    gateway.start()
    broker.wait_for(FORECAST_TOPIC)
    load(gateway, rows("2025-01-01", "1D", [20] * 30), "v=energy:kWh")
    broker.publish("out", "3")
    assert (
        broker.wait_for(FORECAST_TOPIC, lambda found: found["history_days"])["history_days"] == 30
    )
    eventually(lambda: gateway.hours()[-1]["outdoor_temp_c"] == 3)


def test_an_exported_dataset_is_what_the_trainer_reads(new_gateway):
    gateway = new_gateway(pump={"pump_type": "air"})
    load(gateway, rows("2025-01-01", "1h", [2] * 48), "v=energy:kWh", "v=outdoor_temp")
    gateway.cli("export", "--dataset", gateway.folder / "set")
    (device,) = read_dataset(gateway.folder / "set").devices
    assert (device.id, device.place.pump_type) == ("p1", "air")
    assert (list(device.history.daily_kwh), list(device.history.temp_c)) == ([48, 48], [2, 2])
    assert "neither empty nor" in gateway.cli("export", "--dataset", gateway.folder, exit_code=1)


def test_gateways_export_into_one_dataset(new_gateway, tmp_path):
    def export(kwh, exit_code=0, day="2025-01-01", **pump):
        gateway = new_gateway(pump=pump)
        load(gateway, rows(day, "1h", [kwh] * 48), "v=energy:kWh")
        return gateway.cli("export", "--dataset", tmp_path, exit_code=exit_code)

    export(1, id="a")
    listed = (tmp_path / "devices.csv").read_text().splitlines()
    (tmp_path / "devices.csv").write_text(f"{listed[0]},feeder\n{listed[1]},T1\n")
    export(2, id="b", latitude=50)
    export(3, id="a", day="2025-01-03")
    assert "at another place" in export(4, exit_code=1, id="b")
    a, b = read_dataset(tmp_path).devices
    assert (list(a.history.daily_kwh), list(b.history.daily_kwh)) == ([24, 24, 72, 72], [48, 48])
    assert (tmp_path / "devices.csv").read_text().splitlines()[1].endswith(",T1")
