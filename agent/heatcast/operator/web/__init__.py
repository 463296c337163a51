"""Serves the operator's page and JSON API."""
