"""Reads the database, has the figures worked out, and gives each feeder its verdict."""
