"""Each layout in which many meters are exported gives the same hours."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

from support.exports import ENERGY, Dataset, by_hour, csv_text, local

QUARTER = pd.Timedelta("15min")
SPRING, AUTUMN = "2025-03-28 23:00Z", "2025-10-24 22:00Z"  # the local midnight before the weekend
IDS = ("4711", "12")


def quarters(first):
    times = pd.date_range(first, periods=3 * 96 + (4 if first == AUTUMN else -4), freq=QUARTER)
    rng = np.random.default_rng(0)
    return times, {each: rng.uniform(0.2, 0.6, len(times)).round(3) for each in IDS}


def long(header, times, kwh, row="{id},{time},{v}"):
    lines = (row.format(id=i, time=t, v=v) for i in IDS for t, v in zip(times, kwh[i], strict=True))
    return "\n".join([header, *lines])


def day_rows(times, kwh):
    days = pd.Series(local(times)).str[:10]
    header = ",".join(["id,date", *(f"{n // 4:02}:{n % 4 * 15:02}" for n in range(1, 101))])
    rows = (
        ",".join([i, day, *map(str, values)])
        for i in IDS
        for day, values in pd.Series(kwh[i]).groupby(days)
    )
    return "\n".join([header, *rows])


def lettered(times):
    shown = times.tz_convert("Europe/Zurich")
    twice = pd.Series(local(times)).duplicated(keep=False)
    letters = (("A" if t.dst() else "B") * again for t, again in zip(shown, twice, strict=True))
    return [f"{t:%d.%m.%Y,%H}{letter}:{t:%M}" for t, letter in zip(shown, letters, strict=True)]


POWER = ("--column", "*=power:kW")
LAYOUTS = {
    "long": lambda t, kwh: (long("id,time,v", local(t), kwh), "id", ENERGY),
    "by time, newest first": lambda t, kwh: (
        csv_text(
            "time,id,v",
            np.repeat(local(t), 2)[::-1],
            np.tile(IDS, len(t))[::-1],
            np.transpose([kwh[i] for i in IDS]).ravel()[::-1],
        ),
        "id",
        ENERGY,
    ),
    "ids kept as text for Excel": lambda t, kwh: (
        long("id,time,v", t, kwh, '="{id}",{time},{v}') + "\nTotal,,123",
        "id",
        ENERGY,
    ),
    "local times marked as UTC": lambda t, kwh: (
        long("id,time,v", local(t) + "Z", kwh),
        "id",
        (*ENERGY, "--ignore-offsets"),
    ),
    "lettered hours": lambda t, kwh: (long("id,date,time,v", lettered(t), kwh), "id", ENERGY),
    "a logger on winter time": lambda t, kwh: (
        long("id,time,v", (t + 4 * QUARTER).tz_localize(None), kwh),
        "id",
        (*ENERGY, *["--timezone", "Etc/GMT-1"] * (t[0].month == 10)),
    ),
    "a row for each day": lambda t, kwh: (day_rows(t, kwh), "id", ("--column", "*=energy:kWh")),
    "counters": lambda t, kwh: (
        long(
            "id,time,v",
            local(t.append(t[-1:] + QUARTER)),
            {i: np.append(9e5, 9e5 + 1000 * kwh[i].cumsum()).round() for i in IDS},
        ),
        "id",
        ("--column", "v=counter:Wh"),
    ),
    "a row for each register": lambda t, kwh: (
        "\n".join(
            long("id,time,v,register", local(t), {i: share * kwh[i] for i in IDS}, row)
            for share, row in ((0.25, "{id},{time},{v},T1"), (0.75, "{id},{time},{v},T2"))
        ),
        "id",
        (*ENERGY, "--where", "register=T1", "--where", "register=T2", "--sum"),
    ),
    "ids in names": lambda t, kwh: (
        {f"2025-12_{i}0/meter{i}_2025.csv": csv_text("time,v", local(t), kwh[i]) for i in IDS},
        "@file",
        ENERGY,
    ),
    "ids in folders": lambda t, kwh: (
        {f"meter={i}/part-0.csv": csv_text("time,v", local(t), kwh[i]) for i in IDS},
        "@file",
        ENERGY,
    ),
    "ids in title lines": lambda t, kwh: (
        {f"{i}.csv": csv_text(f"# Meter: {i}\n\ntime,v", local(t), kwh[i]) for i in IDS},
        "meter",
        ENERGY,
    ),
    "ids above rows without a header": lambda t, kwh: (
        {f"{i}.csv": csv_text(f"Meter,{i}", local(t + QUARTER), kwh[i]) for i in IDS},
        "Meter",
        ("--column", "#2=energy:kWh", "--stamps", "end"),
    ),
    "a column for each": lambda t, kwh: (
        csv_text("From,To,4711,12", local(t), local(t + QUARTER), *(4 * kwh[i] for i in IDS)),
        "@header",
        POWER,
    ),
    "columns with units": lambda t, kwh: (
        csv_text("4711 [W],time,status,12 [W]", 4000 * kwh["4711"], t, "ok", 4000 * kwh["12"]),
        "@header",
        ("--column", "*=power"),
    ),
}


@pytest.mark.parametrize("first", [SPRING, AUTUMN])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_same_hours(tmp_path, layout, first):
    times, kwh = quarters(first)
    files, source, options = LAYOUTS[layout](times, kwh)
    dataset = Dataset(tmp_path, IDS)
    dataset.load(files, *options, source=source)
    for each in IDS:
        assert dataset.kwh(each) == approx(by_hour(times, kwh[each]))
        assert not dataset.causes(each)


@pytest.mark.parametrize("stamps", ["start", "end"])
@pytest.mark.parametrize("first", [SPRING, AUTUMN])
def test_96_rows_on_every_day(tmp_path, first, stamps):
    """Spring's hour is filled with zeros, and autumn's holds both passes."""
    times, kwh = quarters(first)
    clock = pd.to_datetime(local(times))
    days = pd.DataFrame(kwh, clock).groupby(level=0).sum().asfreq(QUARTER, fill_value=0)
    text = csv_text(
        ",".join(["", *IDS]), days.index + QUARTER * int(stamps == "end"), *days.T.values
    )
    dataset = Dataset(tmp_path, IDS)
    dataset.load(text, "--column", "*=energy:kWh", "--stamps", stamps, source="@header")
    shared = pd.Series(kwh["12"], clock).groupby(level=0).transform("mean")
    assert dataset.kwh("12") == approx(by_hour(times, shared))
    assert dataset.causes("12") == ({"clock_change"} if first == AUTUMN else set())


def test_a_meter_that_lacks_one_pass_keeps_the_other_whole(tmp_path):
    times = pd.date_range(AUTUMN, periods=48, freq="h")
    own, kwh = times.delete(27), np.where(np.arange(47) == 26, 3, 1)
    dataset = Dataset(tmp_path)
    others = "".join(csv_text("id,time,v", each, local(times), 1) for each in "bcd")
    dataset.list("abcd")
    dataset.load(csv_text("id,time,v", "a", local(own), kwh) + others)
    assert dataset.kwh() == by_hour(own, kwh)


def test_a_shared_column_of_temperatures_goes_with_each_meter(tmp_path):
    times, kwh = quarters(AUTUMN)
    dataset = Dataset(tmp_path, IDS)
    text = csv_text("time,Outside (°F),4711,12", times, 41 + 9 * (times.hour % 2), *kwh.values())
    dataset.load(text, *POWER, "--column", "Outside (°F)=outdoor_temp", source="@header")
    assert dataset.rows().outdoor_temp_c.tolist() == approx([5, 10] * 36 + [5] + [5, 10] * 36 + [5])


def test_each_device_has_its_own_zone(tmp_path):
    dataset = Dataset(tmp_path)
    (dataset.folder / "devices.csv").write_text(
        "device_id,latitude,longitude,timezone\na,47,8,Europe/Zurich\nb,51,0,Europe/London\n"
    )
    dataset.load(
        csv_text("id,time,v", list("aabb"), ["2025-01-09 06:00", "2025-01-09 07:00"] * 2, 1)
    )
    assert min(dataset.kwh("b")) - min(dataset.kwh("a")) == 3600


def test_daily_rows_stay_days(tmp_path):
    dataset = Dataset(tmp_path)
    days = pd.date_range("2025-10-20", periods=7).strftime("%F")
    dataset.load(csv_text("id,date,v", "a", days, 30))
    assert dataset.rows().duration_s.tolist() == [86400] * 6 + [90000]
    assert dataset.read()["a"].hours.spread.all()


def test_parquet_with_numbers_for_ids(tmp_path):
    times, kwh = quarters(AUTUMN)
    rows = pd.concat(pd.DataFrame({"id": int(i), "at": times, "v": kwh[i]}) for i in IDS)
    rows.to_parquet(tmp_path / "export.parquet", index=False)
    dataset = Dataset(tmp_path, IDS)
    dataset.load({}, tmp_path / "export.parquet", *ENERGY)
    assert dataset.kwh("12") == approx(by_hour(times, kwh["12"]))


def cases():
    times, kwh = quarters(AUTUMN)
    plain = long("id,time,v", local(times), kwh)
    one = csv_text("time,v", times, 1)
    return [
        (plain, "meter", ENERGY, "neither a column nor a title line 'meter'"),
        (plain, "@name", ENERGY, "@file or @header"),
        (plain, "@header", ENERGY, "needs one --column '*="),
        (plain, "id", ("--column", "v=flow_temp"), "only electricity and one outdoor_temp"),
        (plain.replace("\n12,", "\n,"), "id", ENERGY, "292 rows have no id, first line 294"),
        (long("id,time,v", local(times) + "Z", kwh), "id", ENERGY, "Give --ignore-offsets"),
        (long("id,time,v", times, kwh), "id", (*ENERGY, "--timezone", "CET"), "--ignore-offsets"),
        (one, "@file", ENERGY, "its name holds no id"),
        ({"12 and 4711.csv": one}, "@file", ENERGY, "names the devices 12 and 4711"),
        ({"set/readings_12.csv": one}, "@file", ENERGY, "among the dataset's own readings"),
        ("Unit,kW\nMeter,12\n" + one, "Meter", ENERGY, "says that 'v' is in kW"),
        (csv_text("time,12 (W),4711 (kW)", times, 1, 1), "@header", POWER, "columns in W and kW"),
        (csv_text("time,12,12", times, 1, 1), "@header", POWER, "several columns for the device"),
        (
            csv_text("id,time,v,unit", 12, pd.date_range(AUTUMN, periods=600, freq="h"), 1, "kWh")
            + "4711,2025-01-01,1000,Wh",
            "id",
            ENERGY,
            "has rows in kwh and wh",
        ),
    ]


@pytest.mark.parametrize(
    ("files", "source", "options", "words"), cases(), ids=[c[3] for c in cases()]
)
def test_what_is_unclear_is_named_and_nothing_is_stored(tmp_path, files, source, options, words):
    dataset = Dataset(tmp_path, IDS)
    assert words in dataset.load(files, *options, source=source, exit_code=1)
    assert not list(dataset.folder.rglob("*.parquet"))
