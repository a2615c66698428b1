# Which parameters give the shape of Engel's distribution, and not only its mean?
#   snakemake --cores all --configfile studies/fit_engel.yaml --directory runs/fit_engel

label: Fits to Engel's meta study
scenarios: {} # Fits only.

fits:
  # With every agent type. Free-riders and egalitarians put spikes at 0 and 1/2 by construction.
  engel:
    dataset: engel
    noise_rule: additive
    free:
      learning_rate: {from: 0, to: 1}
      habituation: {from: 0, to: 1}
      noise: {from: 0, to: 1}
      envious_share: {from: 0, to: 0.4}
      free_rider_share: {from: 0, to: 0.3}
      egalitarian_share: {from: 0, to: 0.3}

  # With learners only, and a prior of one third on each noise rule.
  engel_learners:
    dataset: engel
    free:
      learning_rate: {from: 0, to: 1}
      habituation: {from: 0, to: 1}
      noise: {from: 0, to: 1}
      noise_rule: [additive, lapse, multiplicative]
