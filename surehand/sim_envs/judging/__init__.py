"""Judges a run by the true world: what the words meant, and where each object ended."""
