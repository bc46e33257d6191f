"""The tool contract, the registry and the tools."""
