"""Reads the files of an import as series in time order."""
