"""Runs `heatcast demo`. Everything here is simulated, and no shipped model is trained on it."""
