"""Writes numbers with the right form of their noun."""


def counted(number: int, one: str, several: str = "") -> str:
    """Return text such as "1 day" or "1,200 days". Give `several` where adding an s will not do."""
    return f"{number:,} {one if number == 1 else several or one + 's'}"
