"""Turns a finished report into words, tables and files. It computes no figure."""
