"""What commands print for people: progress and tables."""

import logging


def show_progress(package: str) -> None:
    """Print a package's log from INFO up, with the time of each line."""
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S", force=True
    )
    logging.getLogger(package).setLevel(logging.INFO)


def table(rows: list[list[str]], right: range = range(0)) -> str:
    """Align columns; those in `right` to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if i in right else cell.ljust(width)
            for i, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )
