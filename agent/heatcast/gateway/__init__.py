"""The gateway's product: it records a building's readings and publishes its forecasts."""
