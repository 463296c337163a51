"""Counts the rows that repeat a time, and explains why they do where they disagree."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from heatcast.core.errors import InputFileError
from heatcast.core.plural import counted
from heatcast.core.timestamps import iso
from heatcast.readings.limits import TOLERATED_ROWS, tolerated
from heatcast.readings.read.cells import Origin
from heatcast.readings.read.gathering import ColumnRows
from heatcast.readings.read.sorting import RawRows, superseded
from heatcast.readings.read.sources import Source
from heatcast.tables.columns.times import is_time, is_time_of_day

_MOST_VALUES = 1000  # No more different values are counted in a column.
_LEAST_TIMES_OF_DAY = 23
_DEVICE = re.compile(r"device|meter|serial|pump|z[aä]e?hl|(\b|_)(id|ean|mpan|pod|cups)\b", re.I)


def note_repeats(column: ColumnRows, origins: Sequence[Origin], later_file_wins: bool) -> None:
    """Count the rows that are left out, by reason. Raise InputFileError if they are too many."""
    name = column.series.spec.column
    total = repeated = within = between = 0
    examples: dict[str, RawRows] = {}  # a pair of rows with one time, for each kind
    for rows in map(column.rows.read, column.rows.buckets):
        total += len(rows)
        if not (again := superseded(rows)).any():
            continue
        differs = again & (np.abs(np.diff(rows["value"], append=0)) > 0)
        other_file = np.diff(rows["source"], append=0) != 0
        kinds = {
            "repeated": again & ~other_file,
            "within": differs & ~other_file,
            "between": differs & other_file,
        }
        for kind, found in kinds.items():
            if found.any():
                examples.setdefault(kind, rows[found.argmax() :][:2])
        column.series.faults["conflicting"].append(rows["time_s"][differs])
        repeated += int(again.sum())
        within += int(kinds["within"].sum())
        between += int(kinds["between"].sum())

    if not later_file_wins and between > min(tolerated(total), TOLERATED_ROWS):
        one, other = (origins[each].path for each in examples["between"]["source"])
        raise InputFileError(
            f"{one} and {other} disagree about {name!r} in {counted(between, 'row')}, first at "
            f"{iso(examples['between']['time_s'][0])}. If they are parts of one load, such as "
            "phases, give --sum. If one corrects the other, import it afterwards with --overwrite"
        )
    # A file that was joined to itself repeats half of its rows; dates without times repeat more.
    if within > tolerated(total) or ("repeated" in examples and repeated > max(0.7 * total, 10)):
        pair = examples.get("within", examples["repeated"])
        raise _repeated_times_error(name, origins[pair["source"][0]], pair, within or repeated)
    replaced = within + between
    column.series.skipped += Counter(
        {"repeated": repeated - replaced, "replaced by a later row of the same time": replaced}
    )


def _repeated_times_error(name: str, origin: Origin, pair: RawRows, count: int) -> InputFileError:
    problem = (
        f"{origin.path}: {count:,} rows of {name!r} repeat a time, first on lines "
        f"{pair['line'][0]} and {pair['line'][1]}"
    )
    if origin.reopen is None:
        return InputFileError(problem)
    if not (distinguishing := _distinguishing_column(origin.reopen(), pair["line"].tolist())):
        return InputFileError(
            f"{problem}, and no column tells them apart. Put their time of day, written like "
            "14:00, in or beside the date's column. If they are from several meters, give each "
            "a file of its own"
        )
    title, values = distinguishing
    advice = f"Choose rows with --where '{title}={values[0]}', and repeat that for alternatives"
    if _DEVICE.search(title):
        advice += ". A file of several devices takes --dataset and --id"
    elif len(values) >= _LEAST_TIMES_OF_DAY and all(value[0].isdigit() for value in values):
        advice = f"If these are times of day, write them like 14:00. If not, c{advice[1:]}"
    listed = ", ".join(values[:10]) + (" and more" if len(values) > 10 else "")
    return InputFileError(f"{problem}. The column {title!r} tells them apart: {listed}. {advice}")


def _distinguishing_column(source: Source, lines: list[int]) -> tuple[str, list[str]] | None:
    """Return the title and values of the column that best tells two lines apart, if any does.

    Of the columns in which they differ, that is the one with the fewest values.
    """
    table = source.timed.table
    used = {source.timed.times.index, *(column.numbers.index for column in source.columns)}
    values: dict[int, dict[str, None]] = {i: {} for i in range(len(table.header)) if i not in used}
    on_lines: dict[int, dict[int, str]] = {index: {} for index in values}
    for chunk in table.chunks([*values, source.timed.times.index]):
        rows = [row for row, line in enumerate(chunk.lines) if line in lines]
        for index, seen in values.items():
            on_lines[index] |= {chunk.lines[row]: chunk.cells[index][row] for row in rows}
            if len(seen) < _MOST_VALUES:
                seen |= dict.fromkeys(filter(None, chunk.cells[index]))
    differing = [
        index
        for index, cells in on_lines.items()
        if len(set(cells.values())) > 1
        and table.header[index]
        and not is_time_of_day(min(cells.values()))
        and (min(cells.values()).isdigit() or not is_time(min(cells.values())))
    ]
    if not differing:
        return None
    # A remark such as "estimated" has few values too, but is seldom filled or named like a device.
    index = min(
        differing,
        key=lambda i: (
            "" in on_lines[i].values(),
            not _DEVICE.search(table.header[i]),
            len(values[i]),
        ),
    )
    return table.header[index], list(values[index])
