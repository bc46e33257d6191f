"""Splits the pixels above the table into objects."""
