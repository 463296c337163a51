"""Finds a table's times, turns them into UTC, and tells their cadence."""
