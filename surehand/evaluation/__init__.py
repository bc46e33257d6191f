"""Scored episodes, suites of them, and their reports."""
