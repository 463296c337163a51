"""The operator's product: it gathers a fleet's forecasts and says which feeder will overload."""
