"""From MQTT messages to hourly aggregates. The time is always passed in."""
