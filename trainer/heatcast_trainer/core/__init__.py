"""What every part of the trainer uses: CSV files as data frames, and parallel work."""
