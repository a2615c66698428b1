# Which form of noise comes closest to the paper's published means and Gini coefficients? Noise is
# additive or multiplicative, and acts on the stored donation or on the gift alone.
# results/headlines.csv has a row for each scenario.
#   snakemake --cores all --configfile studies/noise_forms.yaml --directory runs/noise_forms

label: Four forms of noise
replicates: 20

# The cells that the paper's headline pools.
grid:
  learning_rate: {from: 0.1, to: 0.9, step: 0.1}
  habituation: {from: 0.1, to: 0.9, step: 0.1}

scenarios:
  small-stored-multiplicative: {noise: 0.01, noise_rule: multiplicative}
  small-stored-additive: {noise: 0.01, noise_rule: additive}
  small-gift-multiplicative:
    {rule_file: rules/gift_noise.py, gift_noise: 0.01, gift_noise_rule: multiplicative}
  small-gift-additive:
    {rule_file: rules/gift_noise.py, gift_noise: 0.01, gift_noise_rule: additive}

  large-stored-multiplicative: {noise: 0.1, noise_rule: multiplicative}
  large-stored-additive: {noise: 0.1, noise_rule: additive}
  large-gift-multiplicative:
    {rule_file: rules/gift_noise.py, gift_noise: 0.1, gift_noise_rule: multiplicative}
  large-gift-additive:
    {rule_file: rules/gift_noise.py, gift_noise: 0.1, gift_noise_rule: additive}
