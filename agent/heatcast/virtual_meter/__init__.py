"""Holds the features of the virtual meter, which estimates a pump's load from its temperatures."""
