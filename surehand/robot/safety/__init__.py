"""The guard through which every command to a real robot passes."""
