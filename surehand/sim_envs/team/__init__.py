"""Two or three simulated arms at one table."""
