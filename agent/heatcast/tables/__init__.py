"""Reads the tables that people hand to heatcast, as CSV, Excel or Parquet."""
