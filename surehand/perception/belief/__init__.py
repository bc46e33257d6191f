"""What is known of the world: voxels, tracked objects and what the gripper holds."""
