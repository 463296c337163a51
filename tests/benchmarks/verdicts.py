"""How often an overloaded feeder with flawed data is called "ok", and a sound one is not.

python tests/benchmarks/verdicts.py DATA [SEEDS [FIRST_SEED]]
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from support import flaws


def spoiled(data, seeds):
    verdicts = Counter()
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            verdict, how = flaws.trial(data, Path(folder), seed)
        verdicts[verdict] += 1
        if verdict in ("ok", "tight"):
            print(f"Seed {seed} is {verdict}, with {how}", flush=True)
    print("Spoiled:", dict(verdicts))


def untouched(data, fleet, seeds):
    """Any pump that is still read takes part, however new it is."""
    verdicts = Counter()
    for seed in seeds:
        feeder = flaws.real_feeder(data, fleet, np.random.default_rng(seed), least_hours=1)
        with tempfile.TemporaryDirectory() as folder:
            feeder.batch(folder := Path(folder))
            found = feeder.report(folder, 1.5 * feeder.report(folder, 1)["peak_kw"])
        verdicts[found["verdict"]] += 1
    print(f"Untouched {fleet}:", dict(verdicts))


def main(data, count=1000, first=0):
    spoiled(data, range(first, first + count))
    for fleet in flaws.FLEETS:
        untouched(data, fleet, range(first, first + count // 5))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
