"""What each arm does: the first arm decides whom to ask, and its peers answer and carry out jobs."""
