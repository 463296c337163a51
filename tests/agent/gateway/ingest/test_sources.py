"""A pump's sources check each other, and what they find reaches the installer and the forecast."""

import json
from itertools import accumulate

import pytest
from pytest import approx  # noqa: PT013

from heatcast.config.streams import configured_streams
from heatcast.gateway.health import status
from heatcast.gateway.ingest.pipeline import Pipeline
from support import T0, at
from support.gateway import COUNTER, NO_DELAY, POWER, STAMPED, column

STEP_S = 300
KW = [2.4] * 12 + [0.012] * 3 + [3] * 9 + [1.2] * 12  # three hours
HOURS_KWH = [2.4, 2.253, 1.2]
TASMOTA = {"preset": "tasmota", "topic": "hp"}
SHELLY = {"preset": "shelly-em", "topic": "em", "channels": [0, 1, 2]}
HEISHAMON = {"preset": "heishamon", "topic": "hp"}


def samples(kw=KW):
    """Return (seconds, watts, kWh since the start) for each step, and for the end."""
    counted = accumulate((each * STEP_S / 3600 for each in kw), initial=0)
    return [
        (STEP_S * number, round(1000 * each), round(kwh, 4))
        for number, (each, kwh) in enumerate(zip([*kw, kw[-1]], counted, strict=True))
    ]


def plain(counter_factor=1, power_factor=1, kw=KW):
    for after_s, watts, kwh in samples(kw):
        yield after_s, "w", power_factor * watts
        yield after_s, "kwh", 500 + counter_factor * kwh


def tasmota(total):
    for after_s, watts, kwh in samples():
        yield after_s, "hp/SENSOR", {"ENERGY": {"Total": total(kwh), "Power": watts}}


def statuses(gateway, now_s=T0 + 4 * 3600):
    """Return the problems about use, as the installer and as the operator see them."""
    config = gateway.config
    with gateway.database() as database:
        own = status.gateway_status(config, configured_streams(config), database, [], now_s)
        both = own, status.for_operator(own, config, database, now_s)
    return [{p.code: p.text for p in each.problems if p.code in status.SYMPTOMS} for each in both]


def findings(gateway, when="2026-01-16"):
    """Return the findings about sources. A steady load may also be found to look estimated."""
    found = gateway.forecast(when)["basis"].get("findings", [])
    return [each for each in found if each["cause"] in (*status.SYMPTOMS, "second_source")]


def causes(gateway, when="2026-01-16"):
    return [each["cause"] for each in findings(gateway, when)]


@pytest.mark.parametrize("channels", [{}, {"channels": [0]}])
def test_tasmotas_tariffs_are_parts_of_its_total(new_gateway, channels):
    gateway = new_gateway(TASMOTA | channels)
    hours = gateway.replay(*tasmota(lambda kwh: [700 + kwh, 200, 30 + kwh]))
    assert column(hours, "energy_kwh") == approx(HOURS_KWH)
    assert set(column(hours, "flags")) == {""}


@pytest.mark.parametrize(
    ("factor", "cause"), [(2, "sources_disagree"), (10, "sources_disagree"), (0.1, "second_source")]
)
def test_a_devices_counter_gives_way_to_its_own_power(new_gateway, factor, cause):
    gateway = new_gateway(TASMOTA)
    hours = gateway.replay(*tasmota(lambda kwh: 700 + factor * kwh))
    assert column(hours, "energy_kwh") == approx(HOURS_KWH)
    assert set(column(hours, "flags")) == {"disputed"}
    assert "the right unit and scale" in statuses(gateway)[0]["sources_disagree"]
    assert causes(gateway) == [cause]


@pytest.mark.parametrize("factors", [(1 / 3, 1), (1, 1 / 3)], ids=["counter", "power"])
def test_of_two_devices_the_one_that_misses_phases_gives_way(new_gateway, factors):
    gateway = new_gateway(COUNTER, POWER)
    assert column(gateway.replay(*plain(*factors)), "energy_kwh") == approx(HOURS_KWH)
    assert list(statuses(gateway)[0]) == ["sources_disagree"]


@pytest.mark.parametrize(("factor", "counts"), [(0.3, False), (1.8, False), (3, True)])
def test_only_a_far_higher_estimate_outweighs_a_meter(new_gateway, factor, counts):
    topics = {"w": "hp/main/Heat_Power_Consumption", "kwh": "kwh"}
    messages = [(after_s, topics[topic], value) for after_s, topic, value in plain(1, factor)]
    hours = new_gateway(COUNTER, HEISHAMON).replay(*messages)
    assert column(hours, "energy_kwh") == approx(
        [kwh * (factor if counts else 1) for kwh in HOURS_KWH]
    )
    assert set(column(hours, "flags")) == {"disputed" * counts}


def test_standby_in_the_wrong_unit_does_not_outweigh_a_counter(new_gateway):
    gateway = new_gateway(COUNTER, POWER | {"unit": "kW"})
    assert column(gateway.replay(*plain(kw=[0.012] * 36)), "energy_kwh") == approx([0.012] * 3)
    assert list(statuses(gateway)[0]) == ["sources_disagree"]


def test_a_corrected_scale_is_not_outweighed_by_the_old_one(new_gateway):
    gateway = new_gateway(POWER | {"scale": 3})
    gateway.replay(*plain())
    gateway.configure(POWER)
    assert column(gateway.replay(*plain()), "energy_kwh") == approx(HOURS_KWH)


def test_a_device_that_updates_its_counter_hourly_is_read_by_its_power(new_gateway):
    steps = samples([0.06] * 5 + [3] * 7 + [0.06] * 24)
    gateway = new_gateway(TASMOTA)
    for_steps = [
        {"Total": 9 + steps[max(number - (number - 4) % 12, 0)][2], "Power": watts}
        for number, (_, watts, _) in enumerate(steps)
    ]
    hours = gateway.replay(
        *((STEP_S * n, "hp/SENSOR", {"ENERGY": e}) for n, e in enumerate(for_steps))
    )
    assert column(hours, "energy_kwh") == approx([1.775, 0.06, 0.06])


def test_an_odd_hour_or_two_raise_no_alarm(new_gateway):
    gateway = new_gateway(COUNTER, POWER)
    hours = gateway.replay(*plain(power_factor=0.5, kw=[3] * 24))
    assert column(hours, "flags") == ["disputed"] * 2
    assert (statuses(gateway)[0], causes(gateway)) == ({}, [])


def test_a_counter_that_lags_is_not_counted_twice(new_gateway):
    steps = samples([0.06] * 5 + [3] * 7 + [0.06] * 24)
    updated = [steps[max(n - (n - 4) % 12, 0)][2] for n in range(len(steps))]  # at 20 past
    gateway = new_gateway(COUNTER, POWER)
    gateway.replay(
        *(
            m
            for (s, w, _), kwh in zip(steps, updated, strict=True)
            for m in ((s, "w", w), (s, "kwh", 9 + kwh))
        )
    )
    assert gateway.total_kwh() == approx(updated[-1])
    assert statuses(gateway)[0] == {}


@pytest.mark.parametrize("sources", [[COUNTER, POWER], [COUNTER]], ids=["with power", "alone"])
def test_a_total_that_keeps_restarting(new_gateway, sources):
    steps, messages = samples([2.4] * 36), []
    for number, (after_s, watts, kwh) in enumerate(steps):
        since_kwh = kwh - steps[(number - 1) // 4 * 4][2] if number > 4 else 300 + kwh
        messages += [(after_s, "w", watts), (after_s, "kwh", round(since_kwh, 3))]
    gateway = new_gateway(*sources)
    assert column(gateway.replay(*messages), "energy_kwh") == approx([2.4] * 3)
    assert "power supply" in statuses(gateway)[0]["counter_restarts"]
    assert causes(gateway) == ["second_source" if POWER in sources else "counter_restarts"]


def three_clamps(signs, kw=KW):
    for after_s, watts, kwh in samples(kw):
        for channel, sign in enumerate(signs):
            yield after_s, f"em/emeter/{channel}/power", sign * watts
            yield after_s, f"em/emeter/{channel}/total", 900 + 1000 * kwh * (sign > 0)


@pytest.mark.parametrize("signs", [(-1, -1, -1), (1, -1, 1)])
def test_a_reversed_clamp_makes_a_gap_though_the_pump_idles(new_gateway, signs):
    gateway = new_gateway(SHELLY)
    hours = gateway.replay(*three_clamps(signs, [2] * 12 + [0.012] * 24))
    assert column(hours, "flags")[:3] == ["suspect"] * 3
    assert list(statuses(gateway)[0]) == ["clamp_reversed"]
    forecast = gateway.forecast("2026-01-16")
    assert forecast["months"][0]["measured_kwh"] == 0
    assert causes(gateway) == ["clamp_reversed"]


def test_a_controller_stands_in_for_a_reversed_clamp(new_gateway):
    gateway = new_gateway(SHELLY, HEISHAMON)
    estimates = [(s, "hp/main/Heat_Power_Consumption", watts) for s, watts, _ in samples()]
    hours = gateway.replay(*sorted([*three_clamps([-1] * 3), *estimates], key=lambda m: m[0]))
    assert column(hours, "energy_kwh")[:3] == approx(HOURS_KWH)
    assert "turn it round" in statuses(gateway)[0]["clamp_reversed"]


def test_a_clamp_on_the_solar_panels_is_not_the_pumps(new_gateway):
    gateway = new_gateway({"preset": "shelly-em", "topic": "em"})
    hours = gateway.replay(*three_clamps([1, -1], [2] * 12 + [0] * 12))
    assert (column(hours, "energy_kwh")[:2], statuses(gateway)[0]) == (approx([2, 0]), {})


@pytest.mark.parametrize(
    ("kw", "flags"),
    [
        ([2, -2, 2, -2, -2, 2] * 2 + [0] * 12, ["", ""]),
        ([-2] * 12 + [2] * 12 + [-2] * 24, ["suspect", "", "", ""]),
    ],
    ids=["glitches", "a net meter, once it has drawn again"],
)
def test_negative_power_that_is_no_reversed_clamp(new_gateway, kw, flags):
    drawn = samples([max(each, 0) for each in kw])
    messages = [
        message
        for (after_s, watts, _), (_, _, kwh) in zip(samples(kw), drawn, strict=True)
        for message in ((after_s, "w", watts), (after_s, "kwh", 9 + kwh))
    ]
    assert column(new_gateway(COUNTER, POWER).replay(*messages), "flags") == flags


def test_the_operator_hears_of_a_fault_only_once_its_block_is_finished(new_gateway):
    gateway = new_gateway(COUNTER, POWER)
    gateway.replay(*plain(1 / 3))
    assert [list(each) for each in statuses(gateway)] == [["sources_disagree"], []]
    assert [list(each) for each in statuses(gateway, at("2026-01-15"))] == [
        [],
        ["sources_disagree"],
    ]
    assert (causes(gateway, "2026-01-14"), causes(gateway, "2026-01-15")) == ([], ["second_source"])


@pytest.mark.parametrize(("sound_h", "ongoing"), [(11, True), (12, False)])
def test_a_finding_ends_once_the_pump_has_run_soundly(new_gateway, sound_h, ongoing):
    gateway = new_gateway(COUNTER, POWER, forecast=NO_DELAY)
    steps = samples([3] * 12 * (3 + sound_h))
    gateway.replay(
        *(
            m
            for s, w, kwh in steps
            for m in ((s, "w", w // (3 if s < 10_800 else 1)), (s, "kwh", 9 + kwh))
        )
    )
    (finding,) = findings(gateway)
    assert (finding["hours"], finding.get("ongoing", False)) == (3, ongoing)


def test_check_gives_the_cure_for_a_fault_of_the_last_day(new_gateway, monkeypatch):
    gateway = new_gateway(SHELLY)
    gateway.replay(*three_clamps([-1] * 3))
    monkeypatch.setattr("heatcast.cli.gateway.inspecting.time.time", lambda: T0 + 4 * 3600)
    text = gateway.cli("check", "--seconds", 1, exit_code=1)
    assert "FAIL  p1, in the last day: A source read negative power. A clamp" in text


RUN_W = [2001, 1999] * 6


def run_at(hour):
    return [(3600 * hour + STEP_S * n, watts) for n, watts in enumerate([*RUN_W, 0])]


@pytest.mark.parametrize("times", [{}, STAMPED], ids=["untimed", "timed"])
def test_power_on_change_may_idle_for_days(new_gateway, times):
    gateway = new_gateway(POWER | times)
    changes = [*run_at(0), *run_at(30), *run_at(200)]
    hours = gateway.replay(*((s, "w", {"ts": T0 + s, "v": w} if times else w) for s, w in changes))
    assert column(hours, "coverage")[:201] == [1] * 201
    assert gateway.total_kwh() == approx(6)


@pytest.mark.parametrize("source", [POWER, POWER | STAMPED], ids=["untimed", "timed"])
@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    ("run_h", "gap_h"), [(40, range(10, 12)), (12, range(10, 12)), (70, range(10, 60))]
)
def test_only_our_own_outage_is_a_gap_in_an_idle_time(new_gateway, source, restarts, run_h, gap_h):
    gateway = new_gateway(source)

    def send(changes):
        for after_s, watts in changes:
            value = {"ts": T0 + after_s, "v": watts} if "field" in source else watts
            pipeline.handle("w", json.dumps(value).encode(), T0 + after_s)

    with gateway.database() as database:
        pipeline = Pipeline(gateway.config, database)
        send(run_at(0))
        pipeline.lost_broker(T0 + 3600 * gap_h.start)
        pipeline.save(T0 + 3600 * gap_h.start)
        pipeline = Pipeline(gateway.config, database) if restarts else pipeline
        pipeline.regained_broker(T0 + 3600 * gap_h.stop)
        send(run_at(run_h))
        pipeline.save(T0 + 3600 * (run_h + 1))
    covered = [(at(h["time"]) - T0) // 3600 for h in gateway.hours() if h["coverage"] == 1]
    # The broker keeps timed readings for us, so a short outage loses none.
    missed = () if "field" in source and run_h < 26 else gap_h
    assert covered == [hour for hour in range(run_h + 1) if hour not in missed]


def test_an_idle_value_does_not_hold_over_readings_that_are_too_high(new_gateway):
    changes = [*run_at(0), (7200, 90_000), (7500, 91_000), (14_400, 0)]
    hours = new_gateway(POWER).replay(*((s, "w", watts) for s, watts in changes))
    assert len(hours) == 2
