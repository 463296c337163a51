"""Converts between users' CSV files and polars."""

from pathlib import Path

import polars as pl

from heatcast.core.atomic import write_atomically
from heatcast.tables.base.table import Table
from heatcast.tables.base.text import as_text
from heatcast.tables.columns.numbers import read_numbers


def number_column(table: Table, name: str) -> pl.Series:
    """Return a table's column as numbers, with null where a cell is empty."""
    return pl.Series(read_numbers(table, name), nan_to_null=True)


def text_column(table: Table, name: str) -> pl.Series:
    return pl.Series([text for _, text in table.cells(name)], dtype=pl.String)


def write_frame(rows: pl.DataFrame, path: Path, decimals: int) -> None:
    """Write a frame as CSV, whole or not at all, with no text that would run as a formula."""
    rows = rows.with_columns(
        texts.replace({text: as_text(text) for text in texts.drop_nulls().unique()})
        for texts in rows.select(pl.col(pl.String))
    )
    text = rows.write_csv(float_precision=decimals, datetime_format="%Y-%m-%dT%H:%M:%SZ")
    write_atomically(path, text.encode())
