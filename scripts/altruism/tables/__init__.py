"""From a scenario's cells to its tables: aggregation, headlines, comparisons and `Sweep`."""
