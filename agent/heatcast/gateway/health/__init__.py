"""How a gateway and its signals are doing."""
