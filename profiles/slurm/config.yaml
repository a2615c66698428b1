# snakemake --profile profiles/slurm
# Simulation goes out in batches, with memory and time computed from the work. See docs/cluster.md.
executor: slurm
jobs: 40
local-cores: 2 # tables and figures made at once, on the node where you start Snakemake
latency-wait: 60
retries: 1 # with twice the memory and time; finished cells are kept

set-threads:
  simulate: 8 # the most cores for a job; it also applies to simulate_batch

# Uncomment and fill in what your site requires.
# default-resources:
#   slurm_partition: compute
#   slurm_account: your-project
