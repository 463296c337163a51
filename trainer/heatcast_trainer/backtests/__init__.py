"""Tests forecast models on past readings, and judges one against another."""
