"""The nine built-in tools, one in each file."""
