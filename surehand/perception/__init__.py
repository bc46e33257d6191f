"""From RGB-D pixels to a belief: segments, voxels, tracks, grounding, grasps and uncertainty maps."""
