"""Reads a forecast's inputs from the store, has it composed, and saves the results."""
