"""Opens a file of each format as a table."""
