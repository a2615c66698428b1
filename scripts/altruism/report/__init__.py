"""The report, one HTML file that works offline, and the archive of a study."""
