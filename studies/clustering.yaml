# Does clustering protect the norm from one free-rider, and does it matter whether she is a hub?
#   snakemake --cores all --configfile studies/clustering.yaml --directory runs/clustering

label: One free-rider among 1,024 agents, at l = h = 0.5
model:
  agents: 1024 # a square, for the lattice
  noise: 0.1
  mean_degree: 4

# Each network runs without and with the free-rider.
grid:
  free_rider_share: &free_rider [0, 0.001]

scenarios:
  well_mixed: {}

  # Rewiring a ring shortens its paths first, and then removes its clustering.
  rewired_ring:
    network: watts_strogatz
    grid:
      free_rider_share: *free_rider
      rewiring_probability: [0, 0.01, 0.1, 1]

  # These two separate the causes: long paths without clustering, and clustering with short paths.
  lattice: {network: lattice}
  groups: {network: groups, group_count: 128, between_group_share: 0.2}

  hubs:
    network: barabasi_albert
    grid:
      free_rider_share: *free_rider
      placement: [lowest_degree, random, highest_degree]
