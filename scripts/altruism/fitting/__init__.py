"""Bayesian inference of the parameters from a laboratory dataset.

`inference` chooses the cells of each round. `emulator` turns those cells into replicates at any
parameters, `likelihood` compares replicates with the data, and `sampler` draws the posterior.
The `course_` modules are the likelihood of sessions that are recorded round by round.
"""
