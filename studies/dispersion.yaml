# Do learning rates that differ give the laboratory's heterogeneity without large noise?
#   snakemake --cores all --configfile studies/dispersion.yaml --directory runs/dispersion

label: Agents with their own rates, under small noise
replicates: 50
model:
  noise: 0.01

scenarios:
  # At l = h = 0.5. A dispersion of 1 gives each agent the rate 0 or 1.
  both_rates:
    grid:
      learning_rate_dispersion: &dispersions [0, 0.25, 0.5, 0.75, 1]
      habituation_dispersion: *dispersions

  # The same cell with equal rates and large noise, for comparison.
  large_noise: {noise: 0.1, learning_rate: 0.5, habituation: 0.5}

  # The answer might depend on l and h, so these sample them too.
  learning_rate_sample:
    replicates: 8
    sample:
      points: 256
      ranges:
        learning_rate: [0.1, 0.9]
        habituation: [0.1, 0.9]
        learning_rate_dispersion: [0, 1]
  habituation_sample:
    replicates: 8
    sample:
      points: 256
      ranges:
        learning_rate: [0.1, 0.9]
        habituation: [0.1, 0.9]
        habituation_dispersion: [0, 1]
