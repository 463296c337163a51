"""Defines a table, its column names, and how a file's text is read."""
