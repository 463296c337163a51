"""Turns a forecast's inputs into its message. It reads and writes nothing."""
