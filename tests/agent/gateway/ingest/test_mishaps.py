from support import mishaps


def test_every_covered_hour_is_right_whatever_the_mishaps(tmp_path):
    """tests/benchmarks/mishaps.py runs many more seeds."""
    configs = mishaps.configurations(tmp_path)
    outcomes = [mishaps.play(seed, configs) for seed in range(100)]
    assert {seed: outcome for seed, outcome in enumerate(outcomes) if outcome.wrong} == {}
    # Gaps alone would pass the first check.
    assert sum(outcome.right_h for outcome in outcomes) > 0.7 * 40 * len(outcomes)
