"""Folders of a fleet's readings, as the trainer takes them."""
