"""Finds the spans of a pump's days that are not its real use or its real weather."""
