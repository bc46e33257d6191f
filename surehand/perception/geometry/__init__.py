"""Geometry of depth images and point clouds: trusted depth, the table plane and object shapes."""
