"""The keys of the config: reading them, validating them, and expanding a design into points."""
