"""Estimates how likely the current plan is to succeed, and what each call would gain."""
