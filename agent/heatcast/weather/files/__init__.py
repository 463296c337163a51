"""Reads climate records and outlooks from users' files."""
