"""Measures how well calibration finds a camera that is 15 mm and 3 degrees off, and the effect on task success.

Each seed has its own mounting error and calibration. Every task is then played with the true, the uncorrected and the
calibrated mount.
"""

from dataclasses import replace

import numpy as np
import tyro

import surehand as sh
from surehand.calibration.board import Board
from surehand.evaluation import intervals
from surehand.robot.poses import Array, angle_between, invert
from surehand.sim_envs.rehearsal import board_cell, knocked
from surehand.sim_envs.tasks import TASKS, TEST_SEEDS
from surehand.skills.hand_eye.board_survey import calibrate_hand_eye

PROFILE, BOARD = sh.load_profile(), Board()
MOUNT_ERROR = (0.015, np.radians(3))  # metres and radians
ZERO_ERROR = np.radians(0.05)  # standard deviation of each joint's zero offset, since no real arm matches its model


def calibrated(mount: Array, seed: int, zero_error: float) -> Array:
    """Return the `T_tool_camera` found by a robot whose joint readings each have a constant error."""
    robot = board_cell(PROFILE, BOARD, mount, seed)
    zeros, exact = np.random.default_rng([seed, 2]).normal(0, zero_error, len(PROFILE.joints)), robot.state
    robot.state = lambda: replace(exact(), joints=exact().joints + zeros)
    return invert(PROFILE.gripper.T_link_tool) @ calibrate_hand_eye(robot, BOARD).T_gripper_camera


def played(task: str, seed: int, mount: Array, believed: Array) -> tuple[bool, bool, int]:
    profile = PROFILE.model_copy(update={"camera": PROFILE.camera.at(believed)})
    robot = sh.sim(task, seed, profile=profile, mount=mount)
    result = sh.Controller(robot).run(robot.scene.instruction)
    verdict = sh.score(robot, result)
    return verdict.success, verdict.wrong, result.extra_calls


def main(seeds: int = 9, first: int = TEST_SEEDS) -> None:
    errors: dict[str, list[tuple[float, float]]] = {}
    episodes: dict[str, list[tuple[bool, bool, int]]] = {}
    for seed in range(first, first + seeds):
        mount = knocked(PROFILE, *MOUNT_ERROR, seed)
        for name, zero_error in (("exact joints", 0.0), ("joint zeros off by 0.05 degrees", ZERO_ERROR)):
            found = calibrated(mount, seed, zero_error)
            error = 1000 * np.linalg.norm(found[:3, 3] - mount[:3, 3]), np.degrees(angle_between(found, mount))
            errors.setdefault(name, []).append(error)
        # The episodes use the last calibration, which is the one with joint errors.
        beliefs = {"true mount": mount, "wrong mount": PROFILE.camera.T_tool_camera, "calibrated": found}
        for name, believed in beliefs.items():
            episodes.setdefault(name, []).extend(played(task, seed, mount, believed) for task in TASKS)
    for name, sizes in errors.items():
        (mm, degrees), (most_mm, most_degrees) = np.median(sizes, axis=0), np.max(sizes, axis=0)
        print(f"{name}: median {mm:.2f} mm, {degrees:.3f} deg; worst {most_mm:.2f} mm, {most_degrees:.3f} deg")
    for name, rows in episodes.items():
        success, wrong, calls = np.transpose(rows)
        rate = intervals.rate(success)
        print(
            f"{name}: success {success.sum()}/{len(rows)} (95%: {rate.low:.0%} to {rate.high:.0%}), "
            f"wrong {wrong.sum()}, extra calls {calls.mean():.2f}"
        )


if __name__ == "__main__":
    tyro.cli(main)
