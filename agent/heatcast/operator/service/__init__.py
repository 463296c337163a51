"""Runs the collector, the weather, the batch and the page as one service."""
