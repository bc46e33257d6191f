"""Reads the belief without changing it: matches, uncertainty maps, viewpoints and grasps."""
