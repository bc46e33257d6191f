"""A learned policy as a tool: asking it, checking what it proposes, and learning how far to trust it."""
