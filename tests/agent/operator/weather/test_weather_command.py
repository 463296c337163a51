"""`heatcast weather`, and what `report`, the page and `batch` make of it."""

import threading

import pytest

from heatcast.config.schema import Broker, WeatherService
from heatcast.core.timestamps import iso
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.grid.tables import Grid
from heatcast.operator.report.fleet import Fleet
from heatcast.operator.weather.places import PlaceOptions
from heatcast.operator.weather.service import WeatherUpdater
from heatcast.operator.web.app import create_app
from heatcast.operator.web.settings import PageSettings
from heatcast.weather.place import Point
from heatcast.weather.upkeep import service_for
from support import T0
from support.fleet import heatcast, report
from support.weather import ARCHIVE, FORECAST, MET, archived_c, refusal

HERE = ("--latitude", 47.4, "--longitude", 8.6)
DEVICES = "a,T1,47.4,8.6\nb,t2,47.41,8.62\nc,North,60,10\nd,,52,21\n"


pytestmark = pytest.mark.usefixtures("one_process")


@pytest.fixture
def dataset(tmp_path):
    """Device a has 200 days that follow the archive, and no temperatures."""
    (folder := tmp_path / "meters").mkdir()
    rows = DEVICES.replace("\n", ",UTC\n")
    (folder / "devices.csv").write_text(f"device_id,feeder,latitude,longitude,timezone\n{rows}")
    days = range(int(T0 // 86400) - 206, int(T0 // 86400) - 6)
    rows = "".join(f"a,{iso(86400 * d)},{4 + 3 * max(15 - archived_c(d), 0)}\n" for d in days)
    (folder / "readings.csv").write_text(f"device_id,time,energy_kwh\n{rows}")
    return folder


def weather(sky, db, *options, exit_code=0):
    arguments = "weather", "--db", db, "--url", sky.url, "--once", *options
    return heatcast(*arguments, exit_code=exit_code)


def feeders(db):
    return {feeder["feeder"]: feeder for feeder in report(db)["feeders"]}


def forecast_of(db, pump_id):
    with FleetDatabase(db) as database, database.transaction() as connection:
        return Fleet(connection, Grid(), T0).pump(pump_id).forecast


def test_one_place_serves_every_feeder(sky, db, dataset):
    heatcast("batch", dataset, "--db", db)
    assert feeders(db)["T1"]["weather"] is None
    sky.temp_c = lambda time_s, _: -14.0 if time_s >= T0 + 3 * 86400 else 0.0
    assert "With a climate: 1" in weather(sky, db, *HERE)
    assert len(sky.asked(FORECAST)) == 1
    for feeder in feeders(db).values():
        assert (feeder["week"][0]["temp_c"], feeder["week"][100]["temp_c"]) == (0, -14)
        assert feeder["week"][100]["mean_kw"] > feeder["week"][4]["mean_kw"]
        assert feeder["design_cold"]["source"] == "record"
        assert (feeder["weather"]["record_years"], feeder["weather"]["age_hours"]) == (20, 0)


def test_places_come_from_a_batch_and_the_capacities_and_neighbours_share(sky, db, dataset):
    sky.temp_c = lambda _, latitude: round(40 - latitude, 1)
    heatcast("batch", dataset, "--db", db)
    capacities = dataset / "capacities.csv"
    capacities.write_text("feeder;capacity_kw;latitude;longitude\nNORTH;50;59,125;10\nT1;50;;\n")
    assert "Places: 3" in weather(sky, db, "--capacities", capacities)
    temps_c = {name: feeder["week"][0]["temp_c"] for name, feeder in feeders(db).items()}
    assert temps_c == {"T1": -7.4, "t2": -7.4, "North": -19.1, None: -12}
    # A place that has moved a little keeps its record.
    weather(sky, db, "--latitude", 47.43, "--longitude", 8.6)
    assert len(sky.asked(ARCHIVE)) == 3


def test_batch_has_the_past_and_the_future_from_the_weather(sky, file_db, dataset):
    weather(sky, file_db, "--dataset", dataset)
    assert "Without outdoor temperatures" not in heatcast("batch", dataset, "--db", file_db)
    found = forecast_of(file_db, "a")
    assert (found.basis.climate, found.basis.outlook_days) == ("file", 15)
    assert found.basis.outdoor_temp_days == 206  # up to yesterday
    assert found.reasons.kwh_per_degree_day == pytest.approx(3, rel=0.2)
    assert forecast_of(file_db, "d").basis.outlook_days == 15


def test_batch_uses_no_weather_from_after_its_issue_time(sky, tmp_path, dataset):
    def forecast_with(name):
        weather(sky, db := str(tmp_path / name), *HERE)
        heatcast("batch", dataset, "--db", db, "--at", "2025-12-01T06:00Z")
        return forecast_of(db, "a")

    def colder_from_december(good):
        temps_c = good["daily"]["temperature_2m_mean"]
        temps_c[good["daily"]["time"].index("2025-12-01") :] = [-15] * 42
        return good

    first = forecast_with("first.db")
    sky.temp_c = lambda *_: -20.0
    sky.faults[ARCHIVE] = colder_from_december
    assert forecast_with("second.db") == first
    assert (first.basis.outlook_days, first.basis.climate) == (0, "file")


def test_old_weather_stays_shows_its_age_and_fades(sky, file_db, dataset):
    def page(path):
        return create_app(PageSettings(file_db), lambda: sky.now_s).test_client().get(path).text

    sky.temp_c = lambda *_: -20.0
    heatcast("batch", dataset, "--db", file_db)
    weather(sky, file_db, *HERE)
    assert "issued under an hour ago" in page("/")
    sky.now_s += 2 * 86400
    sky.faults[FORECAST] = lambda _: refusal(429, "Daily limit")
    assert "status 429" in weather(sky, file_db, *HERE, exit_code=1)
    assert feeders(file_db)["T1"]["week"][0]["temp_c"] == -20
    tables = [heatcast("report", "--db", file_db, *more) for more in ([], ["--week"], ["--csv"])]
    for text in (*tables, page("/"), page("/feeder?name=T1")):
        assert "issued 2 days ago" in text
        assert "https://open-meteo.com/" in text
    sky.now_s += 12 * 86400
    assert feeders(file_db)["T1"]["week"][0]["temp_c"] > -7


def test_caching_rules_and_pauses_hold_from_one_run_to_the_next(sky, file_db):
    for _ in range(2):
        assert "MET Norway" in weather(sky, file_db, *HERE, "--provider", "met-norway")
    assert len(sky.asked(MET)) == 1
    sky.faults[FORECAST] = lambda _: refusal(429, "Slow down", **{"Retry-After": "60"})
    for _ in range(2):
        weather(sky, file_db, *HERE, exit_code=1)
    assert len(sky.asked(FORECAST)) == 1


def test_the_key_comes_from_the_environment(sky, file_db, monkeypatch):
    monkeypatch.setenv("HEATCAST_WEATHER_KEY", "s3cret")
    weather(sky, file_db, *HERE)
    weather(sky, file_db, *HERE, "--provider", "met-norway")
    assert [request.headers["X-Api-Key"] for request in sky.requests] == [*["s3cret"] * 3, None]


def test_the_schedule_outlives_faults_and_repeats_no_record(sky, file_db, broker, caplog):
    class Stop(threading.Event):
        def wait(self, timeout):
            waits_s.append(timeout)
            sky.faults.clear()
            if len(waits_s) == 3:
                self.set()

    waits_s = []
    sky.faults[FORECAST] = lambda _: refusal(429, "Minutely")
    service = service_for(WeatherService(url=sky.url), lambda: sky.now_s, lambda _: False)
    options = PlaceOptions(point=Point(47.4, 8.6))
    with FleetDatabase(file_db, create=True) as database, caplog.at_level("INFO"):
        WeatherUpdater(database, service, options, Broker(url=broker.url)).run(Stop())
    assert [round(wait_s / 3600 * 2 / 0.95) for wait_s in waits_s] == [1, 6, 6]
    assert [text[-1] for text in caplog.messages if "published" in text] == ["0", "2", "0"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "no place is known"),
        (("--latitude", 47), "give both"),
        (("--latitude", "nan", "--longitude", 8), "from -90 to 90"),
        ((*HERE, "--url", "http://me:s3cret@127.0.0.1:1"), "--url: must look like"),
        ((*HERE, "--api-key-file", "absent"), "cannot read absent"),
        ((*HERE, "--broker", "127.0.0.1"), "--broker: must look like"),
    ],
)
def test_bad_options_are_named(sky, file_db, options, message):
    output = weather(sky, file_db, *options, exit_code=1)
    assert message in output
    assert "s3cret" not in output
    assert not sky.requests


def test_met_norway_needs_a_contact():
    with pytest.raises(ValueError, match="contact: MET Norway requires"):
        WeatherService(provider="met-norway")


@pytest.mark.parametrize(
    ("rows", "message"),
    [("T1,147,8", "line 2: latitude"), ("T1,47,", "give both"), ("T1,47,8\nt1,48,8", "two loc")],
)
def test_bad_coordinates_in_the_capacities_are_named(sky, file_db, tmp_path, rows, message):
    (path := tmp_path / "capacities.csv").write_text(f"feeder,latitude,longitude\n{rows}\n")
    assert message in weather(sky, file_db, "--capacities", path, exit_code=1)
