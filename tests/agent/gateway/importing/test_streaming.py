"""Booking arrays gives the hours that a recorder gives row by row."""

import contextlib
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from msgspec.structs import asdict
from pytest import approx  # noqa: PT013

from heatcast.core.aggregates import Mark
from heatcast.core.errors import InputFileError
from heatcast.gateway.importing.merge.precedence import import_streams
from heatcast.gateway.ingest.progress import Progress
from heatcast.gateway.ingest.recorder import Recorder
from heatcast.gateway.store import hours, streams
from heatcast.gateway.store.database import Database
from heatcast.readings import series as windows
from heatcast.readings.hours.build import HourBuilder
from heatcast.readings.hours.intervals import timed_rows
from heatcast.readings.hours.screen import Meter
from heatcast.readings.limits import Rejected
from support import T0
from support.imports import NOW_S, Store, pump_at, series


def faulty_rows(signal, seed, count=1500):
    rng = np.random.default_rng(seed)
    step_s = rng.choice([0.7, 7, 60, 60, 300, 900, 3600])
    gap_s = step_s * rng.choice([1, 2, 200], count, p=[0.99, 0.008, 0.002])
    time_s = np.cumsum(gap_s + rng.uniform(0, 0.1 * step_s, count) * (seed % 2))
    kw = np.repeat(rng.choice([0, 0.02, 2, 9], count // 10), 10) * rng.uniform(0.9, 1.1, count)
    values = {"power": kw, "energy": kw * step_s / 3600, "outdoor_temp": kw}.get(signal)
    if signal == "counter":
        values = rng.choice([0, 5000]) + np.cumsum(kw * np.diff(time_s, prepend=0) / 3600)
        step_kwh = rng.choice([0.001, 0.01, 0.1, 1])
        values = np.floor(values / step_kwh) * step_kwh
        for row in rng.integers(count, size=rng.integers(4)):  # resets, new meters and new units
            rest = values[row:]
            values[row:] = [rest - rest[0], rest + 300, rest + 2, rest * 1000][rng.integers(4)]
    for row in rng.integers(count, size=8):
        glitch = [0, np.nan, -5, values[row] + 0.3, values[row] + 900, values[row] * 0.99]
        values[row : row + rng.integers(1, 9)] = rng.choice(glitch)
    return time_s, values


def row_by_row(whole, pump):
    signal = whole.spec.signal
    recorder = Recorder(import_streams([signal], False)[0], pump, Progress(), lambda _: None)
    for window in windows.windows(whole.chunks()):
        rows = timed_rows(whole, window, -np.inf)
        for start_s, end_s, value in zip(*(each.tolist() for each in rows[:3]), strict=True):
            length_h = (end_s - start_s) / 3600
            with contextlib.suppress(Rejected):
                if np.isnan(value):
                    continue
                if signal in ("power", "energy"):
                    recorder.add_interval(start_s, end_s, value * length_h ** (signal == "power"))
                elif rows.held:
                    recorder.add(value, start_s, start_s)
                    for hour_s in np.arange(start_s // 3600 + 1, end_s / 3600) * 3600:
                        recorder.add(value, hour_s, start_s)
                else:
                    for hour in range(max(round(length_h), 1)):
                        recorder.add(value, start_s + hour * 3600, start_s)
    recorder.finish(NOW_S)
    return {start_s: hour for start_s, hour in recorder.hours.items() if hour}


@pytest.mark.parametrize("target", ["energy:kWh", "power:kW", "counter:kWh", "outdoor_temp"])
def test_the_same_hours_as_row_by_row_whatever_the_cut(target, monkeypatch):
    monkeypatch.setattr(windows, "WINDOW_ROWS", 400)
    pump = pump_at()
    for seed in range(60 if "counter" in target else 12):
        time_s, values = faulty_rows(target.partition(":")[0], seed)
        cuts = np.unique(np.random.default_rng(seed).integers(1, len(time_s), size=seed * 9))
        fields = {"stamps_end": seed % 3 == 0}
        builder = HourBuilder(
            series(target, time_s, values, cuts, **fields), Meter("p", None, 50, True), NOW_S
        )
        found = dict(builder.hours(lambda _: None))
        expected = row_by_row(series(target, time_s, values, **fields), pump)
        if target != "outdoor_temp":
            for hour in expected.values():
                hour.marks |= Mark.IMPORTED
        assert found.keys() == expected.keys(), seed
        for start_s, hour in expected.items():
            for name, value in asdict(hour).items():
                exact = name in ("seconds", "known_s", "marks")
                wanted = value if exact else approx(value, rel=1e-6, abs=1e-7)
                assert getattr(found[start_s], name) == wanted, (seed, start_s, name)


def test_memory_does_not_grow_with_the_rows(monkeypatch):
    monkeypatch.setattr(windows, "WINDOW_ROWS", 1000)
    peaks = []
    for count in (3000, 10_000, 40_000):  # the first run loads what is cached
        cuts = range(1000, count, 1000)
        rows = series("power:kW", 10 * np.arange(count), 1 + np.arange(count) % 3, cuts)
        tracemalloc.start()
        Store().load(rows)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


def test_a_fault_in_the_last_column_stores_nothing_and_leaves_the_database_usable():
    store, time_s = Store(), 3600 * np.arange(48)
    with pytest.raises(InputFileError):
        store.load(series("energy:kWh", time_s, 2), series("outdoor_temp", time_s, 999))
    assert (store.rows(), streams.roles(store.database, "p1")) == ({}, {})
    assert store.load(series("energy:kWh", time_s, 2)).energy_kwh == approx(96)


def test_the_daemon_writes_on_while_an_import_is_prepared(tmp_path, monkeypatch):
    store = Store(tmp_path)
    live = replace(import_streams(["power"], False)[0], name="w", group="w", rank=0)
    recorder = Recorder(live, store.pump, Progress(), lambda _: None)
    recorder.add_interval(T0, T0 + 3600, 1)

    def write_live_hour(_):
        with Database(tmp_path) as other, other.transaction():
            streams.write_hours(
                other, "p1", streams.register(other, "p1", live), recorder.hours, {}
            )
            hours.update_summaries(other, "p1", recorder.hours, 50)

    monkeypatch.setattr("heatcast.gateway.importing.merge.join.Comparison.check", write_live_hour)
    outcome = store.load(series("energy:kWh", [0, 3600], 5))
    assert (store.kwh(), outcome.hours_kept) == (approx({0: 1, 1: 5}), 1)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_shown_only_on_a_terminal(terminal, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    Store().load(series("energy:kWh", 3600 * np.arange(333), 2))
    shown = capsys.readouterr()
    assert (shown.out, "0/333" in shown.err, bool(shown.err)) == ("", terminal, terminal)
