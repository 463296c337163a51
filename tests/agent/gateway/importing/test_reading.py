"""From files and options to series, for each kind of layout."""

import io
import random
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heatcast.core.errors import HeatcastError
from heatcast.readings.read.reading import read_series
from heatcast.readings.read.sources import ReadOptions, parse_where
from heatcast.readings.series import ColumnSpec
from support import at

ZURICH = ZoneInfo("Europe/Zurich")
SPRING, AUTUMN = "2025-03-30", "2025-10-26"


def read_in(folder, texts, *columns, zone=ZURICH, where=(), **options):
    texts = [texts] if isinstance(texts, str) else texts
    paths = [folder / f"{number}.csv" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    read_options = ReadOptions(zone, where=parse_where(where), **options)
    return read_series(paths, list(map(ColumnSpec.parse, columns)), read_options, io.BytesIO())


@pytest.fixture
def read(tmp_path):
    return lambda *arguments, **options: read_in(tmp_path, *arguments, **options)


def times(series):
    return np.concatenate([chunk.time_s for chunk in series.chunks()]).tolist()


def values(series):
    return np.concatenate([chunk.values for chunk in series.chunks()]).tolist()


def table(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows), ""])


def hourly(header, *columns, first="2025-01-14 01:00"):
    stamps = pd.date_range(first, periods=len(columns[0]), freq="h")
    return table(header, zip(stamps, *columns, strict=True))


def steps(first_s, count, step_s=3600):
    return [first_s + step_s * number for number in range(count)]


def midnight_s(day, zone=ZURICH):
    return pd.Timestamp(day, tz=zone).timestamp()


@pytest.mark.parametrize(
    ("header", "option", "expected"),
    [
        ("time,E (Wh)", "E (Wh)=energy", 0.05),
        ("time,E (MWh)", "E (MWh)=energy", 50_000),
        ("time,E (kWh)", "E (kWh)=energy:0.01kWh", 0.5),
        ("time,Out °F", "Out °F=outdoor_temp", 10),
        ("time,Out", "Out=outdoor_temp:0.1C", 5),
        ("Divisors,10\ntime,Out", "Out=outdoor_temp", 5),
        ("Divisors,10\ntime,Out", "Out=outdoor_temp:0.1C", 5),
        ("time,\u200eOut\u2060side", "outside=outdoor_temp", 50),
        ("A title\ntime,Out", "#2=outdoor_temp", 50),
        ("", "#2=outdoor_temp", 50),
    ],
)
def test_units_and_names(read, header, option, expected):
    (series,) = read(hourly(header, [50, 50]), option)
    assert values(series) == pytest.approx([expected] * 2)


@pytest.mark.parametrize(
    ("header", "option", "options", "cure"),
    [
        ("time,E (kWh),x", "E (kWh)=energy:Wh", {}, "'E (kWh)=energy:kWh'"),
        ("time,E (MWh),x", "#2=energy:kWh", {}, "'#2=energy:1000kWh'"),
        ("time,P [kW],x", "P [kW]=energy:kWh", {}, "'P [kW]=power:kW'"),
        ("time,t_f,x", "t_f=outdoor_temp:C", {}, "outdoor_temp:F"),
        ("time,E,Unit", "E=energy:Wh", {}, "energy:kWh"),
        ("Divisors,10\ntime,t,x", "t=outdoor_temp:0.01C", {}, "divided by 10"),
        ("time UTC,E,x", "E=energy:Wh", {"zone_is_given": True}, "--timezone says Europe/Zurich"),
        ("IntervalEnd,E,x", "E=energy:Wh", {"stamps": "start"}, "--stamps says start"),
        ("time,E,E", "E=energy:Wh", {}, "#2 and #3"),
        ("time,E,x", "#9=energy:Wh", {}, "no column '#9'"),
        ("time,E,x", "E=energy:0Wh", {}, "above zero"),
        ("time,E,x", "*=energy:Wh", {}, "no column '*'"),
        ("time,E,x", "E=energy:Wh", {"where": ["x=Wh"]}, "which holds kWh"),
        ("time,E,x", "E=energy:Wh", {"where": ["x"]}, "COLUMN=VALUE"),
    ],
)
def test_a_refusal_names_the_cure(read, header, option, options, cure):
    with pytest.raises(HeatcastError) as refusal:
        read(hourly(header, [1, 2], ["kWh"] * 2), option, **options)
    assert cure in str(refusal.value)


def test_a_wrong_name_can_be_overruled(read):
    (series,) = read(hourly("time,E_kWh", [500]), "E_kWh=energy:Wh", trust_units=True)
    assert values(series) == [0.5]


@pytest.mark.parametrize(
    ("title", "first", "stamps_end"),
    [
        ("Date/time UTC", "01:00", False),
        ("time_utc", "01:00", False),
        ("Time (GMT-05:00)", "06:00", False),
        ("Interval ending", "00:00", True),
        ("Weekend time", "00:00", False),
    ],
)
def test_the_time_columns_name_is_believed(read, title, first, stamps_end):
    (series,) = read(hourly(f"{title},e", [1, 2]), "e=energy:kWh")
    assert (times(series)[0], series.stamps_end) == (at(f"2025-01-14 {first}"), stamps_end)


@pytest.mark.parametrize(
    ("day", "numbers"),
    [
        ("2025-01-14", range(1, 25)),
        ("2025-01-14", range(24)),
        (SPRING, range(1, 24)),
        (SPRING, [1, 2, *range(4, 25)]),
        (SPRING, [0, 1, *range(3, 24)]),
        (AUTUMN, range(1, 26)),
        (AUTUMN, [1, 2, 3, *range(3, 25)]),
    ],
)
@pytest.mark.parametrize("date_format", ["%Y%m%d", "%d.%m.%Y", "%Y-%m-%d 00:00:00"])
def test_a_date_with_an_hour_number(read, day, numbers, date_format):
    rows = [(260, pd.Timestamp(day).strftime(date_format), hour, 1) for hour in numbers]
    (series,) = read(table("station,day,hour,e", rows), "e=energy:kWh", stamps="end")
    assert (times(series), series.stamps_end) == (steps(midnight_s(day), len(rows)), False)


def test_an_hour_that_its_day_does_not_have_is_reported(read):
    rows = [("2025-01-14", hour, 1) for hour in range(1, 26)]
    (series,) = read(table("day,hour,e", rows), "e=energy:kWh")
    assert (len(times(series)), "hour 25" in series.notes[0]) == (24, True)


STARTS = [f"{hour:02}:00" for hour in range(24)]
ENDS = [f"{hour}:00" for hour in range(1, 25)]


@pytest.mark.parametrize(
    "titles",
    [STARTS, ENDS, [*ENDS[:-1], "0:00"], list(map("-".join, zip(STARTS, ENDS, strict=True)))],
)
@pytest.mark.parametrize(
    "spring",
    [[1, 2, "", *range(3, 24)], [*range(1, 24), ""], [1, 2, 0, *range(3, 24)]],
    ids=["hole", "moved up", "zero"],
)
def test_a_row_for_each_day(read, titles, spring):
    rows = [("2025-03-29", *range(24), 99), (SPRING, *spring, 99)] * 2 + [("Sum", *range(25))]
    (series,) = read(table(f"day,{','.join(titles)},Total", rows), "*=energy:kWh")
    assert times(series) == steps(midnight_s("2025-03-29"), 47)
    assert values(series) == [*range(24), *range(1, 24)]


@pytest.mark.parametrize("step_s", [900, 1800, 3600])
@pytest.mark.parametrize("day", [SPRING, AUTUMN])
@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("early_s", [0, 1], ids=["as the clock shows", "as it was just before"])
def test_end_stamps_through_a_clock_change(read, step_s, day, newest_first, early_s):
    ends_s = steps(midnight_s(day), 6 * 3600 // step_s, step_s)
    shown = pd.to_datetime(np.array(ends_s) - early_s, unit="s", utc=True).tz_convert(ZURICH)
    rows = list(zip(shown.tz_localize(None) + pd.Timedelta(seconds=early_s), ends_s, strict=True))
    (series,) = read(table("time,e", rows[:: -1 if newest_first else 1]), "e=energy:kWh")
    assert times(series) == values(series) == ends_s


def local_rows(times_s, zone):
    shown = pd.to_datetime(times_s, unit="s", utc=True).tz_convert(zone).tz_localize(None)
    return list(zip(shown, times_s, strict=True))


@pytest.mark.parametrize(("step_s", "days"), [(900, 2), (3600, 240)])
def test_one_stray_row_in_the_missing_hour_moves_nothing_else(read, step_s, days):
    times_s = steps(midnight_s(SPRING), days * 86400 // step_s, step_s)
    rows = local_rows(times_s, ZURICH)
    rows.insert(7200 // step_s, (f"{SPRING} 02:00", 1))
    (series,) = read(table("time,e", rows), "e=energy:kWh")
    assert times(series) == values(series) == times_s


@pytest.mark.parametrize("step_s", [900, 3600])
@pytest.mark.parametrize("newest_first", [False, True])
def test_zeros_in_the_missing_hour_do_not_move_an_idle_register(read, step_s, newest_first):
    times_s = steps(midnight_s(SPRING), 82800 // step_s, step_s)
    rows = [(shown, int(shown.hour > 20)) for shown, _ in local_rows(times_s, ZURICH)]
    rows += [
        (each, 0) for each in pd.date_range(f"{SPRING} 02:00", f"{SPRING} 02:59", freq=f"{step_s}s")
    ]
    (series,) = read(table("time,e", sorted(rows, reverse=newest_first)), "e=energy:kWh")
    assert (times(series), series.skipped) == (times_s, {})


def test_a_loggers_files_all_keep_its_winter_time(read):
    times_s = steps(midnight_s(SPRING), 96 * 3, 900)
    rows = local_rows(times_s, ZoneInfo("Etc/GMT-1"))
    (series,) = read([table("time,e", rows[i : i + 96]) for i in (192, 0, 96)], "e=energy:kWh")
    assert times(series) == values(series) == times_s
    assert "winter time" in series.notes[0]


@settings(max_examples=25)
@given(
    st.sampled_from(["Europe/Lisbon", "America/Santiago", "Australia/Lord_Howe", "Asia/Kolkata"]),
    st.integers(0, 3650),
    st.booleans(),
)
def test_any_zones_local_times_come_back(tmp_path_factory, name, day, newest_first):
    times_s = steps(at("2015-01-01") + 86400 * day, 48 * 200, 1800)
    rows = local_rows(times_s, ZoneInfo(name))[:: -1 if newest_first else 1]
    folder = tmp_path_factory.getbasetemp()
    (series,) = read_in(folder, table("time,e", rows), "e=energy:kWh", zone=ZoneInfo(name))
    assert times(series) == values(series) == times_s


def test_rows_in_any_order_over_many_chunks(read):
    times_s = steps(at("2025-01-01"), 40_000, 60)
    rows = random.Random(0).sample([(int(each), each) for each in times_s], len(times_s))
    (series,) = read(table("time,e", rows), "e=energy:kWh")
    assert times(series) == values(series) == times_s


def two_kinds(title, first, second):
    rows = [(at("2025-01-14") + 3600 * (n // 2), (first, second)[n % 2], n) for n in range(20)]
    return table(f"time,{title},e", rows)


def test_the_column_that_tells_rows_apart_is_named_and_can_choose(read):
    text = two_kinds("Register", "Offtake", "Injection")
    with pytest.raises(HeatcastError, match="--where 'Register=Offtake'") as refusal:
        read(text, "e=energy:kWh")
    assert "--dataset" not in str(refusal.value)
    (series,) = read(text, "e=energy:kWh", where=["register= offtake", "Register=Unused"])
    assert values(series) == list(range(0, 20, 2))
    parts = read(
        text, "e=energy:kWh", where=["Register=Offtake", "Register=Injection"], summed=True
    )
    assert [values(part)[0] for part in parts] == [0, 1]


def test_a_file_of_several_devices_points_to_a_dataset(read):
    with pytest.raises(HeatcastError, match=r"'meter_id' tells them apart.*--dataset and --id"):
        read(two_kinds("meter_id", 1001, 1002), "e=energy:kWh")


@pytest.mark.parametrize("unit", ["energy:kWh", "power:kW"])
def test_tariffs_that_take_turns_are_one_series(read, unit):
    day, night = [""] * 6 + [2] * 12 + [""] * 6, [1] * 7 + [""] * 11 + [1] * 5 + [""]
    (series,) = read(hourly("time,day,night", day, night), f"day={unit}", f"night={unit}")
    assert values(series) == pytest.approx(
        [1] * 6 + [3] + [2] * 11 + [1] * 5 + [np.nan], nan_ok=True
    )


@pytest.mark.parametrize(
    ("one", "other", "unit"),
    [
        ([1, 1, "", 1] * 6, [1, "", 1, 1] * 6, "energy:kWh"),
        ([1, ""] * 12, ["", 1] * 12, "power:kW"),
    ],
    ids=["phases with holes", "phases that are sampled in turn"],
)
def test_other_columns_with_empty_cells_stay_apart(read, one, other, unit):
    assert len(read(hourly("time,a,b", one, other), f"a={unit}", f"b={unit}")) == 2


def test_files_join_in_any_order_and_may_overlap(read):
    later = hourly("time,Wh", [3000, 4000], first="2025-01-14 03:00")
    (series,) = read([later, hourly("when,Wh", [1000, 2000, 3000])], "Wh=energy")
    assert (values(series), series.skipped) == ([1, 2, 3, 4], {"repeated": 1})


def test_files_that_disagree_need_sum(read):
    phases = [hourly("time,e,t", [phase] * 8, [5] * 8) for phase in (1, 2)]
    with pytest.raises(HeatcastError, match=r"0.csv and .*1.csv disagree.*--sum.*--overwrite"):
        read(phases, "e=energy:kWh")
    found = read(phases, "e=energy:kWh", "t=outdoor_temp", summed=True)
    assert [values(series)[0] for series in found] == [1, 2, 5]


def test_each_file_and_each_column_must_be_used(read):
    files = [hourly("time,a", [1, 2]), hourly("time,b", [1, 2])]
    with pytest.raises(HeatcastError, match=r"1.csv has no column 'a'"):
        read(files, "a=energy:kWh")
    with pytest.raises(HeatcastError, match="none of the files has the column 'c'"):
        read(files, "a=energy:kWh", "b=energy:kWh", "c=energy:kWh")
