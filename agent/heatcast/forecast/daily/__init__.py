"""Learns a pump's daily energy from its past, and forecasts its months."""
