"""Provides the Home Assistant add-on: a gateway that configures itself from a few options."""
