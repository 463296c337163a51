"""Holds the forecast's maths: pure functions that know nothing of MQTT, SQLite or the clock."""
