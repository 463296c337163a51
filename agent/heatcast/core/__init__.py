"""Holds what every other package may use: errors, units, times and the messages."""
