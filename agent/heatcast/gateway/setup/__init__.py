"""Leads from nothing to a working configuration, for `heatcast init` and `heatcast check`."""
