"""Every scenario."""

from support.power_cuts.maintenance import Maintenance
from support.power_cuts.scenarios import Collecting, ModelSwap, Outbox, Readings, Salvage

SCENARIOS = (Readings, Outbox, Collecting, ModelSwap, Salvage, Maintenance)
