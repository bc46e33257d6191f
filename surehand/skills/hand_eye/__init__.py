"""Moves the camera round a calibration board to measure its mount."""
