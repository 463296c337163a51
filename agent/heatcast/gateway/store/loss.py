"""Tells a database that was emptied or deleted from a first start. To SQLite they are the same."""

import logging
from contextlib import suppress
from pathlib import Path

from heatcast.core.atomic import sync_folder

log = logging.getLogger(__name__)

# These are empty files in the state folder. A rename makes the second, so it works on a full disk
# too.
_MARKER = "database-exists"
_NOTICE = "database-was-lost"


def note_database(state_dir: Path) -> None:
    """Remember that this folder has a database. Its tables must be on the disk already."""
    if not (state_dir / _MARKER).exists():
        with suppress(OSError):  # The next opening tries again.
            (state_dir / _MARKER).touch()


def note_fresh_start(state_dir: Path) -> None:
    """Leave a lasting notice if the folder has had a database before."""
    if (state_dir / _MARKER).exists():
        (state_dir / _MARKER).replace(state_dir / _NOTICE)
        sync_folder(state_dir)
        log.error("%s", notice(state_dir))


def note_restored(state_dir: Path) -> None:
    """Remove the notice of a lost database, since a backup has made up for it."""
    (state_dir / _NOTICE).unlink(missing_ok=True)
    note_database(state_dir)


def notice(state_dir: Path) -> str | None:
    """Return what to tell the user, if a database was lost."""
    if not (state_dir / _NOTICE).exists():
        return None
    return (
        "The database was found empty or missing, so its history is lost and a new one was "
        f"started. Run `heatcast restore`, or import readings and remove {state_dir / _NOTICE}."
    )
