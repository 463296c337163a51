"""Simulates a fleet in the Euros Energy layout, for the virtual meter.

Unless a comment gives a source, its figures are assumptions about plausible machines, houses and
habits. They were not measured.
"""
