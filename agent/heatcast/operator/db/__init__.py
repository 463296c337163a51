"""Stores the fleet's forecasts, in SQLite or PostgreSQL."""
