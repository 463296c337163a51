from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heatcast.core.errors import InputFileError
from heatcast.core.timestamps import parse_time
from heatcast.files.columns import read_numbers, read_times
from heatcast.files.table import open_table
from heatcast.files.temperatures import read_daily_temperatures
from support import at


def read(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    table = open_table(tmp_path / "t.csv", ["time", "energy_kwh"])
    return list(read_times(table, "time").strict()), list(
        read_numbers(table, "energy_kwh").strict()
    )


@pytest.mark.parametrize(
    "text",
    [
        "time,energy_kwh\n2024-02-01 13:00,1.5\n2024-02-13 00:00,1200\n",
        "\ufeffTime;Energy kWh\r\n01.02.2024 13:00;1,5\r\n;\r\n13.02.2024;1.200,0\r\n",
        "Meter report\n\n# note, with; marks\n"
        "TIME\tENERGY_KWH\t\n2/1/2024 1:00 PM\t1.5\n2/13/24\t1,200",
        'sep=,\r"time", "energy_kwh"\r"1 Feb 2024 13:00","1,5"\r"Feb 13, 2024","1 200"\r',
        "energy_kwh|time\n1.5|45323.5416666667\nenergy_kwh|time\n1.2e3|12.02.2024 24:00\n",
        "time,energy_kwh\n1706792400,+1.5\n2024-02-13 01:00:00 +01:00,1200.\n",
    ],
)
def test_forms_that_people_save(tmp_path, text):
    assert read(tmp_path, text) == ([at("2024-02-01 13:00"), at("2024-02-13")], [1.5, 1200])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,energy_kwh\n01/02/2024,1\n", "line 2: '01/02/2024' .* day or the month first"),
        ("time;energy_kwh\n2024-02-01;1.234\n", "line 2: '1.234' .* decimals or thousands"),
        ("time,energy_kwh\n2024-02-01,1,5\n", "line 2: 3 cells under 2 column names"),
        ("time;energy_kwh\n2024-02-01;1,5\n2024-02-02;1.5\n", "line 3: '1.5' .* decimal comma"),
        ("time,energy_kwh\n2024-02-30,1\n", "line 2: '2024-02-30' .* not a date"),
        ('time,energy_kwh\n2024-02-01,"1\n', "broken quoting"),
        ("time,kwh\n", "no column 'energy_kwh'; its columns seem to be time, kwh"),
        ("time,energy_kwh,Energy kWh\n", "2 columns named 'energy_kwh'"),
        ("", "is empty"),
    ],
)
def test_doubt_is_named(tmp_path, text, message):
    with pytest.raises(InputFileError, match=message):
        read(tmp_path, text)


def test_a_spreadsheets_day_number_is_not_a_compact_date():
    assert parse_time("46066.25") == (at("2026-02-13 06:00"), False)
    assert parse_time("20260213") == (at("2026-02-13"), False)


@given(
    st.datetimes(datetime(2000, 1, 1), datetime(2060, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%y", "%d-%b-%Y", "%A, %B %d, %Y"]),
    st.sampled_from([" %H:%M:%S", " %I:%M:%S %p", ", %H.%M.%S", "T%H:%M:%S"]),
)
def test_spellings_round_trip(moment, date_format, time_format):
    expected_s = at(moment.replace(microsecond=0).isoformat())
    assert parse_time(moment.strftime(date_format + time_format), "dmy") == (expected_s, False)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("2024-01-01,1\n2024-01-01,2", "two temperatures for 2024-01-01"),
        ("2024-01-01,-999", "-999 on 2024"),
    ],
)
def test_daily_temperatures_must_be_that(tmp_path, rows, message):
    (tmp_path / "c.csv").write_text(f"date,outdoor_temp_c\n{rows}")
    with pytest.raises(InputFileError, match=message):
        read_daily_temperatures(tmp_path / "c.csv")
