"""The package's version. The build reads it from here, and certificates record it."""

__version__ = "0.2.0"
