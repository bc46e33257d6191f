"""Trains gates, fits the estimator and identity maps, and rebuilds the shipped weights, all from simulation."""
