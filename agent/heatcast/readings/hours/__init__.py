"""Turns an imported series into hours, and checks its unit."""
