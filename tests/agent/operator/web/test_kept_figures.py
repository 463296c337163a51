"""A server that has kept its figures answers as a new one does, and reads only what has changed."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
from sqlalchemy import Engine, event

from heatcast.core.errors import HeatcastError
from heatcast.demo.cold_snap import store_cold_snap
from heatcast.demo.simulator import House
from heatcast.operator.db import forecasts
from heatcast.operator.db.accept import accept
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.planning import typical
from heatcast.operator.report import assess, asset_sums
from heatcast.operator.web.app import create_app
from heatcast.operator.web.settings import PageSettings
from support import T0, meters
from support.fleet import announcing, deliver, flagged, forecast, heatcast, real_forecast

IDS = [f"p{number}" for number in range(12)]
FEEDERS = ["A", "a", "B", "C", "D", "unlisted", None]
DAY_S = 86400


class Changing:
    """A fleet on a small grid. Each public method changes one of the figures' inputs at random."""

    def __init__(self, db, folder, seed):
        self.db, self.folder, self.random, self.now_s = db, folder, random.Random(seed), int(T0)
        self.settings = PageSettings(db, folder / "capacities.csv", folder / "feeders.csv")
        self.sent = 0
        deliver(db, *map(self._forecast, IDS))
        self.capacities()
        self.feeders()

    def _forecast(self, pump_id, **changes):
        self.sent += 1
        choice = self.random.choice
        changes = {"sequence": self.sent, "gateway_id": f"g-{pump_id}"} | changes
        given = pump_id, choice(FEEDERS), int(T0) - choice([0, 0, 0, 40 * DAY_S])
        if self.random.random() < 0.2:
            return real_forecast(*given, **changes)  # It has no readings.
        kwh = choice([500, 900, 1500, 2000, 900_000])
        message = forecast(*given, kwh=kwh, peak_hour=choice([7, 18]), **changes)
        message["response"] |= {"own_shape": choice([True, False]), "described_kw": choice([1, 2])}
        return flagged(message, 300) if self.random.random() < 0.2 else message

    def _pump(self):
        return self.random.choice(IDS)

    def new_forecast(self):
        deliver(self.db, self._forecast(self._pump()))

    def new_pump(self):
        deliver(self.db, self._forecast(f"new-{self.sent}"))

    def rival(self):
        deliver(self.db, self._forecast(self._pump(), gateway_id="rival"))

    def rename(self):
        gateway_id, new = f"g-{(old := self._pump())}", f"renamed-{self.sent}"
        renaming = announcing((old, new, self.now_s), gateway_id=gateway_id)
        deliver(self.db, renaming, self._forecast(new, gateway_id=gateway_id))

    def rejected(self):
        deliver(self.db, (f"heatcast/v1/odd-{self.sent}/forecast", b"{"))

    def retire(self):
        with FleetDatabase(self.db) as database:
            forecasts.retire(database, [self._pump()], self.random.choice([self.now_s, None]))

    def accept(self):
        with FleetDatabase(self.db) as database, database.transaction(write=True) as connection:
            accept(connection, self._pump(), undo=self.random.random() < 0.3)

    def erase(self):
        heatcast("erase", self._pump(), "--db", self.db, "--yes")

    def batch(self):
        """One meter shares a gateway's id."""
        ids, factor = ["meter", self._pump()], self.random.uniform(1, 4)
        meters.write(self.folder / "meters", [], "".join(meters.rows(id, factor) for id in ids))
        flags = ["yes,", ",yes", ","]
        lines = [f"{id},{meters.ZURICH},B,{self.random.choice(flags)}" for id in ids]
        header = "device_id,latitude,longitude,timezone,feeder,whole_house,whole_feeder"
        (self.folder / "meters/devices.csv").write_text("\n".join([header, *lines]))
        meters.batch(self.folder / "meters", self.db, "--replace")

    def weather(self):
        store_cold_snap(self.db, House(47, 8), self.now_s - self.random.randrange(DAY_S))

    def capacities(self):
        parents = {"S": "", "T": "S", "A": "T", "B": self.random.choice("ST"), "C": "S", "D": ""}
        rows = [f"{name},{up},{self.random.randint(5, 90)}" for name, up in parents.items()]
        self.settings.capacities.write_text("\n".join(["feeder,parent,capacity_kw", *rows]))

    def feeders(self):
        ids = ["absent", self._pump().upper(), *self.random.sample(IDS, 2)]
        rows = {id.lower(): f"{id},{self.random.choice('ABC')}" for id in ids}
        self.settings.feeders.write_text("\n".join(["pump_id,feeder", *rows.values()]))

    def hour(self):
        self.now_s += 3600

    def days(self):
        self.now_s += self.random.choice([4, 50]) * DAY_S

    def server(self):
        return create_app(self.settings, lambda: self.now_s).test_client()


CHANGES = [name for name in vars(Changing) if not name.startswith("_") and name != "server"]


def test_kept_figures_equal_fresh_ones_after_any_change(db, tmp_path, monkeypatch, one_process):
    # The pieces and the sample are so small that most changes leave some of them as they are.
    monkeypatch.setattr(asset_sums, "_PUMPS_AT_A_TIME", 2)
    monkeypatch.setattr(typical, "_SAMPLE_PUMPS", 3)
    fleet = Changing(db, tmp_path, seed=int("://" in db))
    running, seen = fleet.server(), {}
    for name in fleet.random.sample(
        [*CHANGES, "new_forecast", "batch", "weather"], len(CHANGES) + 3
    ):
        with suppress(HeatcastError):  # The pump may have been erased, renamed or never flagged.
            getattr(fleet, name)()
        fresh = fleet.server()
        other = fleet.random.choice(["/api/feeder?name=T", "/api/report?once_in=20&add=A=3"])
        for route in (other, "/api/report"):
            kept = running.get(route)
            assert kept.status_code == 200
            assert kept.data == fresh.get(route).data, (name, route)
        seen.setdefault(kept.data, name)
    assert {"batch", "capacities", "feeders", "new_pump", "hour", "weather"} <= {*seen.values()}


def test_a_new_measured_load_shows_though_the_gateways_forecast_stays(db, tmp_path, one_process):
    deliver(db, forecast("a", history_days=400, at_s=int(time.time())))
    server = create_app(PageSettings(db), lambda: T0).test_client()
    peaks_kw = []
    for factor in (1, 2):
        meters.write(tmp_path / "meters", ["a"], meters.rows("a", factor))
        meters.batch(tmp_path / "meters", db)
        (feeder,) = server.get("/api/report").json["feeders"]
        assert feeder["meter_data_pumps"] == 0
        peaks_kw.append(feeder["measured_peak_kw"])
    assert peaks_kw[1] == pytest.approx(2 * peaks_kw[0])


def test_a_pumps_own_page_agrees_with_the_whole_fleets(file_db, tmp_path):
    fleet = Changing(file_db, tmp_path, 0)
    deliver(file_db, forecast("q1", "North"), forecast("q2", "NORTH"), forecast("P0", "D"))
    server = fleet.server()
    for _ in range(4):
        fleet.feeders()
        fleet.rename()
        rows = [
            row
            for name in ("S", "D", "unlisted", "north", "")
            for row in server.get(f"/api/feeder?name={name}").json.get("pumps", [])
        ]
        assert len(rows) >= len(IDS)
        assert [server.get(f"/api/pumps/{row['pump_id']}").json["pump"] for row in rows] == rows


@pytest.fixture
def pumps_read():
    """Gathers the ids of the pumps whose stored forecasts are asked for."""
    ids = set()

    def note(_connection, _cursor, statement, parameters, *_):
        if statement.startswith("SELECT") and "JOIN stored_forecast" in statement:
            values = parameters.values() if isinstance(parameters, dict) else parameters
            ids.update(each for each in values if str(each).startswith("p"))

    event.listen(Engine, "before_cursor_execute", note)
    yield ids
    event.remove(Engine, "before_cursor_execute", note)


def test_work_follows_what_is_asked_and_what_has_changed(file_db, pumps_read, monkeypatch):
    def work_out(feeders, *given, real=assess.work_out):
        worked_out.extend(feeders)
        return real(feeders, *given)

    def visit(route):
        pumps_read.clear()
        worked_out.clear()
        assert server.get(route).status_code == 200
        return sorted(pumps_read), len(worked_out)

    worked_out = []
    monkeypatch.setattr(assess, "work_out", work_out)
    monkeypatch.setattr(typical, "_SAMPLE_PUMPS", 1)  # which is p0
    deliver(file_db, *(forecast(f"p{n}", f"F{n // 2}", int(T0)) for n in range(8)))
    server = create_app(PageSettings(file_db), lambda: T0).test_client()
    assert visit("/pump/p4") == (["p4"], 0)
    assert visit("/") == ([f"p{n}" for n in range(8)], 4)
    assert visit("/") == visit("/feeder?name=F1") == visit("/?temp=-10") == ([], 0)
    deliver(file_db, forecast("p5", "F2", int(T0), kwh=2000, sequence=9))
    assert visit("/") == (["p4", "p5"], 1)


def test_overlapping_requests_leave_no_connection_open_and_keep_the_pumps(db, pumps_read):
    def open_files():
        return psutil.Process().num_fds()

    deliver(db, *(forecast(f"p{n}", f"F{n}") for n in range(4)))
    app = create_app(PageSettings(db), time.time)
    first = app.test_client().get("/api/report").json["feeders"]
    before = open_files()
    pumps_read.clear()
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda _: app.test_client().get("/api/report"), range(24)))
    assert open_files() <= before
    assert not pumps_read
    assert all(len(answer.json["feeders"]) == len(first) for answer in answers)
