"""Defines what `report` and the API return."""
