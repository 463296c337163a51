"""Real kills at a few points. tests/benchmarks/kills.py kills at every one."""

import pytest

from support.kills import COMMANDS, outcomes


@pytest.mark.parametrize("name", COMMANDS)
def test_a_kill_leaves_the_state_before_or_after(strace, new_gateway, name):
    assert set(outcomes(new_gateway(), name, at_most=6)) == {"before", "after"}
