"""The `heatcast-trainer` command."""

import sys
from importlib.util import find_spec


def main() -> None:
    if not all(map(find_spec, ("catboost", "duckdb", "onnx", "polars", "tqdm"))):
        sys.exit(
            "Error: heatcast-trainer needs heatcast's `trainer` extra: pip install '.[trainer]'"
        )
    from heatcast_trainer.cli import commands

    commands()


if __name__ == "__main__":
    main()
