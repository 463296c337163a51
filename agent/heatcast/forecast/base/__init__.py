"""Defines local days, and a pump's past as hours and days."""
