"""Triangle meshes: their file formats, textures and convex pieces."""
