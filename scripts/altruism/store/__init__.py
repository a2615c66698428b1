"""The content-addressed store of cell files. A file that exists is current."""
