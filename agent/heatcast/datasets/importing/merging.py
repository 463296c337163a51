"""Works out which of a device's new rows to add, and which stored ones they replace."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Flags, Floats, Ints
from heatcast.core.timestamps import iso
from heatcast.datasets.importing import loads
from heatcast.datasets.importing.device import DeviceImport, Note
from heatcast.datasets.importing.loads import END, KW, RAW, START
from heatcast.datasets.importing.store import STORED
from heatcast.datasets.parts import FAULTS
from heatcast.readings.counter import Sample
from heatcast.readings.hours.aggregate import hour_pieces
from heatcast.readings.hours.joining import CHANNEL_DISTANCE, can_bridge, energies_disagree
from heatcast.readings.limits import MAX_HOLD_S

StoredRows = NDArray[np.void]  # an array of STORED
_SAME = 1e-4  # Values are stored with six decimals.
_ENOUGH_HOURS = 12  # to tell whether two files have other temperatures


class Merged(NamedTuple):
    """Holds the changes to one device's rows."""

    added: StoredRows
    removed: StoredRows
    disagreement: str | None  # names stored values that stay, though the exports have others


def merged(stored: StoredRows, new: DeviceImport, max_kw: float, overwrite: bool) -> Merged:
    """Return the changes to the `stored` rows, which are in time order.

    A stored value stays, unless it was rejected, the new rows divide it more finely, or it differs
    and `overwrite` is set. So importing the same rows again changes nothing.
    """
    ends = set(new.ends)
    faults: set[Note] = {(cause, round(from_s), round(to_s)) for cause, from_s, to_s in new.faults}
    if not len(stored):
        return Merged(_rows(new.load, new.temp_hours, new.temp_c, ends, faults), stored, None)
    start_s, end_s = stored["time_s"], stored["time_s"] + stored["length_s"]
    has_value, is_ours = ~np.isnan(stored["kwh"]), stored["row"] >= 0
    load = _with_bridges(new, stored, max_kw, faults)
    outdated, differs, disagreement = _compared(stored, load)
    temp_differs, temp_disagreement = _compared_temps(stored, new)
    replaced = is_ours & (outdated | (differs & overwrite))
    removed = replaced | (is_ours & temp_differs & overwrite)
    if overwrite and not ((differs | temp_differs) & ~is_ours).any():
        disagreement = temp_disagreement = None

    # A row may go for its energy or its temperature, and the other is then written again.
    moved = stored[removed & ~replaced & has_value]
    staying = has_value & ~replaced
    load = loads.together(loads.without(load, start_s[staying], end_s[staying]), _as_load(moved))
    hours, temp_c = _hourly_temps(stored[removed])
    hours, first = np.unique(np.append(new.temp_hours, hours), return_index=True)
    temp_c = np.append(new.temp_c, temp_c)[first]
    fresh = ~np.isin(hours, _hourly_temps(stored[~removed])[0])

    for row in np.flatnonzero((stored["fault"] > 0) | ~np.isnan(stored["counter_kwh"])).tolist():
        note = FAULTS[stored["fault"][row]], start_s[row], end_s[row]
        end = start_s[row], stored["counter_kwh"][row]
        is_known = note in faults or end in ends
        faults.discard(note)
        ends.discard(end)
        # What an earlier file noted goes when another file replaces the values around it.
        is_inside = new.load.size and new.load[START, 0] <= start_s[row] <= new.load[END, -1]
        removed[row] |= bool(
            overwrite and replaced.any() and is_inside and not is_known and is_ours[row]
        )
    added = _rows(load, hours[fresh], temp_c[fresh], ends, faults)
    return Merged(added, stored[removed], disagreement or temp_disagreement)


def _with_bridges(
    new: DeviceImport, stored: StoredRows, max_kw: float, faults: set[Note]
) -> Floats:
    """Return the load, with its counter's rise from and to the nearest stored readings."""
    if not new.ends:
        return new.load
    counted = stored[~np.isnan(stored["counter_kwh"])]
    samples: list[Sample] = counted[["time_s", "counter_kwh"]].tolist()
    first, last = new.ends[0], new.ends[-1]
    before = [(each, first) for each in samples if each[0] <= first[0]][-1:]
    after = [(last, each) for each in samples if each[0] >= last[0]][:1]
    edges_s = _as_load(stored[~np.isnan(stored["kwh"])])[:RAW]
    found = [new.load]
    for earlier, later in before + after:
        (from_s, from_kwh), (to_s, to_kwh) = earlier, later
        if from_s == to_s or ((edges_s > from_s) & (edges_s < to_s)).any():
            continue
        if can_bridge(earlier, later, new.pace, max_kw):
            kw = (to_kwh - from_kwh) * HOUR_S / (to_s - from_s)
            found.append(loads.without(np.array([[from_s, to_s, kw, kw]]).T, *new.load[:RAW]))
        else:
            faults.add(("counter_reset", from_s, to_s))
    return loads.together(*found)


def _compared(stored: StoredRows, load: Floats) -> tuple[Flags, Flags, str | None]:
    """Flag the rows that the load improves on and those that differ, and word a real difference."""
    load = load[:, ~np.isnan(load[KW])]
    start_s, length_s, old_kwh = stored["time_s"], stored["length_s"], stored["sound_kwh"]
    covered_s, new_kwh = loads.within(load, start_s, start_s + length_s)
    covered = ~np.isnan(stored["kwh"]) & (covered_s > length_s - 0.5)
    distance_kwh = np.abs(new_kwh - old_kwh)
    new_length_s = np.append(load[END] - load[START], 0)[loads.span_at(load, start_s)]
    outdated = covered & np.isnan(old_kwh)
    finer = covered & (length_s > MAX_HOLD_S) & (new_length_s < length_s) & ~outdated
    for row in np.flatnonzero(finer).tolist():
        outdated[row] = not energies_disagree(old_kwh[row], distance_kwh[row], 0)
    differs = covered & ~outdated & (distance_kwh > _SAME)
    # A share of a longer span says little about a stored hour.
    rows = np.flatnonzero(covered & ~outdated & (new_length_s <= np.maximum(length_s, MAX_HOLD_S)))
    distances_kwh = distance_kwh[rows]
    if not energies_disagree(
        old_kwh[rows].sum(), distances_kwh.sum(), distances_kwh.max(initial=0)
    ):
        return outdated, differs, None
    row = rows[distances_kwh.argmax()]
    text = f"{old_kwh[row]:.4g} kWh at {iso(start_s[row])}, where the export has {new_kwh[row]:.4g}"
    return outdated, differs, text


def _compared_temps(stored: StoredRows, new: DeviceImport) -> tuple[Flags, str | None]:
    """Flag the rows whose temperature differs from the new one, and word a real difference."""
    hour = stored["time_s"] // HOUR_S
    place = np.searchsorted(new.temp_hours, hour)
    new_c = np.where(
        np.append(new.temp_hours, -1)[place] == hour, np.append(new.temp_c, 0)[place], np.nan
    )
    distance_c = np.abs(new_c - stored["temp_c"])
    # The first or last hour of a file may be the mean of only a part of it.
    hours, first = np.unique(hour[~np.isnan(distance_c)], return_index=True)
    hourly_c = distance_c[~np.isnan(distance_c)][first]
    if len(hours) < _ENOUGH_HOURS or np.median(hourly_c) <= CHANNEL_DISTANCE:
        return distance_c > _SAME, None
    row = np.nanargmax(distance_c)
    old = f"{stored['temp_c'][row]:.3g} °C at {iso(stored['time_s'][row])}"
    return distance_c > _SAME, f"{old}, where the export has {new_c[row]:.3g}"


def _as_load(rows: StoredRows) -> Floats:
    start_s, length_s = rows["time_s"], rows["length_s"].astype(float)
    kw = (rows[name] * HOUR_S / length_s for name in ("kwh", "sound_kwh"))
    return np.array([start_s, start_s + length_s, *kw])


def _hourly_temps(rows: StoredRows) -> tuple[Ints, Floats]:
    rows = rows[~np.isnan(rows["temp_c"])]
    row, hours, _ = hour_pieces(rows["time_s"], rows["time_s"] + rows["length_s"])
    return hours, rows["temp_c"][row]


def _rows(
    load: Floats, hours: Ints, temp_c: Floats, ends: set[Sample], faults: set[Note]
) -> StoredRows:
    """Return the rows to store. A temperature shares an energy's row if it holds throughout."""
    load = loads.by_the_hour(load)
    length_s = load[END] - load[START]
    own_c = np.full(len(length_s), np.nan)
    if len(hours) and len(length_s):
        span, hour, _ = hour_pieces(load[START], load[END])
        place = np.minimum(np.searchsorted(hours, hour), len(hours) - 1)
        piece_c = np.where(hours[place] == hour, temp_c[place], np.nan)
        first = np.flatnonzero(np.diff(span, prepend=-1))
        low_c, high_c = np.minimum.reduceat(piece_c, first), np.maximum.reduceat(piece_c, first)
        own_c = np.where(low_c == high_c, low_c, np.nan)
        alone = ~np.isin(hours, hour[~np.isnan(own_c)[span]])
        hours, temp_c = hours[alone], temp_c[alone]
    raw_kwh, kwh = load[RAW:] * length_s / HOUR_S
    found = [_filled(load[START], length_s, kwh=raw_kwh, sound_kwh=kwh, temp_c=own_c)]
    if len(hours):
        found.append(_filled(hours * HOUR_S, HOUR_S, temp_c=temp_c))
    if ends:
        time_s, total_kwh = np.array(sorted(ends)).T
        found.append(_filled(time_s, 0, counter_kwh=total_kwh))
    if faults:
        code, from_s, to_s = np.array(sorted((FAULTS.index(c), a, b) for c, a, b in faults)).T
        found.append(_filled(from_s, to_s - from_s, fault=code))
    if len(found) == 1:
        return found[0]
    rows = np.concatenate(found)
    return rows.take(np.argsort(rows["time_s"], kind="stable"))


def _filled(time_s: Floats | Ints, length_s: Floats | int, **fields: Floats) -> StoredRows:
    rows = np.zeros(len(time_s), STORED)
    empty = dict.fromkeys(("kwh", "sound_kwh", "temp_c", "counter_kwh"), np.nan)
    for name, values in {"time_s": time_s, "length_s": length_s, **empty, **fields}.items():
        rows[name] = values
    return rows
