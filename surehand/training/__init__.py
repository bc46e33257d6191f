"""Rebuilds the shipped weights from simulation."""
