"""Moves the camera around a calibration board to measure its mount."""
