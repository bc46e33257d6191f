"""Scenes, tasks and simulated robots. Ground truth lives here, and serves only to score and to label."""
