"""Defines the configuration file: its keys, its rules, and what it means for each topic."""
