"""Holds the commands that the grid operator runs."""
