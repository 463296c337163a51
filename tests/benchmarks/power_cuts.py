"""Simulated power cuts: 10,000 under a gateway's readings, and 1,000 in each other scenario.

    PYTHONPATH=tests python tests/benchmarks/power_cuts.py [SEED]

A tenth as many are then made with syncing turned off, where some must fail. It needs strace.
"""

import logging
import sys

from support.power_cuts import cut_power
from support.power_cuts.catalogue import SCENARIOS, Readings


def main(seed=0, cuts=1000):
    logging.disable()
    passed = True
    for scenario in SCENARIOS:
        own = 10 * cuts if scenario is Readings else cuts
        for syncing, count in ((True, own), (False, own // 10)):
            broken = list(filter(None, cut_power(scenario(), count, int(seed), syncing)))
            mode = "syncing" if syncing else "not syncing"
            print(f"{scenario.__name__}, {mode}: {len(broken):,} of {count:,} cuts broke a promise")
            if broken:
                print(f"    the first {broken[0]}", flush=True)
            passed &= bool(broken) != syncing
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
