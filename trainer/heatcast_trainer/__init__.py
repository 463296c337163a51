"""Builds and tests the models that heatcast runs."""
