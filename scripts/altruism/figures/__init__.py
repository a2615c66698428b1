"""From tables to figures. `plots` has the public functions, and `steps` those of the rules."""
