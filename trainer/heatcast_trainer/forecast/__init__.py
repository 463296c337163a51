"""Trains and tests the monthly forecast."""
