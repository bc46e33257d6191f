"""Runs and scores suites of episodes, and writes their reports."""
