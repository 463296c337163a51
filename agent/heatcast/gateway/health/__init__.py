"""Works out how a gateway and its signals are doing."""
