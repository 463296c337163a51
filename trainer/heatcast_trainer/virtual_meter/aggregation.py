"""From 5-minute rows in any order to hours: sum each chunk, then merge each group of devices."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

import polars as pl

from heatcast.core.errors import InputFileError
from heatcast.core.parallel import each_result
from heatcast_trainer.virtual_meter.dialect import Dialect, survey
from heatcast_trainer.virtual_meter.hour_files import part_path, write_part
from heatcast_trainer.virtual_meter.partials import REPEATED, Partial, Piece, merge, sum_chunk
from heatcast_trainer.virtual_meter.rows import Skipped

PARTIAL_ROWS_PER_MERGE = 50_000


@dataclass(frozen=True)
class Aggregated:
    parts: list[list[str]]  # the devices in each part
    rows: int
    skipped: dict[str, Skipped]


def aggregate(path: Path, scratch: Path, hours_folder: Path) -> Aggregated:
    dialect, chunks = survey(path)
    sum_up = partial(sum_chunk, dialect, scratch)
    partials = list(each_result(sum_up, [(c, None) for c in chunks], "reading", threaded=True))
    _refuse_if_mostly_bad(dialect, partials)
    parts, taken = _merge_all(partials, hours_folder)
    if len(taken):
        again = [(chunks[n], rows.drop("chunk")) for (n,), rows in taken.group_by("chunk")]
        redone = list(each_result(sum_up, again, "dropping repeats", threaded=True))
        for (chunk, _), without_repeats in zip(again, redone, strict=True):
            partials[chunk.number] = without_repeats
        parts, _ = _merge_all(partials, hours_folder)
    return Aggregated(parts, sum(each.rows for each in partials), _skipped(dialect, partials))


def _merge_all(partials: Sequence[Partial], folder: Path) -> tuple[list[list[str]], pl.DataFrame]:
    totals: Counter[str] = Counter()
    for run in (run for each in partials for run in each.runs):
        totals[run.device_id] += run.records
    parts: list[list[str]] = []
    part_of, room = {}, 0
    for id in sorted(totals):
        if room <= 0:
            parts.append([])
            room = PARTIAL_ROWS_PER_MERGE
        parts[-1].append(id)
        part_of[id], room = len(parts) - 1, room - totals[id]

    pieces: list[list[Piece]] = [[] for _ in parts]
    for each in partials:
        start = 0
        for part, runs in groupby(each.runs, lambda run: part_of[run.device_id]):
            pieces[part].append(piece := Piece(each.path, start, list(runs)))
            start += sum(run.records for run in piece.runs)
    for earlier in folder.iterdir():
        earlier.unlink()
    work = [(part_path(folder, number), some) for number, some in enumerate(pieces)]
    return parts, pl.concat(each_result(_merge_to_file, work, "merging", threaded=True))


def _merge_to_file(work: tuple[Path, list[Piece]]) -> pl.DataFrame:
    path, pieces = work
    hours, taken = merge(pieces)
    write_part(hours, path)
    return taken


def _skipped(dialect: Dialect, partials: Sequence[Partial]) -> dict[str, Skipped]:
    """With line numbers of the whole file."""
    found: dict[str, Skipped] = {}
    first_line = dialect.header_line + 1
    for each in partials:
        for fault, skipped in each.skipped.items():
            found.setdefault(
                fault, Skipped(0, first_line + skipped.first_line)
            ).rows += skipped.rows
        first_line += each.lines
    return found


def _refuse_if_mostly_bad(dialect: Dialect, partials: Sequence[Partial]) -> None:
    """Then the file is being misread, and the rows that passed did so by chance."""
    skipped, good = _skipped(dialect, partials), sum(each.rows for each in partials)
    skipped.pop(REPEATED, None)
    if (bad := sum(each.rows for each in skipped.values())) > good / 3:
        fault, worst = max(skipped.items(), key=lambda item: item[1].rows)
        raise InputFileError(
            f"{dialect.path}: {bad:,} of {bad + good:,} rows are bad, most of them like "
            f"line {worst.first_line}: {fault}"
        )
    if not good:
        raise InputFileError(f"{dialect.path} holds no rows")
