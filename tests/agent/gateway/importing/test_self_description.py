"""Files that say, in other ways than the usual, what their times and units are."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from heatcast.tables.base.names import stated_unit

HOUR = timedelta(hours=1)
BERLIN = ZoneInfo("Europe/Berlin")
SUMMER, AUTUMN = (datetime(2024, *day, 22, tzinfo=UTC) for day in ((6, 12), (10, 25)))


def hours(first=SUMMER):
    """Three days, in the terms that the rows below are written in."""
    for n in range(72 + (first == AUTUMN)):
        utc = first + n * HOUR
        start, end = utc.astimezone(BERLIN), (utc + HOUR).astimezone(BERLIN)
        days = (start.replace(tzinfo=None) - datetime(1899, 12, 30)) / timedelta(1)
        yield {
            "utc": utc,
            "winter": utc + HOUR,
            "start": start,
            "end": end,
            "ending": start.hour + 1,
            "days": f"{days:.6f}".replace(".", ","),
            "kwh": 1 + n % 7,
        }


@pytest.fixture
def load(new_gateway, tmp_path):
    def run(lines, *options, column="E=energy:kWh", refused=False):
        gateway, path = new_gateway(pump={"timezone": BERLIN.key}), tmp_path / "meter.csv"
        path.write_text("\n".join(lines), encoding="utf-8")
        said = gateway.cli("import", path, "--column", column, *options, exit_code=int(refused))
        if refused:
            return said
        return {hour["time"]: float(hour["energy_kwh"]) for hour in gateway.hours()}

    return run


def right(first=SUMMER):
    return {f"{hour['utc']:%FT%TZ}": hour["kwh"] for hour in hours(first)}


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("timestampUTC;E", "{utc:%F %R}"),
        ("UTCTime;E", "{utc:%F %R}"),
        ("Time (UTC + 1);E", "{winter:%F %R}"),
        ("Time (UTC+1/UTC+2);E", "{start:%F %R}"),
        ("Time (UTC+01:00) Amsterdam, Berlin;E", "{start:%F %R}"),
        ("Time;Time zone;E", "{utc:%F %R};UTC"),
        ("Time;E\n[UTC];[kWh]", "{utc:%F %R}"),
        ("To;E", "{end:%F %R}"),
        ("Date;Time;E", "{start:%F};{end:%R}"),
        ("Date;Time;E", "{start:%F};{ending}:00"),
        ("Time;E", "{start:%Y%m%d}{ending:02}"),
        ("Date;Day;Time;E", "{start:%F;%a;%R}"),
        ("Date;Hour;E", "{start:%F}T00:00:00;{ending}"),
        ("Date;Hour;E", "{start:%m/%d/%Y} 12:00:00 AM;{start:%I %p}"),
        ("Time;E", "{days}"),
    ],
)
def test_times(load, header, row):
    assert load([header, *(f"{row};{{kwh}}".format(**hour) for hour in hours())]) == right()


def test_the_named_one_of_two_times_of_day_is_used(load):
    rows = ("{start:%F;%R};{end:%R};{kwh}".format(**hour) for hour in hours(AUTUMN))
    assert load(["Date;A;B;E", *rows], "--time", "B", "--stamps", "end") == right(AUTUMN)


def test_a_row_of_units(load):
    rows = ("{start:%F %R};{kwh}000".format(**hour) for hour in hours())
    assert load(["Time;E", ";Wh", *rows], column="E=energy") == right()


def test_a_column_for_autumns_25th_hour(load):
    days = {}
    for hour in hours(AUTUMN):
        days.setdefault(f"{hour['start']:%F}", []).append(str(hour["kwh"]))
    header = ";".join(["Date", *(f"{n}:00" for n in range(1, 26))])
    rows = (";".join([day, *cells]) for day, cells in days.items())
    assert load([header, *rows], column="*=energy:kWh") == right(AUTUMN)


@pytest.mark.parametrize(
    "repeated",
    [("3A", "3B"), ("02A", "02B"), ("2", "2a")],
    ids=["the third hour", "the second hour", "an added hour"],
)
def test_lettered_hours_in_any_order(load, repeated):
    rows = [
        [f"{hour['start']:%F}", str(hour["ending"]), str(hour["kwh"])] for hour in hours(AUTUMN)
    ]
    first = 24 + int(repeated[0].rstrip("A")) - 1
    rows[first][1], rows[first + 1][1] = repeated
    rows[first : first + 2] = rows[first + 1], rows[first]
    assert load(["Date;Hour;E", *map(";".join, rows)]) == right(AUTUMN)


@pytest.mark.parametrize("mark", ["Z", "+00:00"])
def test_a_timezone_is_never_ignored_beside_an_offset(load, mark):
    lines = ["Time;E", *(f"{hour['start']:%FT%T}{mark};{hour['kwh']}" for hour in hours())]
    assert "--ignore-offsets" in load(lines, "--timezone", BERLIN.key, refused=True)
    assert load(lines, "--ignore-offsets") == right()
    lines = ["Time;E", *(f"{hour['start']};{hour['kwh']}" for hour in hours())]
    assert load(lines, "--timezone", BERLIN.key) == right()


def test_local_times_that_are_marked_as_utc_show_it_in_autumn(load):
    lines = ["Time;E", *(f"{hour['start']:%FT%T}Z;{hour['kwh']}" for hour in hours(AUTUMN))]
    assert "Give --ignore-offsets" in load(lines, refused=True)


def test_values_without_times_are_not_skipped_quietly(load):
    rows = (f"{each['start']:%F}" * (each["ending"] == 1) + ";1" for each in hours())
    assert "69 rows have a value in 'E' but no time" in load(["Time;E", *rows], refused=True)


def test_unread_times_of_day_are_not_taken_for_alternatives(load):
    rows = ("{start:%F;%H}-{ending};{kwh}".format(**hour) for hour in hours())
    assert "write them like 14:00" in load(["Date;Hour;E", *rows], refused=True)


@pytest.mark.parametrize(
    ("title", "signal", "unit"),
    [("PowerKW", "power", "kW"), ("UsageKWh", "energy", "kWh"), ("Used kwH", "power", None)],
)
def test_a_unit_in_camel_case(title, signal, unit):
    assert stated_unit(title, signal) == unit
