# The paper's experiment. docs/config.md lists every key.
# Change anything and run `snakemake --cores N` again: only new cells are simulated.

seed: 2017
replicates: 100

# How the work is divided. Neither changes any value.
replicates_per_job: 100 # 1 gives a job for each replicate
cells_per_job: auto # one for each cell; batches on a cluster, or for many small cells

# Parameters for every scenario.
model:
  agents: 1000
  transient: 10000 # steps before the first test for a stationary state
  window: 1000 # steps in each such test

# Any parameter can be an axis: a list, or a range that includes both ends.
grid:
  learning_rate: {from: 0, to: 1, step: 0.1}
  habituation: {from: 0, to: 1, step: 0.1}

# Each scenario runs the whole grid. These values are reconstructed: see docs/model.md.
scenarios:
  deterministic: {}
  small_noise: {noise: 0.01}
  large_noise: {noise: 0.1}
  envy: {noise: 0.1, envious_share: 0.05}
  free_riders: {noise: 0.1, free_rider_share: 0.001}
