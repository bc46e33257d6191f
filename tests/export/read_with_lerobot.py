"""Run by LeRobot's own Python: saves what its reader gives for one frame. The arguments are DATASET INDEX OUT.npz."""

import sys

import numpy as np
from lerobot.datasets.compute_stats import aggregate_stats
from lerobot.datasets.lerobot_dataset import LeRobotDataset

root, index, out = sys.argv[1:]
dataset = LeRobotDataset(
    "local/export", root=root, delta_timestamps={"action": [0, 1 / 15, 2 / 15]}, video_backend="pyav"
)
aggregate_stats([dataset.meta.stats])  # checks their shapes
np.savez(out, frames=len(dataset), episodes=dataset.num_episodes, **dataset[int(index)])
