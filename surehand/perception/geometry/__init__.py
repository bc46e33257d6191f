"""Geometry of depth images and point clouds: depth filtering, the table plane and object shapes."""
