"""Turns one device's rows, which may be minutes, hours or days long, into hours and findings."""

import math
from collections import defaultdict
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from heatcast.config.schema import Place
from heatcast.core import units
from heatcast.core.aggregates import HOUR_S, Mark
from heatcast.core.arrays import Flags, Floats, Ints, ratio, run_starts
from heatcast.core.errors import InputFileError
from heatcast.core.findings import CAUSES
from heatcast.core.message import Finding
from heatcast.core.plural import counted
from heatcast.core.timestamps import PLAUSIBLE_S, iso
from heatcast.datasets.devices import ListedDevice
from heatcast.datasets.parts import FAULTS
from heatcast.datasets.readings import ReadingRows
from heatcast.forecast.base.calendar import date_of, local_day
from heatcast.forecast.base.history import Hours
from heatcast.readings.hours.aggregate import hour_pieces, marks_by_length
from heatcast.readings.hours.intervals import TimedRows, timed_rows
from heatcast.readings.hours.screen import FaultShare, LoadSurvey, Screened, screen_range
from heatcast.readings.hours.unit_check import temperature_misfit
from heatcast.readings.limits import tolerated
from heatcast.readings.series import ColumnSpec, Series, Window
from heatcast.tables.time.cadence import LONGEST_STEP_S, overall_step_s

_ENERGY = Series(ColumnSpec("energy_kwh", units.ENERGY, "kWh"), lambda: iter([]))
_RISES_OF_A_COUNTER = 30  # No pump uses more in each of so many intervals, and never less.
_ONE_FINDING_H = 31 * 24  # Faults that lie further apart are separate findings.
_CORRECTIONS = ("export", "conflicting", "clock_change")  # These leave a value, and not a gap.
_OF_TEMPERATURES = ("out_of_range", "placeholder", "temperature_unit")

Faults = dict[str, list[TimedRows]]  # by cause


class DeviceHours(NamedTuple):
    """Holds a device's hours, and what was wrong with its rows."""

    hours: Hours
    findings: tuple[Finding, ...]
    warnings: list[str]  # on faults that cost only their own rows
    errors: list[str]  # on faults for which the forecast may be too low
    load: TimedRows  # the sound rows, in kW


def device_hours(rows: ReadingRows, device: ListedDevice, end_s: float = math.inf) -> DeviceHours:
    """Return the hours of the rows that end by `end_s`. Faulty rows are gaps.

    The rows are in time order. Raises InputFileError if too many are faulty to trust the others.
    """
    rows = rows[: np.count_nonzero(rows["time_s"] < end_s)]
    faults: Faults = defaultdict(list)
    for code in sorted(set(rows["fault"][rows["fault"] > 0].tolist())):
        noted = _only(rows, rows["fault"] == code)
        time_s = np.unique(rows["time_s"])
        step_s = min(overall_step_s(time_s), LONGEST_STEP_S) if len(time_s) > 1 else 0
        until_s = np.minimum(noted["time_s"] + np.nan_to_num(noted["length_s"], nan=step_s), end_s)
        faults[FAULTS[code]].append(TimedRows(noted["time_s"], until_s, noted["kwh"]))
    load, temps = _timed(rows, device.place, end_s, faults)

    survey = LoadSurvey(device.meter)
    survey.see(load)
    screened = survey.rules().screen(load)
    if _is_too_faulty(screened, faults):
        raise InputFileError(_refusal(screened, device))
    texts = {}
    temps_c = screen_range(units.OUTDOOR_TEMP, temps)
    real = temps.only(~temps_c.faults["placeholder"])
    misfit = temperature_misfit(real.start_s, real.values, real.values, device.place)
    if _is_too_faulty(temps_c, faults) or misfit:
        faults.pop("out_of_range", None)
        faults["temperature_unit"].append(temps)
        if misfit:
            texts["temperature_unit"] = (
                f"outdoor_temp_c is {misfit.text}, and would fit in {misfit.units[0]}. It is left "
                f"out until you convert it, or name the column 'outdoor_temp ({misfit.units[0]})'"
            )
        temps = temps.only(slice(0))
    else:
        temps = temps_c.sound

    load = screened.sound
    hours = _summed(load, temps)
    found = DeviceHours(hours, (), [], [], load)
    for cause, spans in faults.items():
        if len(faulty_h := _open_hours(cause, spans, hours)):
            found = found._replace(
                findings=found.findings + _findings(cause, faulty_h, hours, device)
            )
            text = (
                f"the readings of {counted(len(faulty_h), 'hour')} {CAUSES[cause].text}, first at "
                f"{iso(faulty_h[0] * HOUR_S)}. {CAUSES[cause].cure}"
            )
            lines = found.errors if CAUSES[cause].hides else found.warnings
            lines.append(texts.get(cause, text).rstrip(". "))
    return found


def refusal_findings(rows: ReadingRows, place: Place, end_s: float) -> tuple[Finding, ...]:
    """Return the finding for a device none of whose rows before `end_s` is used."""
    time_s = rows["time_s"][(rows["time_s"] > PLAUSIBLE_S[0]) & (rows["time_s"] < end_s)]
    first_s, last_s = time_s[[0, -1]] if len(time_s) else (end_s, end_s)
    days = (str(date_of(local_day(each, place.zone))) for each in (first_s, last_s))
    return (Finding("refused", next(days), next(days), int(last_s - first_s) // HOUR_S + 1, True),)


def row_ends_s(time_s: Floats, kwh: Floats, zone: ZoneInfo) -> Floats:
    """Return when the rows end that start at these times, which are in order and all different."""
    if len(time_s) < 2:
        return time_s + HOUR_S
    return timed_rows(_ENERGY, Window(time_s, kwh, slice(0, len(time_s))), -math.inf, zone).end_s


def _timed(
    rows: ReadingRows, place: Place, end_s: float, faults: Faults
) -> tuple[TimedRows, TimedRows]:
    """Return the rows of mean power in kW and those of temperature, and note repeated times."""
    stated = ~np.isnan(rows["length_s"])
    own, imported = _only(rows, ~stated), _only(rows, stated)
    if (undated := int(np.count_nonzero(own["fault"] == FAULTS.index("bad_time")))) > tolerated(
        len(own)
    ):
        raise InputFileError(
            f"{counted(undated, 'row has', 'rows have')} no time from 1990 to 2100"
        )
    time_s = np.ascontiguousarray(own["time_s"])
    time_s = time_s[run_starts(time_s)]
    filled = {name: _filled(own, time_s, name) for name in ("kwh", "temp_c")}
    ends_s = row_ends_s(time_s, filled["kwh"], place.zone)
    found = []
    for name, values in filled.items():
        inferred = TimedRows(time_s, ends_s, values).only(~np.isnan(values) & (ends_s <= end_s))
        if name == "kwh":
            # A lone row does not show how long it is.
            inferred = inferred.only(slice(None if len(time_s) > 1 else 0))
            _refuse_total(inferred)
            if len(time_s) < len(own):
                _check_repeats(inferred, own, faults)
        start_s = imported["time_s"]
        given = TimedRows(start_s, start_s + imported["length_s"], imported[name])
        given = given.only(~np.isnan(given.values) & (given.end_s <= end_s))
        if name == "kwh":
            inferred, given = inferred.as_power(), given.as_power()
        found.append(_without_overlaps(inferred, given))
    return found[0], found[1]


def _only(rows: ReadingRows, chosen: Flags) -> ReadingRows:
    """Return the chosen rows. For a structured array, `compress` is far quicker than indexing."""
    return rows if chosen.all() else rows.compress(chosen)


def _filled(rows: ReadingRows, time_s: Floats, name: str) -> Floats:
    """Return the last value that the rows give for each of their times, or NaN."""
    if len(rows) == len(time_s):
        return np.array(rows[name], dtype=float)
    rows = _only(rows, ~np.isnan(rows[name]))
    rows = _only(rows, np.diff(rows["time_s"], append=np.inf) > 0)
    values = np.full(len(time_s), np.nan)
    values[np.searchsorted(time_s, rows["time_s"])] = rows[name]
    return values


def _refuse_total(kept: TimedRows) -> None:
    """Raise InputFileError if the energies are a counter's."""
    rises_kwh = np.diff(kept.values[np.isfinite(kept.values)])
    rises, falls = np.count_nonzero(rises_kwh > 0), np.count_nonzero(rises_kwh < 0)
    if rises >= _RISES_OF_A_COUNTER * (1 + falls):  # A total falls too, when its meter is replaced.
        raise InputFileError(
            "energy_kwh keeps rising, as a total does. Give each interval's energy, or read it "
            "with `heatcast import --dataset` as a counter"
        )


def _check_repeats(kept: TimedRows, rows: ReadingRows, faults: Faults) -> None:
    """Note the rows that replace another value, or raise InputFileError for many."""
    filled = _only(rows, ~np.isnan(rows["kwh"]))
    differs = (np.diff(filled["time_s"]) == 0) & (filled["kwh"][1:] != filled["kwh"][:-1])
    if not differs.any():
        return
    replacing = kept.only(np.isin(kept.start_s, filled["time_s"][1:][differs]))
    if len(replacing.values) > tolerated(len(rows)):
        raise InputFileError(
            f"{counted(len(replacing.values), 'time has', 'times have')} two different readings, "
            f"first {iso(replacing.start_s[0])}. Keep one, or add up the parts of one load"
        )
    faults["conflicting"].append(replacing)


def _without_overlaps(first: TimedRows, second: TimedRows) -> TimedRows:
    """Return all rows in order, each cut off where the next begins, so that none counts twice."""
    if not len(second.values):
        return first
    both = np.hstack([first[:3], second[:3]])
    start_s, end_s, values = both[:, np.argsort(both[0], kind="stable")]
    end_s = np.minimum(end_s, np.append(start_s[1:], np.inf))
    return TimedRows(start_s, end_s, values).only(end_s > start_s)


def _is_too_faulty(screened: Screened, faults: Faults) -> bool:
    """Note the faulty rows, and return whether they are too many to trust the others."""
    found = {cause: faulty for cause, faulty in screened.faults.items() if faulty.any()}
    if not found:
        return False
    for cause, faulty in found.items():
        faults[cause].append(screened.rows.only(faulty))
    share = FaultShare()
    share.add(screened)
    return share.is_too_high(int(np.sum(screened.faults.get("over_limit", 0))))


def _refusal(screened: Screened, device: ListedDevice) -> str:
    gaps = {cause: faulty for cause, faulty in screened.faults.items() if cause != "export"}
    cause = max(gaps, key=lambda each: gaps[each].sum())
    rows = screened.rows.only(gaps[cause])
    text = CAUSES[cause].text
    if cause == "over_limit":
        text = f"are over {device.meter.max_kw:g} kW (is it in Wh?)"
    return (
        f"the readings of {counted(len(rows.values), 'row')} {text}, first at "
        f"{iso(rows.start_s[0])}. {CAUSES[cause].cure.rstrip('.')}"
    )


def _summed(load: TimedRows, temps: TimedRows) -> Hours:
    """Add up each hour's pieces of the rows."""
    (row, hour, piece_s), (temp_row, temp_hour, temp_s) = (
        hour_pieces(each.start_s, each.end_s) for each in (load, temps)
    )
    ends = [int(end) for each in (hour, temp_hour) if len(each) for end in (each.min(), each.max())]
    first = min(ends, default=0)
    slot, temp_slot = hour - first, temp_hour - first
    count = max(ends, default=-1) + 1 - first
    touched = np.zeros(count, dtype=bool)
    touched[slot] = touched[temp_slot] = True
    kept = slice(None) if touched.all() else touched  # A slice needs no copy.

    def total(of_slot: Ints, weights: Floats) -> Floats:
        return np.bincount(of_slot, weights, count)[kept].astype(float, copy=False)

    marks = marks_by_length(load.end_s - load.start_s)[row]

    def has(mark: Mark) -> Flags:
        flags = np.zeros(count, dtype=bool)
        flags[slot[marks & int(mark) > 0]] = True
        return flags[kept]

    return Hours(
        start_s=(first + touched.nonzero()[0]) * HOUR_S,
        energy_kwh=total(slot, load.values[row] * (piece_s / HOUR_S)),
        coverage=np.minimum(total(slot, piece_s) / HOUR_S, 1),
        temp_c=ratio(total(temp_slot, temps.values[temp_row] * temp_s), total(temp_slot, temp_s)),
        spread=has(Mark.SPREAD),
        spread_over_days=has(Mark.SPREAD_OVER_DAYS),
    )


def _open_hours(cause: str, spans: list[TimedRows], hours: Hours) -> Ints:
    """Return the hours since 1970 that have the fault, less gaps that other rows have filled."""
    start_s, end_s, _ = np.hstack([each[:3] for each in spans])
    faulty = np.unique(hour_pieces(start_s, np.maximum(end_s, start_s + 1))[1])
    if cause in (*_CORRECTIONS, "bad_time", "out_of_range", "placeholder"):
        return faulty
    filled = ~np.isnan(hours.temp_c) if cause in _OF_TEMPERATURES else hours.coverage >= 1
    return np.setdiff1d(faulty, hours.start_s[filled] // HOUR_S)


def _findings(
    cause: str, faulty_h: Ints, hours: Hours, device: ListedDevice
) -> tuple[Finding, ...]:
    sound = ~np.isnan(hours.temp_c) if cause in _OF_TEMPERATURES else hours.coverage > 0
    last_sound_h = hours.start_s[sound].max(initial=0) // HOUR_S

    def day(hour: int) -> str:
        return str(date_of(local_day(int(hour) * HOUR_S, device.place.zone)))

    return tuple(
        Finding(
            cause,
            day(span[0]),
            day(span[-1]),
            len(span),
            ongoing=bool(span[-1] >= last_sound_h) and cause not in _CORRECTIONS,
        )
        for span in np.split(faulty_h, np.flatnonzero(np.diff(faulty_h) > _ONE_FINDING_H) + 1)
    )
