# Is 0.27 a stationary value? Large noise, for longer and shorter, with more and fewer agents.
#   snakemake --cores all --configfile studies/horizon.yaml --directory runs/horizon

label: Horizon and population size
model:
  noise: 0.1
  max_steps: 2e6

# The cells that the paper's headline pools.
grid:
  learning_rate: {from: 0.1, to: 0.9, step: 0.1}
  habituation: {from: 0.1, to: 0.9, step: 0.1}

scenarios:
  # The headline after a tenth of the paper's transient, after all of it, and after ten times it.
  transient_1000: {transient: 1e3, replicates: 20}
  transient_10000: {transient: 1e4, replicates: 20}
  transient_100000: {transient: 1e5, replicates: 20}

  # One cell, over both population size and horizon.
  size_and_horizon:
    learning_rate: 0.5
    habituation: 0.5
    grid:
      agents: [100, 300, 1000, 3000, 10000]
      transient: {from: 1e3, to: 1e5, points: 3, scale: log}

  # The same cell for a million steps. Setting both axes leaves a single cell.
  million_steps: {learning_rate: 0.5, habituation: 0.5, transient: 1e6}
