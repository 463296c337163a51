"""The operator's page and JSON API."""
