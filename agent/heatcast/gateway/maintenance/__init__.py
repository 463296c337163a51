"""Forgets, renames, backs up and restores a gateway's history."""
