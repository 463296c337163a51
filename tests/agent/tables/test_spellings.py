from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heatcast.core.errors import InputFileError
from heatcast.core.timestamps import parse_time
from heatcast.tables.columns.numbers import read_numbers
from heatcast.tables.columns.times import read_times
from heatcast.tables.formats.opening import open_table
from heatcast.weather.files.climate import read_daily_temperatures
from support import at


def read(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    table = open_table(tmp_path / "t.csv", ["time", "energy_kwh"])
    return list(read_times(table, "time").time_s), list(read_numbers(table, "energy_kwh"))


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
        read_daily_temperatures(tmp_path / "c.csv", ZoneInfo("UTC"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2/13/95", "1995-02-13"),
        ("13 Sept 2024 2 pm", "2024-09-13 14:00"),
        ("Tue 13.02.24", "2024-02-13"),
        ("13.02.2024 - 00:15", "2024-02-13 00:15"),
        ("2024/02/01 12:30 AM", "2024-02-01 00:30"),
        ("202402011330", "2024-02-01 13:30"),
        ("20240201 13:30", "2024-02-01 13:30"),
        ("20240201T1330", "2024-02-01 13:30"),
        ("13-02-2024 14:00 UTC+1", "2024-02-13 13:00"),
    ],
)
def test_a_time_by_itself(text, expected):
    assert parse_time(text)[0] == at(expected)


@pytest.mark.parametrize(
    "text",
    [
        "Feb 2024",
        "7",
        "7 am 2024",
        "24-02-13",
        "2/13/24",
        "2024/13/02",
        "13.02.2024 25:00",
        "a b 1",
    ],
)
def test_no_part_of_a_date_is_guessed(text):
    with pytest.raises(ValueError, match=r"is not a|may have"):
        parse_time(text, "dmy")


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["2024020123", "2024020124", "2024020201"], "2024-02-01 23:00"),
        (["2024020123", "2024023723"], "2034-02-20 03:48:43"),  # seconds, since no month is so long
        (["2024-02-01 01:00 to 2024-02-01 02:00"], "2024-02-01 01:00"),
        (["01.02.2024 01:00 - 01.02.2024 02:00"], "2024-02-01 01:00"),
        (["2024-02-01T01:00Z/2024-02-01T02:00Z"], "2024-02-01 01:00"),
        ([f"2024-02-01 0{hour}:00-0{hour + 1}:00" for hour in (1, 2, 3)], "2024-02-01 01:00"),
        ([f"2024-02-01 0{hour}:00-02:00" for hour in (1, 2, 3)], "2024-02-01 03:00"),
    ],
)
def test_the_whole_column_settles_what_a_time_is(tmp_path, times, expected):
    found, _ = read(tmp_path, "time,energy_kwh\n" + "".join(f"{time},1\n" for time in times))
    assert found[0] == at(expected)


@pytest.mark.parametrize(
    ("stamp", "zone"),
    [
        ("2024-01-02T00:00+13:00", "UTC"),
        ("2024-01-01T11:00Z", "Pacific/Auckland"),
        ("2024-01-02T12:00Z", "Europe/London"),
        ("2024-01-02T00:00Z", "America/Chicago"),
        ("2024-01-02T18:00-06:00", "America/Chicago"),
    ],
)
def test_a_daily_mean_keeps_its_local_date(tmp_path, stamp, zone):
    (tmp_path / "c.csv").write_text(f"date,outdoor_temp_c\n{stamp},1\n")
    found = read_daily_temperatures(tmp_path / "c.csv", ZoneInfo(zone))
    assert found.days.tolist() == [at("2024-01-02") // 86400]


@pytest.mark.parametrize(
    ("top", "value"),
    [
        ("date,Outdoor temp (°F)", 41),
        ("date,outdoor_temp_f", 41),
        ("# date,Outdoor temp [0.1 °C]", 50),
        ("Divisors,10\nDate (UTC),\u200boutdoor\u00a0temp_c\u00ad", 50),
    ],
)
def test_a_climate_file_is_believed(tmp_path, top, value):
    (tmp_path / "c.csv").write_text(f"{top}\n20240102,{value}\n")
    found = read_daily_temperatures(tmp_path / "c.csv", ZoneInfo("UTC"))
    assert found.temp_c.tolist() == [pytest.approx(5)]


@given(
    st.lists(st.datetimes(datetime(2000, 1, 1), datetime(2060, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%b %d, %Y"]),
    st.sampled_from(["", " %H:%M", " %I:%M:%S %p", " %H.%M", "T%H:%M:%S.%fZ", " %H:%M:%S +05:30"]),
    st.sampled_from(["", ",1\n"]),
)
def test_a_column_reads_as_its_cells_do(tmp_path_factory, moments, date_format, time_format, gap):
    texts = [moment.strftime(date_format + time_format) for moment in moments]
    rows = "".join(f'"{text}",1\n' for text in texts)
    found, _ = read(tmp_path_factory.getbasetemp(), f"time,energy_kwh\n{rows}{gap}")
    assert found[: len(texts)] == pytest.approx([parse_time(t)[0] for t in texts], abs=1e-3, rel=0)
