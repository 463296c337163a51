"""Clients of weather services, and the upkeep of what they give for a place."""
