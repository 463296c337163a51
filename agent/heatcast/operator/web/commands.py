"""Builds the commands that the page offers for pasting into a shell."""

import shlex
from pathlib import Path

# Of a PostgreSQL URL's parameters, these say where and how to connect, and hold no secret.
_PUBLIC = ("host", "hostaddr", "port", "dbname", "user", "service", "passfile")
_PUBLIC_TLS = ("sslmode", "sslrootcert", "sslcert", "sslkey")


def command(db: str, words: str, *names: str) -> str:
    """Return a command line for this database, quoted for a shell.

    `words` are a command of heatcast and its options. `names` may be any text.
    """
    end_of_options = ["--"] if any(name.startswith("-") for name in names) else []
    return shlex.join(
        ["heatcast", *words.split(), "--db", _public_location(db), *end_of_options, *names]
    )


def _public_location(db: str) -> str:
    """Return a path that works from any folder, or a URL without its password."""
    if "://" not in db:
        return str(Path(db).absolute())
    scheme, _, rest = db.partition("://")
    login, at, rest = rest.rpartition("@")
    place, _, query = rest.partition("?")
    kept = [each for each in query.split("&") if each.partition("=")[0] in _PUBLIC + _PUBLIC_TLS]
    return f"{scheme}://{login.partition(':')[0]}{at}{place}{'?' if kept else ''}{'&'.join(kept)}"
