"""Counts the true and false alarms of the checks for unaligned depth and for swapped colour channels.

    python benchmarks/image_checks.py [--data FOLDER]

FOLDER is segmentation/mOSD/learn in a checkout of github.com/PointCloudLibrary/data; real_queries.py has the credit.
The thresholds were chosen on those frames, and on simulated seeds below 100.
"""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import tyro
from real_queries import read_frame

import surehand as sh
from surehand.robot.alignment import check_alignment
from surehand.robot.colour_order import looks_swapped
from surehand.robot.poses import Array
from surehand.training.crops import views_of

# The zoom, and the shift as a share of the width, that are applied to the depth image.
MISALIGNMENTS = {"aligned": (1.0, 0.0), "shifted by 2%": (1.0, 0.02), "wider lens, as a D435's": (0.69, 0.02)}


def simulated(scenes: int) -> Iterator[tuple[Array, Array]]:
    for seed in range(100, 100 + scenes):
        for task in ("clear", "occluded", "absent", "wild"):
            for view, _ in list(views_of(sh.sim(task, seed), seed))[:2]:
                yield view.frame.rgb, view.frame.depth


def misaligned(depth: Array, zoom: float, shift: float) -> Array:
    height, width = depth.shape
    warp = np.array([[zoom, 0, ((1 - zoom) / 2 + shift) * width], [0, zoom, (1 - zoom) / 2 * height]])
    return cv2.warpAffine(depth.astype(np.float32), warp, (width, height), flags=cv2.INTER_NEAREST)


def report(name: str, frames: list[tuple[Array, Array]]) -> None:
    print(f"{name}: {len(frames)} frames")
    for case, change in MISALIGNMENTS.items():
        found = [check_alignment(rgb, misaligned(depth, *change)) for rgb, depth in frames]
        alarms = sum(bool(each and each.problem) for each in found)
        print(f"  depth {case:26}{alarms:4} alarms {found.count(None):4} cannot tell", flush=True)
    for case, order in (("RGB", 1), ("BGR", -1)):
        print(f"  colour {case:25}{sum(looks_swapped(rgb[..., ::order]) for rgb, _ in frames):4} alarms")


def main(data: Path | None = None, scenes: int = 12) -> None:
    if data:
        report("real", [read_frame(path)[:2] for path in sorted(data.glob("*.pcd"))])
    report("simulated", list(simulated(scenes)))


if __name__ == "__main__":
    tyro.cli(main)
