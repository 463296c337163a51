"""Lists what can be wrong with a pump's readings, with the words and the cure for each cause."""

from typing import NamedTuple


class Cause(NamedTuple):
    """Describes one kind of finding."""

    text: str  # completes "The readings ..."
    cure: str
    hides_load: bool  # whether the pump may have drawn more than the forecast knows


CAUSES = {
    "too_low": Cause("are about a thousand times too low", "Check their unit.", True),
    "too_high": Cause("are far too high", "Check their unit.", True),
}
