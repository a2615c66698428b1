"""What the rules need and Snakemake lacks: the simulation plan, batches and fingerprints."""
