# Why is the norm near 0.37? The model without noise, with and without the bound of Equation 4.
# results/headlines.csv has a row for each scenario.
#   snakemake --cores all --configfile studies/bound.yaml --directory runs/bound

label: The bound of Equation 4
replicates: 20

# The cells that the paper's headline pools.
grid:
  learning_rate: {from: 0.1, to: 0.9, step: 0.1}
  habituation: {from: 0.1, to: 0.9, step: 0.1}

scenarios:
  bound: {}
  no_bound: {rule_file: rules/no_bound.py}
  low_start_bound: {start: below_bound}
  low_start_no_bound: {start: below_bound, rule_file: rules/no_bound.py}
