"""Laboratory data: the built-in datasets, and the reading of users' files."""
