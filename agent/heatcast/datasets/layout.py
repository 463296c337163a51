"""Finds a dataset's files in its folder, whatever the case and the ending of their names."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from heatcast.core.errors import InputFileError
from heatcast.datasets.parts import has_readings

# Such files do not count as readings unless they have rows: .DS_Store, Spark's _metadata, Excel's
# lock on an open workbook, and what Windows keeps about a folder or a download.
LEFT_BY_PROGRAMS = re.compile(r"(?i)([._]|~\$).*|desktop\.ini|thumbs\.db|.*:zone\.identifier")
# Windows hides a name's ending, so people type it a second time.
_ENDINGS = r"(\.(csv|tsv|txt|gz|xlsx|xlsm|parquet|pq))+"


def table_path(folder: Path, name: str) -> Path:
    """Return the path of the table `devices` or `climate`, which need not exist."""
    found = sorted(
        path for path in _entries(folder) if re.fullmatch(name + _ENDINGS, path.name.lower())
    )
    # The CSV file may have been saved from a workbook beside it.
    found = [path for path in found if path.name.lower() == f"{name}.csv"] or found
    if len(found) > 1:
        raise InputFileError(f"{folder} has {' and '.join(p.name for p in found)}; keep one")
    return found[0] if found else folder / f"{name}.csv"


def is_part(folder: Path, path: Path) -> bool:
    """Return whether a file at `path` counts as readings of the dataset in `folder`."""
    folder, path = folder.resolve(), path.resolve()
    return path.is_relative_to(folder) and _is_readings(path.relative_to(folder).parts[0])


def parts(folder: Path) -> list[Path]:
    """Return the files whose names begin with "readings", and all files in such folders."""
    return sorted(
        path for entry in _entries(folder) if _is_readings(entry.name) for path in _files(entry)
    )


def passed_over(folder: Path, encoding: str) -> Iterator[str]:
    """Yield a message for each other file or folder that seems to hold readings or a climate."""
    known = [table_path(folder, name) for name in ("devices", "climate")]
    for entry in sorted(_entries(folder)):
        name = entry.name.lower()
        if _is_readings(name) or entry in known or LEFT_BY_PROGRAMS.fullmatch(name):
            continue
        if name.startswith(("devices", "climate")) and not name.endswith(".xlsx"):
            yield f"{entry} is not read; only {name[:7]}.csv is"
            continue
        with suppress(OSError):
            files = sorted(entry.iterdir()) if entry.is_dir() else [entry]
            tables = [path for path in files if re.search(_ENDINGS + "$", path.name.lower())]
            if any(has_readings(path, encoding) for path in tables[:1] if path.is_file()):
                yield f"{entry} has readings but is not read; to use them, move it into readings/"


def _is_readings(name: str) -> bool:
    return name.lower().startswith("readings")


def _entries(folder: Path) -> list[Path]:
    return list(folder.iterdir()) if folder.is_dir() else []


def _files(entry: Path) -> list[Path]:
    if not entry.is_dir():
        return [entry]
    walk = os.walk(entry, onerror=_refuse, followlinks=True)
    return [Path(parent, name) for parent, _, names in walk for name in names]


def _refuse(error: OSError) -> None:
    raise error
