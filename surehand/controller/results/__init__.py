"""The data that an episode produces: its calls, their reasons, its result and the gate's certificate."""
