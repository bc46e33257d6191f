"""Poses, frames, the Robot protocol, profiles, kinematics and motion limits."""
