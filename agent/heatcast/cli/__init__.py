"""The `heatcast` command. Commands import what they need when run, to keep the daemon small."""
