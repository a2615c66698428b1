# How much do the headline figures owe to our reconstruction? They are computed here under each
# start and each noise rule. results/headlines.csv has a row for each scenario.
#   snakemake --cores all --configfile studies/reconstruction.yaml --directory runs/reconstruction

label: Each start and noise rule
replicates: 30

# The cells that the paper's headline pools.
grid:
  learning_rate: {from: 0.1, to: 0.9, step: 0.1}
  habituation: {from: 0.1, to: 0.9, step: 0.1}

scenarios:
  none-complement: {start: complement}
  none-below_bound: {start: below_bound}
  none-independent: {start: independent}

  small-multiplicative-complement: {noise: 0.01, noise_rule: multiplicative, start: complement}
  small-multiplicative-below_bound: {noise: 0.01, noise_rule: multiplicative, start: below_bound}
  small-multiplicative-independent: {noise: 0.01, noise_rule: multiplicative, start: independent}
  small-additive-complement: {noise: 0.01, noise_rule: additive, start: complement}
  small-additive-below_bound: {noise: 0.01, noise_rule: additive, start: below_bound}
  small-additive-independent: {noise: 0.01, noise_rule: additive, start: independent}
  small-lapse-complement: {noise: 0.01, noise_rule: lapse, start: complement}
  small-lapse-below_bound: {noise: 0.01, noise_rule: lapse, start: below_bound}
  small-lapse-independent: {noise: 0.01, noise_rule: lapse, start: independent}

  large-multiplicative-complement: {noise: 0.1, noise_rule: multiplicative, start: complement}
  large-multiplicative-below_bound: {noise: 0.1, noise_rule: multiplicative, start: below_bound}
  large-multiplicative-independent: {noise: 0.1, noise_rule: multiplicative, start: independent}
  large-additive-complement: {noise: 0.1, noise_rule: additive, start: complement}
  large-additive-below_bound: {noise: 0.1, noise_rule: additive, start: below_bound}
  large-additive-independent: {noise: 0.1, noise_rule: additive, start: independent}
  large-lapse-complement: {noise: 0.1, noise_rule: lapse, start: complement}
  large-lapse-below_bound: {noise: 0.1, noise_rule: lapse, start: below_bound}
  large-lapse-independent: {noise: 0.1, noise_rule: lapse, start: independent}
