"""A short run of simulated power cuts. tests/benchmarks/power_cuts.py makes the long one."""

import pytest

from support.power_cuts import cut_power
from support.power_cuts.catalogue import SCENARIOS

CUTS = 100
# By scenario: words of the failure that syncing is there to prevent.
LOSSES = {
    "Readings": "in hour",
    "Outbox": "a sequence number would come again",
    "Collecting": "are lost",
    "ModelSwap": "a swap is undone",
    "Salvage": "a later save is lost",
    "Maintenance": "a finished command is undone",
}

pytestmark = [pytest.mark.usefixtures("strace"), pytest.mark.parametrize("scenario", SCENARIOS)]


def test_a_power_cut_breaks_no_promise(scenario):
    assert list(cut_power(scenario(), CUTS)) == [None] * CUTS


def test_the_same_cuts_break_promises_without_syncing(scenario):
    outcomes = cut_power(scenario(), CUTS, syncing=False)
    assert any(LOSSES[scenario.__name__] in broken for broken in outcomes if broken)
