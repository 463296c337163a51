"""Takes the units and times that a file declares, and refuses options that contradict them."""

import math
from collections.abc import Iterable
from itertools import product
from zoneinfo import ZoneInfo

import numpy as np

from heatcast.core import units
from heatcast.core.errors import HeatcastError, InputFileError, reported_as
from heatcast.core.timestamps import DAY_S, offsets_s, parse_time
from heatcast.readings.series import ColumnSpec
from heatcast.tables.base.names import Stamps, column_key, stated_unit
from heatcast.tables.base.table import Table
from heatcast.tables.time.find_times import Timed

_UNIT_COLUMNS = ("unit", "units", "uom", "unitofmeasure", "einheit", "eenheid", "unité")


def column_unit(table: Table, index: int, spec: ColumnSpec, trust_option: bool) -> str | None:
    """Return the unit of a column's numbers, with its factor, from the file and from `--column`."""
    signal, title = spec.signal, table.header[index]
    factor, unit = units.split_factor(spec.unit)
    if not (trust_option and unit):
        row_of_units = [f"({text})" for text in table.samples[index][:1]]
        titles = [title, *row_of_units, *_units_beside(table, index), *_units_above(table)]
        declared_signal, declared = _declared_unit(titles, signal)
        declared_factor, declared_name = units.split_factor(declared)
        # A factor in the option adds to what the name says, unless the name has one too.
        if declared and (
            declared_signal != signal
            or units.conversion(signal, unit or declared_name)
            != units.conversion(signal, declared_name)
            or (factor and declared_factor and factor != declared_factor)
            or (unit and not factor and (declared_factor or 1) > 1)  # MWh counts as 1000kWh.
        ):
            raise InputFileError(
                f"{table.path} says that {title!r} is in {declared}, but --column says {signal}:"
                f"{spec.unit or ''}. Give --column '{spec.column}={declared_signal}:{declared}'"
                ", or if the file is wrong, --trust-units"
            )
        factor, unit = factor or declared_factor, unit or declared_name
    if (divisor := table.divisors.get(index, 1)) != 1:
        if factor and not math.isclose(factor * divisor, 1) and not trust_option:
            raise InputFileError(
                f"{table.path} says that {title!r} is to be divided by {divisor:g}, but its unit "
                f"has the factor {factor:g}. Leave that out, or if the file is wrong, give "
                "--trust-units"
            )
        factor = factor or 1 / divisor
    with reported_as(HeatcastError, f"--column {spec.column}={signal}: ", ValueError):
        units.conversion(signal, unit)
    return f"{np.format_float_positional(factor, 9, trim='-')}{unit or ''}" if factor else unit


def _declared_unit(titles: list[str], signal: str) -> tuple[str, str | None]:
    """Return the signal and the unit that these titles declare.

    The signal may differ from the given one, as where power was taken for energy.
    """
    electric = [units.ENERGY, units.POWER] if signal in units.ELECTRIC_SIGNALS else []
    for each, text in product([signal, *electric], titles):
        if unit := stated_unit(text, each):
            return each, unit
    return signal, None


def refuse_contradicted_times(timed: Timed, zone: ZoneInfo | None, stamps: Stamps | None) -> None:
    """Compare the time column's name with `--timezone` and `--stamps`, where those are given."""
    column = f"{timed.table.path} says that the times in {timed.times.title!r} are"
    declared_s = timed.times.stated_offset_s
    if zone and not math.isnan(declared_s):
        january_s, _ = parse_time("2025-01-15")
        if any(offsets_s(january_s + day * DAY_S, zone)[0] != declared_s for day in (0, 180)):
            raise InputFileError(
                f"{column} in UTC{declared_s / 3600:+g}, but --timezone says {zone}. Leave the "
                "option out, or if it is the file that is wrong, add --ignore-offsets"
            )
    if stamps and timed.stamps and stamps != timed.stamps and not timed.spans:
        raise InputFileError(
            f"{column} an interval's {timed.stamps}, but --stamps says {stamps}. Leave "
            "the option out, or choose another column with --time"
        )


def unit_column(table: Table, index: int) -> int | None:
    """Return the column of units to the right of a column, if there is one."""
    beside = table.header[index + 1 : index + 2]
    return index + 1 if beside and column_key(beside[0]) in _UNIT_COLUMNS else None


def refuse_mixed_units(table: Table, index: int, texts: Iterable[str]) -> set[str]:
    """Return the unit that these cells of a column of units give, if any, or raise for several."""
    found = {text.casefold() for text in texts} - units.NO_VALUE_WORDS
    if len(found) > 1:
        raise InputFileError(
            f"{table.path} has rows in {' and '.join(sorted(found)[:5])}; choose among them with "
            f"--where '{table.header[index]}={min(found)}'"
        )
    return found


def _units_beside(table: Table, index: int) -> list[str]:
    """Return the unit that a column of units gives, written as in a column's name."""
    if (column := unit_column(table, index)) is None:
        return []
    return [f"({text})" for text in refuse_mixed_units(table, column, table.samples[column])]


def _units_above(table: Table) -> list[str]:
    """Return the unit that a title line such as "Unit;kWh" gives, likewise."""
    if len(table.header) > 2:  # It is then unclear which column is meant.
        return []
    pairs = ((key.partition("(")[0], value) for key, value in table.title_values())
    return [f"({value})" for key, value in pairs if column_key(key) in _UNIT_COLUMNS]
