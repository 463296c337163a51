"""`heatcast init` and `heatcast check`: from nothing to a working configuration."""
