"""Records a building's readings, and publishes its forecasts."""
