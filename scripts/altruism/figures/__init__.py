"""From tables to figures. `plots` has the public functions."""
