"""Turns rows of readings into hours, by one set of rules for what can be true."""
