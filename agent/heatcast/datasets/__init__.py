"""Reads folders of a fleet's readings, for `heatcast batch` and the trainer."""
