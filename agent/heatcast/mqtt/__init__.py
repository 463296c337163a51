"""Connects to MQTT brokers."""
