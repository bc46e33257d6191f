"""The version, which certificates record and the build reads."""

__version__ = "0.2.0"
