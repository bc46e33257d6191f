"""Learns from a robot's own episodes while it is in service."""
