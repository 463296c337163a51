"""Reads one column as numbers or as times."""
