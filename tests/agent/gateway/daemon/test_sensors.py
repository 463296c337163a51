"""The local view, as Home Assistant shows it."""

import json
import math
import re
from sqlite3 import SQLITE_DELETE, SQLITE_INSERT, SQLITE_OK, SQLITE_UPDATE

import pytest
import yaml
from pytest import approx  # noqa: PT013

from heatcast.config.schema import HomeAssistant
from heatcast.core.aggregates import Mark
from heatcast.core.weather_message import OutlookMessage, decoded
from heatcast.gateway.daemon import home_assistant
from heatcast.gateway.daemon.schedule import Schedule
from heatcast.gateway.daemon.sensor_states import states
from heatcast.gateway.issuing import issuer
from heatcast.gateway.issuing.issuer import Issuer
from heatcast.gateway.store import forecasts, hours, local_view, outlooks
from support import ROOT, at
from support.gateway import ENERGY, FORECAST_TOPIC, POWER

PRICED = {"discovery": True, "price_per_kwh": 0.25, "currency": "CHF"}


class Home:
    """Times are UTC, which in winter is an hour behind the pump's."""

    def __init__(self, gateway):
        self.gateway, self.config = gateway, gateway.config
        self.pump = self.config.pump[0]

    def store(self, start, end, kw=2.0, extra_kw=0.0, marks=0):
        """With `kw=None`, it follows the seasons."""
        with self.gateway.database() as database, database.transaction():
            for start_s in range(int(at(start)), int(at(end)), 3600):
                day = (start_s - at("2025-01-15 00:00")) // 86400
                temp_c = 9 - 9 * math.cos(day / 58.1) + 3 * math.sin(day)
                kwh = extra_kw + (0.2 + 0.08 * max(15 - temp_c, 0) if kw is None else kw)
                kwh += 0.02 * math.sin(start_s) * (kw is None)  # Flat hours are estimates.
                row = ("p1", start_s, kwh, 3600, marks, temp_c, start_s + 3599)
                hours.write_summaries(database, "VALUES (?, ?, ?, ?, ?, ?, ?)", *row)

    def forecast(self, now):
        with self.gateway.database() as database:
            Issuer(self.config, database).update_local_view(self.pump, at(now))

    def seen(self, now):
        with self.gateway.database() as database:
            messages = states(database, self.pump, 0.25, "ok", at(now))
            return {topic.rpartition("/")[2]: json.loads(payload) for topic, payload in messages}


@pytest.fixture
def new_home(new_gateway):
    def new(**pump):
        gateway = new_gateway(ENERGY, pump=pump, home_assistant=PRICED)
        gateway.replay((-86400 * 900, "e", {"ts": at("2023-07-01 00:00"), "v": 1}))
        return Home(gateway)

    return new


def used(seen):
    return seen["state"]["used_yesterday"], seen["state"]["used_this_month"]


def test_the_forecasts_credit_the_weathers_provider(new_home, monkeypatch):
    home, now = new_home(), "2026-01-12 00:00"
    home.forecast(now)
    assert "attribution" not in home.seen(now)["next_24_hours"]
    days = [{"date": "2026-01-13", "outdoor_temp_c": -5}]
    sent = {
        "schema": 1,
        "issued_at": "2026-01-11T23:00:00Z",
        "days": days,
        "provider": "open-meteo",
    }
    outlook = decoded(json.dumps(sent).encode(), OutlookMessage)
    monkeypatch.setattr(outlooks, "for_pump", lambda *_: outlook)
    home.forecast(now)
    for key in ("next_24_hours", "next_12_months"):
        assert "Open-Meteo.com, CC BY 4.0" in home.seen(now)[key]["attribution"]


def test_use_follows_the_hours_and_rolls_over_at_local_midnight(new_home):
    home = new_home()
    home.store("2026-01-29 23:00", "2026-01-30 23:00", kw=1)
    home.store("2026-01-30 23:00", "2026-01-31 22:00")
    assert used(home.seen("2026-01-31 22:00")) == (24, 70)
    home.store("2026-01-31 22:00", "2026-01-31 23:00")
    last = home.seen("2026-01-31 22:59")
    assert (*used(last), last["state"]["cost_so_far"]) == (24, 72, 18)
    assert last["used_this_month"] == {"month": "2026-01", "coverage": 0.06, "estimated_kwh": 0}
    assert used(home.seen("2026-01-31 23:00")) == (48, None)
    home.store("2026-01-31 23:00", "2026-02-01 00:00", kw=3)
    first = home.seen("2026-02-01 00:00")
    assert (*used(first), first["state"]["month_start"]) == (48, 3, "2026-01-31T23:00:00Z")


@pytest.mark.parametrize(
    ("zone", "now", "kwh"),
    [
        ("Europe/Zurich", "2026-03-30 06:00", 46),
        ("Asia/Kolkata", "2026-03-30 06:00", 48),
        ("Asia/Kolkata", "2026-03-31 18:45", 48),
    ],
)
def test_yesterday_is_a_local_day(new_home, zone, now, kwh):
    home = new_home(timezone=zone)
    home.store("2026-03-27 00:00", "2026-03-31 19:00")
    assert used(home.seen(now))[0] == kwh


def test_a_gap_is_unknown_and_an_idle_day_is_zero(new_home):
    home = new_home()
    now = "2026-01-12 06:00"
    assert used(home.seen(now)) == (None, None)
    home.store("2026-01-10 23:00", "2026-01-11 11:00", kw=0)
    home.store("2026-01-11 11:00", "2026-01-11 23:00", kw=0, marks=int(Mark.SUSPECT))
    assert (used(home.seen(now))[0], home.seen(now)["used_yesterday"]["coverage"]) == (None, 0.5)
    home.store("2026-01-11 11:00", "2026-01-11 23:00", kw=0)
    assert used(home.seen(now)) == (0, 0)


def test_one_forecast_moves_on_with_the_clock(new_home):
    home = new_home()
    home.store("2026-01-01 00:00", "2026-01-30 12:00", kw=None)
    home.forecast("2026-01-30 12:00")
    seen = home.seen("2026-01-30 12:01")
    state, week, months = seen["state"], seen["next_24_hours"], seen["next_12_months"]["months"]
    assert state["used_this_month"] < state["this_month_low"] < state["this_month"]
    assert state["this_month"] < state["this_month_high"] == months[0]["p90_kwh"]
    assert state["cost_next_12_months"] == approx(sum(m["mean_kwh"] for m in months) / 4, abs=0.01)
    assert (week["time"][0], len(week["mean_kw"])) == ("2026-01-30T13:00:00Z", 168)
    assert max(len(json.dumps(each)) for each in seen.values()) < 12_000  # of the recorder's 16 KiB
    assert home.seen("2026-01-30 12:59") == seen

    later = home.seen("2026-01-31 23:10")
    assert later["state"]["next_24_hours"] == approx(sum(week["mean_kw"][35:59]), abs=0.01)
    assert later["next_24_hours"] == week
    assert later["state"]["this_month"] == state["next_month"]
    assert later["state"]["next_12_months"] is None
    assert home.seen("2026-02-06 00:00")["state"]["next_24_hours"] is None

    home.store("2026-01-30 12:00", "2026-01-31 12:00", kw=9)
    overtaken = home.seen("2026-01-31 12:00")["state"]
    assert overtaken["this_month"] == overtaken["this_month_low"] == overtaken["used_this_month"]


def test_a_lasting_fault_stands_until_it_is_repaired(new_home):
    home = new_home()

    def excess(now):
        home.forecast(now)
        seen = home.seen(now)
        return seen["state"]["excess_use"], seen["excess_use"]["since"]

    assert excess("2024-01-02 00:00") == (None, None)
    home.store("2024-01-01 00:00", "2025-02-01 00:00", kw=None)
    assert excess("2025-02-01 00:00") == ("OFF", None)
    assert home.seen("2025-04-01 00:00")["state"]["excess_use"] is None
    home.store("2025-02-01 00:00", "2026-04-01 00:00", kw=None, extra_kw=1)
    assert excess("2025-08-01 00:00") == ("ON", "2025-02")
    with home.gateway.database() as database:
        assert not local_view.read(database, "p1").audits[-1].account.audit.flagged
        local_view.drop(database, "p1")  # as `rename` does
    assert excess("2025-09-01 00:00") == ("ON", "2025-02")
    assert excess("2026-04-01 00:00") == ("ON", "2025-02")
    home.store("2026-04-01 00:00", "2026-05-01 00:00", kw=None)
    assert excess("2026-05-01 00:00") == ("OFF", None)


def test_nothing_is_written_until_all_is_read_and_composed(new_home, monkeypatch):
    home, actions = new_home(), []
    home.store("2024-09-01 00:00", "2025-03-01 00:00", kw=None)
    compose_view = issuer.compose_view

    def noting_the_last_step(*arguments):
        view = compose_view(*arguments)
        actions.append("composed")
        return view

    monkeypatch.setattr(issuer, "compose_view", noting_the_last_step)
    with home.gateway.database() as database:
        issuing = Issuer(home.config, database)
        database._connection.set_authorizer(lambda action, *_: actions.append(action) or SQLITE_OK)
        forecast = issuing.issue_with_local_view(home.pump, at("2025-03-02 00:00"))
        first_write = min(
            map(actions.index, {SQLITE_INSERT, SQLITE_UPDATE, SQLITE_DELETE} & {*actions})
        )
        assert actions.index("composed") < first_write
        assert forecasts.AUDIT.of("p1").read(database).audit == forecast.last_month.audit
        months = [each.account.month for each in local_view.read(database, "p1").audits]
    assert months[-3:] == ["2024-12", "2025-01", "2025-02"]


def announced(**settings):
    messages = home_assistant.discovery(HomeAssistant(**settings), "g", "p1")
    return {topic: json.loads(payload) for topic, payload in messages if payload}


def test_the_released_sensors_stay_and_no_forecast_is_booked():
    found = announced(**PRICED)
    for key in ("this_month", "next_month", "next_12_months", "health"):
        entity = found[f"homeassistant/sensor/heatcast_p1/{key}/config"]
        assert entity["unique_id"] == f"heatcast_p1_{key}"
        assert entity["state_topic"] == "heatcast/local/p1/state"
    booked = {e["name"]: e["unit_of_measurement"] for e in found.values() if "state_class" in e}
    assert booked == {"Used this month": "kWh", "Cost so far this month": "CHF"}
    assert len(found) - len(announced()) == 3  # the costs


def test_sensors_stay_local_and_return_after_the_broker_restarts(new_broker, new_gateway):
    local, uplink = new_broker(), new_broker()
    urls = {"broker": {"url": local.url}, "uplink": {"url": uplink.url}}
    new_gateway(POWER, home_assistant=PRICED, **urls).start()
    uplink.wait_for(FORECAST_TOPIC)
    local.wait_for("heatcast/local/p1/state", lambda state: state["cost_this_month"])
    local.stop()
    (local.folder / "mosquitto.db").unlink()  # it forgets what was retained
    local.start()
    state = local.wait_for("heatcast/local/p1/state")
    for topic in home_assistant.topics("homeassistant", "p1"):
        if template := local.wait_for(topic).get("value_template"):
            assert re.search(r"value_json\.(\w+)", template)[1] in state
    assert uplink.retained("homeassistant/#") is uplink.retained("heatcast/local/#") is None


def test_a_gateway_without_discovery_stores_nothing_for_it(new_gateway):
    home = Home(new_gateway(ENERGY))
    home.forecast("2026-01-12 00:00")
    with home.gateway.database() as database:
        assert database.query("SELECT * FROM setting WHERE key = 'own view p1'") == []


def test_turning_discovery_on_brings_one_forecast_at_once(new_gateway):
    gateway = new_gateway(ENERGY)

    def sequence_after(*times):
        with gateway.database() as database:
            schedule = Schedule(gateway.config, database, lambda: at(times[0]), lambda: None)
            for now in times:
                schedule.clock = lambda now=now: at(now)
                schedule.issue_due()
            return forecasts.last_issues(database)["p1"].sequence

    assert sequence_after("2026-01-12 00:00", "2026-01-12 00:01") == 1
    gateway.configure(ENERGY, home_assistant=PRICED)
    assert sequence_after("2026-01-12 00:02", "2026-01-12 00:03") == 2
    assert Home(gateway).seen("2026-01-12 00:03")["state"]["next_24_hours"] > 0
    assert sequence_after("2026-01-12 00:04") == 2


def test_the_manual_names_the_entities_and_attributes_that_exist(new_home):
    manual = (ROOT / "docs/gateway/home-assistant.md").read_text()
    key_by_id = {}
    for topic, entity in announced(**PRICED).items():
        _, platform, _, key, _ = topic.split("/")
        # Home Assistant joins the device's name and the entity's, and makes a slug of that.
        name = f"{entity['device']['name']} {entity['name']}".replace("p1", "home")
        key_by_id[f"{platform}.{name.lower().replace(' ', '_')}"] = key
    assert set(re.findall(r"^\| `(\w*sensor\.\w+)`", manual, re.M)) == set(key_by_id)

    seen = new_home().seen("2026-01-12 00:00")
    assert all(f"`{name}`" in manual for key in seen.keys() - {"state"} for name in seen[key])
    (view,) = yaml.safe_load(re.search(r"```yaml\n(.*?)```", manual, re.S)[1])["views"]
    for card in view["cards"]:
        assert set(card.get("entities", [])) <= set(key_by_id)
        for series in card.get("series", []):
            plotted = set(re.findall(r"attributes\.(\w+)", series["data_generator"]))
            assert plotted
            assert "?? []).map(" in series["data_generator"]
            assert plotted <= set(seen[key_by_id[series["entity"]]])
