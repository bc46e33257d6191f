"""The mathematics of calibration. It knows nothing of robots, beliefs or episodes."""
