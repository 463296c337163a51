"""Says which pumps and gateways there are, and what is known of each."""
