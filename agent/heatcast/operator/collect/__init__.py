"""Receives the gateways' messages from the broker."""
