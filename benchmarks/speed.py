"""Surehand's speed beside panda-gym's, in one run on this machine: make bench"""

import os

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import tyro

import surehand as sh
from surehand.evaluation.parallel import Pool
from surehand.evaluation.suite import Suite
from surehand.robot.arm import arm_for
from surehand.robot.profile import DEFAULT_PROFILE, Profile
from surehand.sim_envs.tasks import TASKS, TEST_SEEDS

PEER = "panda_gym:PandaPickAndPlace-v3"
SMALL = 160, 120


def main(seeds: int = 10) -> None:
    """`seeds` test seeds of each task."""
    scenes = range(TEST_SEEDS, TEST_SEEDS + seeds)
    suite = Suite(tuple(TASKS), ("threshold",), scenes, "mujoco", {})
    warm_up = Suite(tuple(TASKS), ("threshold",), range(1), "mujoco", {})
    their_rate, their_frame = peer_physics(), peer_frame()
    warm_up.run(1)
    start, began = time.process_time(), time.perf_counter()
    rows = suite.run(1)
    one = len(rows) / (time.perf_counter() - began)
    rate = sum(row["robot_seconds"] for row in rows) / (time.process_time() - start)
    print(f"Successes: {sum(row['success'] for row in rows)} of {len(rows)}")
    print(f"Robot seconds a CPU second: {rate:.1f}; panda-gym {their_rate:.1f}; ratio {rate / their_rate:.2f}")
    two = throughput(suite, warm_up, 2)
    print(f"Episodes a second: {one:.2f} with one worker, {two:.2f} with two; ratio {two / one:.2f}")
    frame = own_frame()
    print(f"Milliseconds a frame at {SMALL}: {frame:.1f}; panda-gym {their_frame:.1f}; ratio {their_frame / frame:.1f}")
    for size in (320, 240), (640, 480):
        waits = [
            wait for task in TASKS for seed in scenes for wait in pauses(sh.sim(task, seed, profile=seeing(*size)))
        ]
        median, high = 1000 * np.quantile(waits, (0.5, 0.95))
        print(f"Milliseconds from a frame to the next command at {size}: median {median:.0f}, 95th {high:.0f}")


def milliseconds(work: Callable[[], Any], times: int) -> float:
    """Processor time, after one call to warm up."""
    work()
    start = time.process_time()
    for _ in range(times):
        work()
    return 1000 * (time.process_time() - start) / times


def peer_physics() -> float:
    """Robot seconds a CPU second under random actions. Nothing is rendered, and resets are not counted."""
    with closing(gymnasium.make(PEER)) as env:
        env.action_space.seed(0)
        spent = []
        for seed in range(40):
            env.reset(seed=seed)
            spent.append(milliseconds(lambda: env.step(env.action_space.sample()), 49))
        return float(1000 * env.unwrapped.sim.dt / np.mean(spent))


def peer_frame() -> float:
    with closing(gymnasium.make(PEER, render_width=SMALL[0], render_height=SMALL[1])) as env:
        env.reset(seed=0)
        return milliseconds(env.render, 30)


def seeing(width: int, height: int) -> Profile:
    """The default robot, with the same field of view at another size."""
    profile = sh.load_profile(DEFAULT_PROFILE)
    focal = profile.camera.focal_px * width / profile.camera.width
    camera = profile.camera.model_copy(update={"width": width, "height": height, "focal_px": focal})
    return profile.model_copy(update={"camera": camera})


def own_frame() -> float:
    """Colour and depth with their noise, from the home pose of every task."""
    profile = seeing(*SMALL)
    home = arm_for(profile).camera_pose(np.array(profile.home))
    robots = (sh.sim(task, TEST_SEEDS, profile=profile) for task in TASKS)
    return float(np.mean([milliseconds(partial(robot.photograph, home), 30) for robot in robots]))


def throughput(suite: Suite, warm_up: Suite, workers: int) -> float:
    with Pool(workers) as pool:
        warm_up.run(pool)
        start = time.perf_counter()
        return len(suite.run(pool)) / (time.perf_counter() - start)


def pauses(robot: Any) -> list[float]:
    """Seconds from each frame to the next request of the robot, or to the end. They include planning the motion."""
    waits: list[float] = []
    arrived: list[float] = []

    def decided() -> None:
        if arrived:
            waits.append(time.perf_counter() - arrived.pop())

    def timed(name: str, method: Callable[..., Any], *arguments: Any) -> Any:
        decided()
        result = method(*arguments)
        if name == "capture":
            arrived.append(time.perf_counter())
        return result

    for name in "capture", "follow", "grip":
        setattr(robot, name, partial(timed, name, getattr(robot, name)))
    sh.Controller(robot).run(robot.scene.instruction)
    decided()
    return waits


if __name__ == "__main__":
    tyro.cli(main)
