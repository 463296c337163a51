import subprocess
import sys

from heatcast_trainer.forecast.training import DEFAULT_LEARNER
from support.trainer import trainer


def test_the_list_of_commands_loads_no_learner_or_chart_library():
    slow = "catboost", "matplotlib", "optuna", "pandas", "polars", "torch"
    script = f"import sys; sys.modules.update(dict.fromkeys({slow}));"
    script += "from heatcast_trainer.cli import commands; commands(['--help'])"
    assert b"backtest" in subprocess.check_output([sys.executable, "-c", script])


def test_the_help_names_the_default_learner():
    assert DEFAULT_LEARNER in trainer("train", "--help")
