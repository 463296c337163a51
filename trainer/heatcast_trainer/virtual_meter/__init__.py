"""Trains the virtual meter, which learns load from temperatures."""
