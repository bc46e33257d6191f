"""Plans collision-free motions and searches for grasps and close views."""
