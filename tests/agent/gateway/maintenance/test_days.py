import pytest
from pytest import approx  # noqa: PT013

from support import T0, at
from support.gateway import ENERGY, OUTDOOR
from support.maintenance import exported


def hourly(start, count, kwh=1):
    times_s = [at(start) + 3600 * n for n in range(count)]
    return [(time_s + 3600 - T0, "e", {"ts": time_s, "v": kwh}) for time_s in times_s]


def days(gateway, *names):
    return [tuple(row[name] for name in names) for row in exported(gateway, "--daily")]


@pytest.mark.parametrize(
    ("zone", "start", "date", "length"),
    [
        ("Europe/Zurich", "2026-03-29 00:00+01:00", "2026-03-29", 23),
        ("Europe/Zurich", "2025-10-26 00:00+02:00", "2025-10-26", 25),
        ("America/Santiago", "2025-09-07 01:00-03:00", "2025-09-07", 23),  # it has no midnight
        ("Pacific/Auckland", "2026-01-12 00:00+13:00", "2026-01-12", 24),
    ],
)
def test_a_day_is_as_long_as_the_clocks_make_it(new_gateway, zone, start, date, length):
    gateway = new_gateway(ENERGY, pump={"timezone": zone})
    gateway.replay(*hourly(start, length + 24))
    first, second = days(gateway, "date", "hours", "energy_kwh", "coverage")
    assert (first, second[1:]) == ((date, str(length), str(length), "1"), ("24", "24", "1"))


def test_a_gap_is_not_a_zero(new_gateway):
    gateway = new_gateway(ENERGY, OUTDOOR)
    assert days(gateway) == []
    temps = [(86400 * 2 + 3600 * n, "out", temp_c) for n, temp_c in enumerate([-3, 0, 9])]
    gateway.replay(*hourly("2026-01-12 05:00", 6), *temps, *hourly("2026-01-15 05:00", 12, kwh=0))
    assert days(
        gateway, "date", "energy_kwh", "coverage", "outdoor_temp_c", "outdoor_temp_min_c"
    ) == [
        ("2026-01-12", "6", "0.25", "", ""),
        ("2026-01-13", "", "0", "", ""),
        ("2026-01-14", "", "0", "2", "-3"),
        ("2026-01-15", "0", "0.5", "", ""),
    ]


def test_an_hour_across_midnight_is_shared(new_gateway):
    gateway = new_gateway(ENERGY, pump={"timezone": "Asia/Kolkata"})
    gateway.replay(*hourly("2026-01-12 00:00", 48))
    assert [float(kwh) for (kwh,) in days(gateway, "energy_kwh")] == approx([18.5, 24, 5.5])
