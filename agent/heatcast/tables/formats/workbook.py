"""Opens an Excel workbook, and gives its sheets' cells as text."""

import io
import re
import shutil
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import AbstractContextManager
from datetime import datetime, time, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl
from openpyxl.worksheet.formula import ArrayFormula

from heatcast.core.errors import InputFileError, reported_as
from heatcast.tables.base.text import read_bytes, refuse_over

_MAX_PACKED_BYTES = 64 * 2**20
_MAX_UNPACKED_BYTES = 2**30  # a full sheet with twenty columns
_MAX_ROWS = 2**24  # more than fit in that size
_START_BYTES = 2**20  # of a part, which hold its namespaces
_STRICT_NAMESPACE = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")
_USUAL_NAMESPACE = rb"http://schemas.openxmlformats.org/\1/2006/"
_OLDER_FORMAT = b"\xd0\xcf\x11\xe0"  # starts an .xls, and any workbook with a password

# openpyxl warns of styles and extensions, which mean nothing here.
warnings.filterwarnings("ignore", module="openpyxl")


class Row(NamedTuple):
    line: int
    cells: list[str]  # up to the last that holds anything
    uncalculated: list[int]  # the indices of formulas without a saved value, whose cells are empty


class Workbook:
    """Holds a workbook's packed content. Its sheets are read anew each time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._content = read_bytes(path, _MAX_PACKED_BYTES)
        if self._content.startswith(_OLDER_FORMAT):
            raise InputFileError(f"{path} has a password or is an .xls; save it as a plain .xlsx")
        with self._reading():
            archive = zipfile.ZipFile(io.BytesIO(self._content))
        refuse_over(path, sum(part.file_size for part in archive.infolist()), _MAX_UNPACKED_BYTES)
        with self._reading():
            index = b"".join(
                _start(archive, name)
                for name in archive.namelist()
                if name.endswith("workbook.xml")
            )
            if _STRICT_NAMESPACE.search(index):
                self._content = _with_usual_namespaces(archive)
            self._formulas = self._load(data_only=False)
        # Programs that cannot calculate save a 0 for each formula, and leave the rest to Excel.
        self._placeholders = (None, 0) if b'fullCalcOnLoad="1"' in index else (None,)
        self.visible = {
            sheet.title: sheet.sheet_state == "visible" for sheet in self._formulas.worksheets
        }

    def rows(self, title: str) -> Iterator[Row]:
        """Yield a sheet's rows that hold anything."""
        results = self._results(title)
        with self._reading():
            for line, values in enumerate(self._formulas[title].values, 1):
                if line > _MAX_ROWS:
                    raise ValueError(f"it is over the limit of {_MAX_ROWS:,} rows")
                if values.count(None) < len(values):
                    yield self._row(line, _trimmed(values), results)

    def _row(self, line: int, values: list[Any], results: Iterator[tuple[int, Any]]) -> Row:
        uncalculated = []
        if formulas := [index for index, value in enumerate(values) if _is_formula(value)]:
            saved = next(cells for each, cells in results if each == line)
            for index in formulas:
                values[index] = saved[index].value
                # A formula whose result is empty text has no value either.
                if values[index] in self._placeholders and saved[index].data_type != "str":
                    values[index] = None
                    uncalculated.append(index)
        return Row(line, list(map(_as_text, values)), uncalculated)

    def _results(self, title: str) -> Iterator[tuple[int, Any]]:
        """Yield the rows with formulas' saved values. openpyxl gives either those or formulas."""
        yield from enumerate(self._values[title].iter_rows(), 1)

    @cached_property
    def _values(self) -> Any:
        return self._load(data_only=True)

    def _load(self, data_only: bool) -> Any:
        book: Any = openpyxl.load_workbook(
            io.BytesIO(self._content), read_only=True, data_only=data_only, keep_links=False
        )
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Many programs state a wrong size, which would cut it short.
        return book

    def _reading(self) -> AbstractContextManager[None]:
        # For a damaged workbook, openpyxl lets through whatever its XML and zip readers raise.
        return reported_as(InputFileError, f"cannot read {self.path} as a workbook: ", Exception)


def _start(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as part:
        return part.read(_START_BYTES)


def _with_usual_namespaces(strict: zipfile.ZipFile) -> bytes:
    """Return a Strict Open XML workbook with the only namespaces that openpyxl knows."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as usual:
        for name in strict.namelist():
            with strict.open(name) as old, usual.open(name, "w") as new:
                new.write(_STRICT_NAMESPACE.sub(_USUAL_NAMESPACE, old.read(_START_BYTES)))
                shutil.copyfileobj(old, new)
    return content.getvalue()


def _trimmed(values: tuple[Any, ...]) -> list[Any]:
    """Return a row without its last empty cells, of which formatting can leave thousands."""
    filled = len(values) - values.count(None)
    end = filled
    while end - values[:end].count(None) < filled:
        end = filled + values[:end].count(None)
    return list(values[:end])


def _is_formula(value: object) -> bool:
    return value.startswith("=") if isinstance(value, str) else isinstance(value, ArrayFormula)


def _as_text(value: object) -> str:
    """Return a cell as text, with times rounded to the second.

    Excel keeps times as fractions of a day, which are not exact. From 24:00 on, a time of day is
    a date just after the workbook's day 0, which is at the start of 1900 or of 1904.
    """
    if isinstance(value, datetime) and value.year <= 1904:
        day_0 = datetime(1904, 1, 1) if value.year == 1904 else datetime(1899, 12, 31)
        value = value - day_0 if value >= day_0 else value.time()
    if isinstance(value, time):
        value = datetime.combine(datetime.min, value) - datetime.min
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    if isinstance(value, datetime):
        rounded = value + timedelta(seconds=0.5)
        return rounded.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    return "" if value is None else str(value)
