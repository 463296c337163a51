"""Holds what every part of the trainer uses: CSV files as data frames."""
