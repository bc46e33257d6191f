"""Compares Surehand's speed with panda-gym's, in one run on this machine: make bench"""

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
from surehand.evaluation.suite import Suite, play
from surehand.robot.arm import arm_for
from surehand.robot.profile import DEFAULT_PROFILE, Profile
from surehand.sim_envs.tasks import TASKS, TEST_SEEDS

PEER = "panda_gym:PandaPickAndPlace-v3"
PEER_EPISODES, PEER_STEPS = 30, 50  # for each turn, so that it takes about as long as one of Surehand's
SMALL = 160, 120  # the image size, in pixels, at which rendering is compared


def main(seeds: int = 10) -> None:
    """`seeds` is the number of test seeds of each task."""
    scenes = range(TEST_SEEDS, TEST_SEEDS + seeds)
    suite = Suite(tuple(TASKS), ("threshold",), scenes, "mujoco", {})
    warm_up = Suite(tuple(TASKS), ("threshold",), range(1), "mujoco", {})
    warm_up.run(1)
    with closing(gymnasium.make(PEER, render_width=SMALL[0], render_height=SMALL[1])) as env:
        simulation(suite, env)
        frame, their_frame = np.mean([(own_frame(task), milliseconds(env.render, 10)) for task in TASKS], axis=0)
    print(f"Milliseconds a frame at {SMALL}: {frame:.1f}; panda-gym {their_frame:.1f}; ratio {their_frame / frame:.1f}")
    one, two = throughput(suite, warm_up, 1), throughput(suite, warm_up, 2)
    print(f"Episodes a second: {one:.2f} with one worker, {two:.2f} with two; ratio {two / one:.2f}")
    for size in (320, 240), (640, 480):
        waits = [
            wait for task in TASKS for seed in scenes for wait in pauses(sh.sim(task, seed, profile=profile_at(*size)))
        ]
        median, high = 1000 * np.quantile(waits, (0.5, 0.95))
        print(f"Milliseconds from a frame to the next command at {size}: median {median:.0f}, 95th {high:.0f}")


def milliseconds(work: Callable[[], Any], times: int) -> float:
    """Return the mean CPU time of `work`, after one call to warm up."""
    work()
    start = time.process_time()
    for _ in range(times):
        work()
    return 1000 * (time.process_time() - start) / times


def simulation(suite: Suite, env: Any) -> None:
    """Compare simulation speeds. The simulators alternate seed by seed, because a shared machine's speed drifts."""
    rows, own, peer = [], [], []
    for seed in suite.seeds:
        peer.append(peer_physics(env, seed))
        start = time.process_time()
        rows += (played := [row for task in suite.tasks for row in play((task, seed, suite))])
        own.append((sum(row["robot_seconds"] for row in played), time.process_time() - start))
    rate, their_rate = (np.divide(*np.sum(turns, axis=0)) for turns in (own, peer))
    ratios = np.divide(*np.transpose(own)) / np.divide(*np.transpose(peer))
    print(f"Successes: {sum(row['success'] for row in rows)} of {len(rows)}")
    print(f"Robot seconds a CPU second: {rate:.1f}; panda-gym {their_rate:.1f}; ratio {rate / their_rate:.2f}")
    print(f"The ratio in single turns: {ratios.min():.2f} to {ratios.max():.2f}")


def peer_physics(env: Any, seed: int) -> tuple[float, float]:
    """Return panda-gym's robot seconds and CPU seconds under random actions, excluding resets and rendering."""
    env.action_space.seed(seed)
    spent = 0.0
    for episode in range(PEER_EPISODES):
        env.reset(seed=PEER_EPISODES * seed + episode)
        actions = [env.action_space.sample() for _ in range(PEER_STEPS)]
        start = time.process_time()
        for action in actions:
            env.step(action)
        spent += time.process_time() - start
    return PEER_EPISODES * PEER_STEPS * env.unwrapped.sim.dt, spent


def profile_at(width: int, height: int) -> Profile:
    """Return the default profile, with the same field of view at another image size."""
    profile = sh.load_profile(DEFAULT_PROFILE)
    focal = profile.camera.focal_px * width / profile.camera.width
    camera = profile.camera.model_copy(update={"width": width, "height": height, "focal_px": focal})
    return profile.model_copy(update={"camera": camera})


def own_frame(task: str) -> float:
    """Return the milliseconds that Surehand takes to render noisy colour and depth from the home pose."""
    profile = profile_at(*SMALL)
    home = arm_for(profile).camera_pose(np.array(profile.home))
    return milliseconds(partial(sh.sim(task, TEST_SEEDS, profile=profile).photograph, home), 30)


def throughput(suite: Suite, warm_up: Suite, workers: int) -> float:
    with Pool(workers) as pool:
        warm_up.run(pool)
        start = time.perf_counter()
        return len(suite.run(pool)) / (time.perf_counter() - start)


def pauses(robot: Any) -> list[float]:
    """Return the seconds from each frame to the next command, question or ending, including motion planning."""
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

    for name in "capture", "follow", "grip", "operator":
        setattr(robot, name, partial(timed, name, getattr(robot, name)))
    sh.Controller(robot).run(robot.scene.instruction)
    decided()
    return waits


if __name__ == "__main__":
    tyro.cli(main)
