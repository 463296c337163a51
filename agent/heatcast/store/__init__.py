"""The state folder and its SQLite database. docs/storage.md describes the format."""
