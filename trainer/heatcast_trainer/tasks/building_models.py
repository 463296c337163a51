"""Defines the models that `task building-eui` compares, and the final one."""

from collections.abc import Sequence
from functools import partial

from heatcast_trainer.learners import make_learner, wrappers
from heatcast_trainer.learners.average import Average
from heatcast_trainer.learners.base import Learner, Settings
from heatcast_trainer.learners.boosted import Boosted
from heatcast_trainer.learners.forest import Forest
from heatcast_trainer.learners.wrappers import Either, OnChange, OnColumns, OnLog, OnRows
from heatcast_trainer.tasks import buildings
from heatcast_trainer.tasks.buildings import GROUP_MEANS, LAGS, LOOSE_MATCHES, MORE_LAGS

_BORDERS = 64  # split points for each feature; more are finer, and slower to search


def plain_models(settings: Settings, transformer: bool) -> dict[str, Learner]:
    """Return the plain models by name. Each is tuned, on columns that start with the building's."""
    boosted = partial(Boosted, settings, borders=_BORDERS, learning_rate=0.1, l2_leaf_reg=50)
    return {
        "linear": make_learner("linear", settings),
        "tree": Forest(settings, trees=1, leaf_rows=(10, 40)),
        "mlp": make_learner("mlp", settings),
        **({"transformer": make_learner("transformer", settings)} if transformer else {}),
        "bagged": Forest(settings, trees=40, leaf_rows=(5,)),
        "boosted": boosted(),
        "boosted_log": OnLog(boosted()),
    }


def further_models(names: Sequence[str], own: Sequence[str], seed: int) -> dict[str, Learner]:
    """Return the more elaborate models by name. All take the columns in `names`."""
    settings = Settings(quantile=None, seed=seed)
    brief = [name for name in own if name not in buildings.DETAILED_WEATHER]
    # A state's code and climate mislead where the state is new, and its group mean says as much.
    placeless = [name for name in own if name not in buildings.PLACE]
    lagged = [*LAGS, *brief, *GROUP_MEANS, *MORE_LAGS]  # so that column 0 is the last value
    fresh = [*placeless, *GROUP_MEANS]
    loose = [*fresh, *LOOSE_MATCHES]
    last = names.index(LAGS[0])

    def on(columns: Sequence[str], learner: Learner) -> Learner:
        return OnColumns(learner, [names.index(name) for name in columns])

    def trees(count: int = 400, rate: float = 0.08, quantile: float | None = None) -> Learner:
        return Boosted(Settings(quantile, seed), count, 2 * _BORDERS, learning_rate=rate)

    def forest(leaf_rows: int) -> Learner:
        return Forest(settings, trees=40, leaf_rows=(leaf_rows,))

    change = Average([trees(300, 0.03), trees(400, 0.05, quantile=0.5), forest(15)])
    # Every row can teach what a building of its kind uses, but only new buildings can teach what a
    # near match means.
    new = Average([on(fresh, OnLog(trees())), OnRows(on(loose, forest(5)), last, known=False)])
    return {
        "with_group_means": on([*brief, *LAGS, *GROUP_MEANS], trees()),
        "with_loose_matches": on([*brief, *LAGS, *GROUP_MEANS, *LOOSE_MATCHES], trees()),
        "with_two_models": Either(last, on(lagged, trees()), on(fresh, OnLog(trees()))),
        "final": wrappers.NonNegative(Either(last, on(lagged, OnChange(change, 0)), new)),
    }
