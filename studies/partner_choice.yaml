# Does partner choice protect the norm from free-riders, and how often must it happen?
#   snakemake --cores all --configfile studies/partner_choice.yaml --directory runs/partner_choice

label: Partner choice among 200 agents, after 2,000 steps
replicates: 30
model:
  rule_file: rules/partner_choice.py
  network: erdos_renyi
  mean_degree: 4
  agents: 200
  noise: 0.1
  transient: 1900
  window: 100
  max_steps: 2000

grid:
  # An interval of max_steps is the control, in which no agent ever changes a partner.
  population_update_interval: [1, 3, 10, 30, 100, 300, 2000]
  free_rider_share: [0, 0.02, 0.1]

scenarios:
  partner_choice: {}
