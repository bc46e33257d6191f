"""Scenes and the objects in them, in memory and on disk."""
