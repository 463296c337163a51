"""Imports past readings, from files or from Home Assistant, for `heatcast import`."""
