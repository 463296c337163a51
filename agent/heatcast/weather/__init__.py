"""Fetches weather from services, and keeps each place's weather up to date."""
