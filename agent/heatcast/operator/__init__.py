"""Holds the operator's product, which gathers forecasts and says which feeder will overload."""
