"""Bayesian inference of the parameters from a laboratory dataset."""
