"""The grid operator's side. The daemon never imports it."""
