"""The virtual meter: estimates a pump's load from its temperatures."""
