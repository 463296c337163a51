"""Plays a known load through random mixes of mishaps, and counts the hours that are wrong.

PYTHONPATH=tests python tests/benchmarks/mishaps.py [SEEDS]
"""

import logging
import sys
import tempfile
import time
from pathlib import Path

from support import mishaps


def main(seeds):
    logging.disable()
    started_s = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        configs = mishaps.configurations(Path(folder))
        outcomes = [mishaps.play(seed, configs) for seed in range(seeds)]
    failed = {seed: outcome for seed, outcome in enumerate(outcomes) if outcome.wrong}
    for seed, outcome in failed.items():
        print(f"seed {seed}: {', '.join(outcome.mishaps)}: {'; '.join(outcome.wrong[:3])}")
    played_h = seeds * mishaps.STEPS * mishaps.STEP_S / 3600
    right = sum(outcome.right_h for outcome in outcomes) / played_h
    flagged = sum(outcome.flagged_h for outcome in outcomes) / played_h
    print(f"{seeds} seeds, {len(failed)} with a fault")
    wrong = [text for outcome in failed.values() for text in outcome.wrong]
    for kind in ("kWh, not", "kWh in all", "stalled temperature", "outside the run"):
        print(f"  {kind}: {sum(kind in text for text in wrong)}")
    print(f"of {played_h:.0f} hours, {right:.1%} right and {flagged:.1%} flagged")
    print(f"{1000 * (time.process_time() - started_s) / seeds:.0f} ms of CPU for each seed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 10_000))
