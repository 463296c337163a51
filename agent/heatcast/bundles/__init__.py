"""Model bundles: checking them, and running them."""
