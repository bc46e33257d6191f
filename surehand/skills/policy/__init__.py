"""A learned policy as a tool: asking it, checking what it proposes, and watching it act."""
