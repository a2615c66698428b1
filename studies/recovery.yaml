# Does the norm recover after the free-riders leave? Ten of 1,000 agents free-ride from step 1,000,
# for 100 or for 2,000 steps. Each scenario's effects.csv compares them with runs without events.
#   snakemake --cores all --configfile studies/recovery.yaml --directory runs/recovery

label: A temporary invasion, at l = h = 0.5

grid:
  schedule:
    - [{step: 1000, free_rider_share: 0.01}, {step: 1100, free_rider_share: 0}]
    - [{step: 1000, free_rider_share: 0.01}, {step: 3000, free_rider_share: 0}]

scenarios:
  small_noise: {noise: 0.01}
  large_noise: {noise: 0.1, tracked_agent_count: 5}
  small_additive_noise: {noise: 0.01, noise_rule: additive}
  large_additive_noise: {noise: 0.1, noise_rule: additive}
  lapses: {noise: 0.01, noise_rule: lapse}
