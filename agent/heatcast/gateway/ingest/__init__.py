"""Turns MQTT messages into hourly aggregates. The time is always passed in."""
