"""Readers for the files of cameras and calibration tools."""
