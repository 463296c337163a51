"""A device's rows become hours, and each faulty row a finding."""

import numpy as np
import pytest

from heatcast.core.errors import InputFileError
from heatcast.datasets.devices import Description, ListedDevice
from heatcast.datasets.hours import device_hours
from heatcast.datasets.parts import FAULTS
from heatcast.datasets.readings import ROW, in_time_order
from support import T0

HOUR = np.arange(24 * 60)
HOUSE_KW = np.random.default_rng(0).uniform(1, 5, len(HOUR))
NOON = np.isin(HOUR % 24, [10, 11, 12])


def rows(kwh, temp_c=2.0, step_s=3600):
    found = np.zeros(len(kwh), ROW)
    found["time_s"], found["length_s"] = T0 + step_s * np.arange(len(kwh)), np.nan
    found["kwh"], found["temp_c"] = kwh, temp_c
    return found


def read(rows, end_s=np.inf, **described):
    place = Description(latitude=47.4, longitude=8.6, timezone="UTC", **described)
    return device_hours(in_time_order(rows), ListedDevice("a", None, place), end_s)


def causes(found):
    return {each.cause: each.hours for each in found.findings}


def planted(hours, kw):
    found = HOUSE_KW.copy()
    found[hours] = kw
    return found


@pytest.mark.parametrize("minutes", [1, 15, 45, 60, 90, 480, 1440])
def test_any_interval_gives_the_same_hours(minutes):
    hours, findings, *_ = read(rows([minutes / 30] * (3 * 1440 // minutes), step_s=60 * minutes))
    assert hours.energy_kwh == pytest.approx([2] * 72)
    assert (set(hours.coverage), set(hours.spread), findings) == ({1}, {minutes > 60}, ())


def test_a_day_that_has_not_ended_is_left_out():
    assert len(read(rows([1] * 3, step_s=86400), T0 + 71 * 3600).hours.start_s) == 48


def test_a_lone_row_is_of_unknown_length():
    assert not read(rows([40])).hours.coverage.any()


@pytest.mark.parametrize(
    ("kwh", "words"),
    [
        (HOUSE_KW.cumsum(), "as a total does"),
        (HOUSE_KW.cumsum() % 2000, "as a total does"),
        (1000 * HOUSE_KW, "is it in Wh"),
        (np.where(HOUR % 12, 20, 400 * HOUSE_KW), "is it in Wh"),
        (-HOUSE_KW, "Check their sign"),
    ],
    ids=["a total", "one that restarts", "Wh", "Wh in summer", "reversed"],
)
def test_rows_that_cannot_be_trusted_are_refused(kwh, words):
    with pytest.raises(InputFileError, match=words):
        read(rows(kwh))


@pytest.mark.parametrize(
    ("hours", "kw", "cause"),
    [
        ([100], 400, "spike"),
        ([100, 300, 700], [45, 400, 1e9], "spike"),
        (HOUR[::30], 65.535, "spike"),
        (HOUR[100:124], 99.9, "spike"),
        ([100], np.inf, "spike"),
        (HOUR[::67], -2, "negative"),
        (HOUR[100:200], -1, "negative"),
    ],
)
def test_impossible_rows_are_gaps(hours, kw, cause):
    found = read(rows(planted(hours, kw)))
    assert np.flatnonzero(found.hours.coverage == 0).tolist() == list(hours)
    assert found.hours.energy_kwh.max() < 5
    assert (causes(found), len(found.warnings), found.errors) == ({cause: len(hours)}, 1, [])


@pytest.mark.parametrize(
    ("kwh", "described"),
    [
        (planted([1400], 17), {}),
        (np.where(HOUR == 1400, 22, 0.02), {}),
        (20 * HOUSE_KW, {}),
        (planted(HOUR[-5:], [80, 75, 82, 71, 66]), {}),
        (np.where(HOUR % 24 == 5, 70 + HOUSE_KW, 1), {}),
        (planted([1400], 80), {"electric_kw": 60}),
        (planted([1400], 80), {"max_kw": 90}),
        (200 * HOUSE_KW, {"max_kw": 1200}),
    ],
    ids=["heater", "after standby", "large", "starts", "hot water", "nameplate", "given", "huge"],
)
def test_real_load_is_kept(kwh, described):
    found = read(rows(kwh), **described)
    assert (found.hours.energy_kwh.tolist(), found.findings) == (kwh.tolist(), ())


def test_load_just_over_the_default_limit_is_an_error():
    found = read(rows(101 * HOUSE_KW))
    assert set(causes(found)) == {"over_limit"}
    assert "give max_kw" in found.errors[0]


def test_a_net_meter_draws_nothing_while_it_exports():
    found = read(rows(planted(NOON, -3)))
    assert found.hours.energy_kwh.tolist() == planted(NOON, 0).tolist()
    assert (set(found.hours.coverage), causes(found)) == ({1}, {"export": NOON.sum()})


def test_temperatures_in_fahrenheit_cost_no_energy():
    found = read(rows(HOUSE_KW, temp_c=30 + 2 * HOUSE_KW))
    assert "would fit in F" in found.errors[0]
    assert np.isnan(found.hours.temp_c).all()
    assert found.hours.energy_kwh.sum() == pytest.approx(HOUSE_KW.sum())
    assert [(each.cause, each.ongoing) for each in found.findings] == [("temperature_unit", True)]


def test_a_sensors_error_code_costs_only_its_own_rows():
    found = read(rows(HOUSE_KW, temp_c=np.where(HOUR % 20, 2, -999)))
    assert (np.nanmean(found.hours.temp_c), causes(found)) == (2, {"out_of_range": 72})


def test_of_two_values_the_later_counts():
    found = read(np.append(rows(HOUSE_KW), rows([7, HOUSE_KW[1], np.nan])))
    assert found.hours.energy_kwh.tolist() == planted([0], 7).tolist()
    assert causes(found) == {"conflicting": 1}


def test_a_finding_has_its_span_and_says_whether_it_lasts():
    found = read(rows(planted([24, 50, -2, -1], -5))).findings
    assert [(each.first_day, each.last_day, each.hours, each.ongoing) for each in found] == [
        ("2026-01-13", "2026-01-14", 2, False),
        ("2026-03-12", "2026-03-12", 2, True),
    ]


def test_rows_without_a_time_are_found_and_many_are_refused():
    def undated(which):
        found = rows(HOUSE_KW)
        found[which] = (0, np.nan, np.nan, np.nan, np.nan, FAULTS.index("bad_time"))
        return found

    assert causes(read(undated(HOUR == 30))) == {"bad_time": 1}
    with pytest.raises(InputFileError, match="1,380 rows have no time"):
        read(undated(HOUR % 24 > 0))
