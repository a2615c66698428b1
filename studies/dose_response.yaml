# How many envious agents, or free-riders, does it take to move the norm, with and without noise?
#   snakemake --cores all --configfile studies/dose_response.yaml --directory runs/dose_response

label: Dose and response at l = h = 0.5
model:
  learning_rate: 0.5
  habituation: 0.5

scenarios:
  envy:
    grid: &envy
      envious_share: {from: 0, to: 1, step: 0.05}
  envy_with_noise:
    noise: 0.1
    grid: *envy

  # None to ten among the paper's thousand agents.
  free_riders:
    grid: &free_riders
      free_rider_share: {from: 0, to: 0.01, step: 0.001}
  free_riders_with_noise:
    noise: 0.1
    grid: *free_riders

  # One in a thousand does nearly all the harm. Smaller doses need a larger population.
  rare_free_riders:
    agents: 10000
    replicates: 20
    grid: &rare
      free_rider_share: {from: 0, to: 0.002, step: 0.0001}
  rare_free_riders_with_noise:
    agents: 10000
    replicates: 20
    noise: 0.1
    grid: *rare
