"""Provides regression learners behind one interface. They know nothing of heat pumps."""

from dataclasses import replace

from heatcast.core.errors import HeatcastError
from heatcast_trainer.learners.base import Learner, Settings

NAMES = ("linear", "forest", "catboost", "mlp", "transformer")


def check_recipe(recipe: str) -> str:
    """Return `recipe` if all the learners that it names exist."""
    for name in recipe.split("+"):
        if name not in NAMES:
            raise HeatcastError(
                f"unknown learner {name!r}: use {', '.join(NAMES)}, or several joined by +"
            )
    return recipe


def make_learner(recipe: str, settings: Settings) -> Learner:
    """Build the learner that `recipe` names, or the average of several joined by "+"."""
    # Each learner is imported when asked for: their libraries take seconds to load.
    match check_recipe(recipe).split("+"):
        case ["linear"]:
            from heatcast_trainer.learners.linear import Linear

            return Linear(settings)
        case ["forest"]:
            from heatcast_trainer.learners.forest import Forest

            return Forest(settings)
        case ["catboost"]:
            from heatcast_trainer.learners.boosted import Boosted

            return Boosted(settings)
        case ["mlp" | "transformer" as name]:
            from heatcast_trainer.learners.networks import FtTransformer, Mlp
            from heatcast_trainer.learners.neural import Neural

            return Neural(Mlp if name == "mlp" else FtTransformer, settings)
        case names:
            from heatcast_trainer.learners.average import Average

            each = [replace(settings, seed=settings.seed + 1000 * i) for i in range(len(names))]
            return Average(list(map(make_learner, names, each)))
