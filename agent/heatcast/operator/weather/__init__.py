"""Fetches and stores the feeders' weather."""
