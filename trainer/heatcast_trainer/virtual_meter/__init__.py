"""The virtual meter: learns load from temperatures."""
