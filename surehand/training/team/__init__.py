"""Trains a team's gate by multi-agent PPO. docs/training.md describes the method."""
