"""Simulated episodes as a LeRobot dataset, for imitation learning."""
