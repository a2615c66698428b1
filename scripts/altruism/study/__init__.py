"""A study's definition, and the tables that are aggregated from its cells."""
