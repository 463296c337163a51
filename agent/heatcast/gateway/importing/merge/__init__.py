"""Merges imported hours with those that are stored."""
