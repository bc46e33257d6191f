"""A small chunking policy for the Panda, learnt by imitation from exported episodes. See docs/policies.md."""
