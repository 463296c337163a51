"""Keeps the state folder and its SQLite database. The files in schema/ describe its tables."""
