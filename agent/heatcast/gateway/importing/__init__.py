"""`heatcast import`: past readings from a file."""
