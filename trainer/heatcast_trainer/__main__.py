"""Runs the `heatcast-trainer` command."""

from heatcast_trainer.cli import commands

if __name__ == "__main__":
    commands()
