"""Turns a device's kind and location into the virtual meter's categories."""

import re
from typing import NamedTuple

CATEGORY_NAMES = ("deviceType", "x3", "voivodeship", "distributor", "type_by_distributor")

# These are read from a map, and so are approximate: the networks' borders cross those of the
# voivodeships.
_VOIVODESHIPS = {
    "tauron": "dolnoslaskie opolskie slaskie malopolskie",
    "pge": "podlaskie lubelskie podkarpackie swietokrzyskie lodzkie mazowieckie",
    "energa": "pomorskie warminsko-mazurskie kujawsko-pomorskie",
    "enea": "lubuskie wielkopolskie zachodniopomorskie",
}
_DISTRIBUTORS = {name: owner for owner, names in _VOIVODESHIPS.items() for name in names.split()}
_PLAIN_LETTERS = str.maketrans("ąćęłńóśźż", "acelnoszz")


class Labels(NamedTuple):
    """Holds a device's labels, as a file or a configuration gives them."""

    device_type: str | int | None = None
    x3: str | int | None = None
    voivodeship: str | None = None

    def categories(self) -> dict[str, str | None]:
        """Return a normalised value, or None, for each of `CATEGORY_NAMES`."""
        device_type, x3, voivodeship = map(_plain, self)
        distributor = _DISTRIBUTORS.get(voivodeship or "")
        both = device_type and distributor and f"{device_type} {distributor}"
        values = (device_type, x3, voivodeship, distributor, both)
        return dict(zip(CATEGORY_NAMES, values, strict=True))


def _plain(label: str | int | None) -> str | None:
    """Return a label normalised, so that "Łódzkie" is "lodzkie" and a spreadsheet's 19.0 is 19."""
    text = "" if label is None else str(label).strip().casefold().translate(_PLAIN_LETTERS)
    return re.sub(r"^(\d+)[.,]0+$", r"\1", text) or None
