"""From a user's file, in any supported format, to a table of its values."""
