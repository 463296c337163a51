"""Decides what the meters of whole feeders stand for, and what they may hide."""
