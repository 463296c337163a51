"""A simulated fleet in the Euros Energy layout, for the virtual meter."""
