"""The configuration file: its keys, its rules, and what it means for each topic."""
