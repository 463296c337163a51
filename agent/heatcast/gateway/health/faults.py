"""Words the faults that a pump's sources have shown in its stored hours, with their cures."""

from collections.abc import Sequence
from typing import NamedTuple

from heatcast.core.aggregates import HOUR_S, Mark
from heatcast.core.findings import CAUSES
from heatcast.gateway.store.combine import CLEARLY_RAN_KWH, DISAGREEING_HOURS, fault_of
from heatcast.gateway.store.hours import HourRow

# These are by cause, which is also the code of the problem.
SYMPTOMS = {
    "power_reads_zero": "A source read 0 while the pump ran.",
    "clamp_reversed": "A source read negative power.",
    "counter_restarts": "A counter restarted several times an hour.",
    "sources_disagree": "Two sources disagreed on how much the pump drew.",
}


class Fault(NamedTuple):
    code: str
    text: str
    ongoing: bool  # The pump has not run for a sound hour since.


def source_faults(rows: Sequence[HourRow]) -> list[Fault]:
    """Return each fault that these hours show."""
    ongoing: dict[str, bool] = {}
    for _, kwh, covered_s, marks, _ in rows:
        if code := fault_of(kwh, marks):
            ongoing[code] = True
        elif covered_s == HOUR_S and kwh >= CLEARLY_RAN_KWH:
            ongoing = dict.fromkeys(ongoing, False)
    if sum(bool(marks & Mark.CONTRADICTED) for _, _, _, marks, _ in rows) < DISAGREEING_HOURS:
        ongoing.pop("sources_disagree", None)
    return [
        Fault(code, f"{SYMPTOMS[code]} {CAUSES[code].cure}", is_ongoing)
        for code, is_ongoing in ongoing.items()
    ]
