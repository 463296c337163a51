"""Writes numbers with the right form of their noun."""

_NAMED_IN_A_NOTE = 5  # so that a note stays about a line long


def counted(number: int, one: str, several: str = "") -> str:
    """Return text such as "1 day" or "1,200 days". Give `several` where adding an s will not do."""
    return f"{number:,} {one if number == 1 else several or one + 's'}"


def first_few(names: list[str]) -> str:
    """Return the first few names in one line, with the count of the rest."""
    text = ", ".join(names[:_NAMED_IN_A_NOTE])
    others = len(names) - _NAMED_IN_A_NOTE
    return f"{text} and {others:,} more" if others > 0 else text
