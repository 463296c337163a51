"""Holds the commands that run on a gateway."""
