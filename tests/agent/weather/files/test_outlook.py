from zoneinfo import ZoneInfo

import pytest

from heatcast.core.errors import InputFileError
from heatcast.core.timestamps import iso
from heatcast.weather.files.outlook import read_outlook
from support import T0


@pytest.fixture
def read(tmp_path):
    def outlook(text, time_name=None, temp_name=None):
        (path := tmp_path / "outlook.csv").write_text(text)
        return read_outlook(path, time_name, temp_name, ZoneInfo("Europe/Zurich"), T0)

    return outlook


def rows(hours, suffix=""):
    return "".join(f"{iso(T0 + 3600 * hour)[:16]}{suffix},{hour // 24}\n" for hour in hours)


def means(outlook):
    return {day.date.day: day.outdoor_temp_c for day in outlook.days}


def test_daily_means_have_no_hours_and_no_past(read):
    outlook = read("date,outdoor_temp_c\n2026-01-01,5\n2026-01-12,1\n2026-01-13,\n2026-01-14,3\n")
    assert (means(outlook), outlook.hours) == ({12: 1, 14: 3}, None)


@pytest.mark.parametrize(
    ("suffix", "start"), [("", "2026-01-11T23:00:00Z"), ("Z", "2026-01-12T00:00:00Z")]
)
def test_hours_are_local_unless_they_have_a_zone(read, suffix, start):
    outlook = read(
        f"latitude,longitude\n47,8\n\ntime,temperature_2m (°C)\n{rows(range(60), suffix)}"
    )
    assert iso(outlook.hours.start.timestamp()) == start
    assert len(outlook.hours.outdoor_temp_c) == 60
    assert means(outlook) == {12: 0, 13: 1}  # half a day has no mean


def test_steps_of_six_hours_are_bridged_and_a_longer_gap_is_not(read):
    outlook = read(f"when,T\n{rows([*range(0, 30, 6), *range(48, 72, 6)])}", "when", "T")
    assert outlook.hours.outdoor_temp_c[21:27] == [0.5, 0.7, 0.8, 1, None, None]
    assert means(outlook) == {12: 0.1, 14: 2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,high\n2026-01-12,1\n", "--temp-column"),
        ("when,temp\n2026-01-12,1\n", "--time-column"),
        (f"time,temp\n{rows(range(48))}2026-01-12T05:00,9\n", "two temperatures"),
        (f"time,temp\n{rows(range(48))}2026-01-15T05:00,271\n", "271 on 2026-01-15"),
        (f"time,temp\n{rows(range(-480, -400))}", "only past dates"),
        (f"time,temp\n{rows(range(5))}", "no whole day"),
        ("time,temp\n", "no row"),
    ],
)
def test_what_is_no_outlook_is_refused(read, text, message):
    with pytest.raises(InputFileError, match=message):
        read(text)
