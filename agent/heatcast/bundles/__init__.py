"""Checks and runs model bundles."""
