"""Reads what the operator says about the grid, and the questions asked of it."""
