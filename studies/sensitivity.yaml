# Which parameters move the mean donation and its heterogeneity most? Sobol indices.
#   snakemake --cores all --configfile studies/sensitivity.yaml --directory runs/sensitivity

label: Sensitivity
replicates: 8

scenarios:
  sensitivity:
    sensitivity:
      points: 1024 # × (6 parameters + 2) cells. Doubling it reuses them all.
      ranges: # The indices are shares of the variance over these very ranges.
        learning_rate: {from: 0.1, to: 0.9}
        habituation: {from: 0.1, to: 0.9}
        noise: {from: 0, to: 0.2}
        envious_share: {from: 0, to: 0.2}
        free_rider_share: {from: 0, to: 0.02}
        egalitarian_share: {from: 0, to: 0.02}
