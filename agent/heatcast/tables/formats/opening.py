"""Opens the table in a CSV, Excel or Parquet file."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from heatcast.core.errors import InputFileError, reported_as
from heatcast.tables.base.table import CHUNK_CELLS, Chunk, Table
from heatcast.tables.base.text import DEFAULT_ENCODING, read_text
from heatcast.tables.formats.csv_file import streamed_table, table_in

MAX_BYTES = 256 * 2**20  # of a CSV file that is held in memory
PARQUET_ENDINGS = (".parquet", ".pq")
WORKBOOK_ENDINGS = (".xlsx", ".xlsm")
_UNREAD_ENDINGS = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".7z", ".bz2", ".xz", ".zst")


def open_table(
    path: Path,
    *choices: Sequence[str],
    streamed: bool = False,
    encoding: str = DEFAULT_ENCODING,
    whole: bool = False,
) -> Table:
    """Open the table whose header has all names of one of `choices`, below any title lines.

    Unless it is `streamed`, it stays as it was when it was opened, even if the file is replaced.
    With `whole`, it also has a workbook's columns beyond the last heading.
    """
    if path.suffix.lower() in PARQUET_ENDINGS:
        return _parquet_table(path)
    if path.suffix.lower() in WORKBOOK_ENDINGS:
        # openpyxl takes a while to load.
        from heatcast.tables.formats.xlsx_file import workbook_table

        table = workbook_table(path, *choices, whole=whole)
        return table if streamed else table.in_memory()
    refuse_packed(path)
    if streamed and path.is_file():  # A pipe can be read only once.
        return streamed_table(path, encoding, *choices)
    return table_in(path, read_text(path, MAX_BYTES, encoding), *choices)


def refuse_packed(path: Path) -> None:
    """Raise InputFileError for a workbook or an archive, where text is wanted."""
    if path.suffix.lower() in (*WORKBOOK_ENDINGS, *_UNREAD_ENDINGS):
        raise InputFileError(f"{path}: save or unpack it as CSV")


def _parquet_table(path: Path) -> Table:
    import pyarrow
    import pyarrow.parquet

    unreadable = (OSError, pyarrow.ArrowException)
    with reported_as(InputFileError, f"cannot read {path}: ", *unreadable):
        file = pyarrow.parquet.ParquetFile(path)
    header = file.schema_arrow.names

    def chunks(wanted: Collection[int]) -> Iterator[Chunk]:
        first_row = 1
        with reported_as(InputFileError, f"cannot read {path}: ", *unreadable):
            names = [header[index] for index in wanted]
            for batch in file.iter_batches(CHUNK_CELLS // len(names) + 1, columns=names):
                texts = (batch[name].cast(pyarrow.string()).fill_null("") for name in names)
                cells = dict(zip(wanted, (each.to_pylist() for each in texts), strict=True))
                yield Chunk(range(first_row, first_row := first_row + len(batch)), cells)

    return Table(path, header, None, chunks)
