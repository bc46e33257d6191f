"""Frames of printed things as a structured-light camera gives them, made by the benchmarks' own generator."""

import sys
from pathlib import Path

import numpy as np
import pytest

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))

import clutter
import real_frames
import real_queries

from surehand.robot.frame import Frame
from surehand.robot.poses import look_at, yawed

__all__ = ["RGBD", "clutter", "needs_real_frames", "photographed", "real_frames", "real_queries", "standing"]

RGBD = Path(__file__).parents[2] / "shared" / "data" / "rgbd"
needs_real_frames = pytest.mark.skipif(not RGBD.is_dir(), reason="../shared/data/rgbd is not beside this checkout")
OBLIQUE = look_at((-0.6, 0.02, 0.55), (0, 0, 0.03))


def standing(kind, size, x, y, base=0.0, yaw=0.0, printed=True):
    return clutter.Thing(kind, np.divide(size, 2), yawed((x, y, base + size[2] / 2), yaw), printed)


def photographed(things, T=OBLIQUE, seed=0, **room):
    """The frame, and its true labels. The seed fixes the print and the noise."""
    rgb, depth, truth, _ = clutter.photograph(things, np.random.default_rng(seed), T, **room)
    return Frame(rgb, depth, clutter.K, T), truth
