"""Connections to other processes: a ROS 2 robot, and an MCP agent."""
