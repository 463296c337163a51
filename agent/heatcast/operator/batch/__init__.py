"""Forecasts pumps that have no gateway from their meter data."""
