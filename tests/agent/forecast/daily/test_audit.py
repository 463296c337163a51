from dataclasses import replace

import numpy as np
import pytest

from heatcast.bundles.bundle import default_bundle_dir
from heatcast.bundles.runtime import BundledModel
from heatcast.compose import last_month
from heatcast.config.schema import Place
from heatcast.demo.simulator import House, simulate
from heatcast.forecast.daily.audit import audited_month, compared
from heatcast.forecast.daily.prior import Site
from heatcast.gateway.issuing.issuer import Issuer
from support import T0, at
from support.gateway import ENERGY, OUTDOOR
from support.pumps import CLIMATE, day, history, true_kwh

MODEL = BundledModel(default_bundle_dir())
SITE = Site.of(Place(latitude=47.4, longitude=8.6, timezone="Europe/Zurich"))
PAST = history("2023-01-01", "2024-03-10")
JANUARY = (PAST.days >= day("2024-01-01")) & (PAST.days < day("2024-02-01"))


def audit(past):
    return compared(
        [audited_month(MODEL, SITE, past, CLIMATE, day("2024-01-01"), day("2024-02-01"))]
    )[0]


def test_too_much_for_the_weather_is_flagged_but_a_cold_month_is_not():
    assert not audit(PAST).flagged
    raised = audit(replace(PAST, daily_kwh=PAST.daily_kwh * (1 + 0.4 * JANUARY)))
    assert (raised.flagged, raised.expected_kwh) == (True, audit(PAST).expected_kwh)
    colder_c = PAST.temp_c - 6 * JANUARY
    cold = audit(
        replace(
            PAST,
            temp_c=colder_c,
            daily_kwh=PAST.daily_kwh * true_kwh(colder_c) / true_kwh(PAST.temp_c),
        )
    )
    assert (cold.flagged, cold.used_kwh > 1.3 * audit(PAST).used_kwh) == (False, True)


def test_gaps_are_left_out_on_both_sides():
    gaps = JANUARY & (PAST.days % 4 == 0)
    found = audit(replace(PAST, daily_kwh=np.where(gaps, np.nan, PAST.daily_kwh)))
    assert found.days == 31 - gaps.sum()
    assert found.used_kwh == pytest.approx(found.expected_kwh, rel=0.1)


def test_there_is_no_audit_without_the_real_weather_or_a_past():
    assert audit(replace(PAST, temp_c=np.where(JANUARY, np.nan, PAST.temp_c))) is None
    assert audit(PAST.between(day("2023-12-25"), day("2024-03-01"))) is None


def test_the_message_carries_the_flag_and_it_is_worked_out_once(new_gateway, monkeypatch):
    gateway = new_gateway(ENERGY, OUTDOOR | {"topic": "e", "field": "c", "time_field": "ts"})
    run = simulate(House(latitude=47.4, longitude=8.6), int(at("2025-11-01")), 24 * 95, seed=0)
    kwh = run.energy_kwh + 1.0 * (run.start_s >= at("2026-01-01"))
    rows = zip(run.start_s.tolist(), kwh, run.outdoor_c, strict=True)
    gateway.replay(*((ts - T0 + 3600, "e", {"ts": ts, "v": v, "c": c}) for ts, v, c in rows))
    assert not gateway.forecast("2026-01-15")["last_month"]["audit"]["flagged"]
    assert "FLAGGED" in gateway.cli("forecast", "--at", "2026-02-02")
    with gateway.database() as database:
        issuer, (pump,) = Issuer(gateway.config, database), gateway.config.pump
        first = issuer.issue(pump, at("2026-02-02"))
        with monkeypatch.context() as idle:
            idle.setattr(last_month, "audited_month", lambda *_: None)
            again = issuer.issue(pump, at("2026-02-03"))
            assert again.last_month == first.last_month
            assert again.earlier_months == first.earlier_months
        database.query("UPDATE hour SET temp_c = NULL WHERE start_s >= ?", at("2026-01-25"))
        assert issuer.issue(pump, at("2026-02-03")).last_month.audit.days == 24
    assert first.last_month.audit.flagged
    assert first.last_month.audit.excess_kwh == pytest.approx(744, rel=0.2)
