# A preview in seconds: a coarser grid, few replicates, and the three scenarios for which the paper
# gives numbers. It tests none of the paper's claims.
#   snakemake --cores all --configfile studies/quick.yaml --directory runs/quick

label: Preview with 4 replicates on a coarse grid, not the paper's protocol
replicates: 4
grid:
  learning_rate: {from: 0, to: 1, step: 0.2}
  habituation: {from: 0, to: 1, step: 0.2}
scenarios:
  deterministic: {}
  small_noise: {noise: 0.01}
  large_noise: {noise: 0.1}
