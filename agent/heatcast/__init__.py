"""Monthly load forecasts for heat pumps, made on the gateway."""

__version__ = "0.3.0"
