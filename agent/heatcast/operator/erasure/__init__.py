"""Erases households from the operator's database and broker."""
