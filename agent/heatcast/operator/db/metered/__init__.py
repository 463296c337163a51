"""Holds what `batch` keeps of meter data besides the forecasts."""
