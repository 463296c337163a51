"""Adds a fleet's meter exports to a dataset, for `heatcast import --dataset`."""
