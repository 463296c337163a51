"""Talks to Home Assistant's WebSocket API. It is loaded only where that is configured."""
