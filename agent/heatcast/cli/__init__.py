"""Defines the `heatcast` command.

Commands import what they need when they run, to keep the daemon small.
"""
