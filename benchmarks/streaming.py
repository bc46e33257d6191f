"""Replays Surehand's own reaches as a policy's chunks, with and without streaming, and times each chunk's checks.

A demonstration is the arm's motion in an episode of `clear`, from the start until the fingers shut, at 15 Hz and
without its pauses. The replay takes a frame, reads the joints, waits for the policy, and runs the next 8 steps.
"""

import time

import numpy as np
import tyro

import surehand as sh
from surehand.robot.arm import arm_for
from surehand.robot.poses import Array
from surehand.robot.safety.vetting import Vetting
from surehand.robot.schedule import Schedule
from surehand.skills.motion.stream import Mover

RATE, STEPS = 15, 8
MIN_STEP = 1e-3  # radians; a smaller step is a pause
SHUTTING_GAP = 0.02  # metres; a command to a smaller gap is the grasp


def demonstration(seed: int) -> Array:
    robot = sh.sim("clear", seed)
    tape = robot.tape()
    sh.Controller(robot).run(robot.scene.instruction)
    instants = [tape.at(moment) for moment in np.arange(0, robot.state().time, 1 / RATE)]
    grasp = next(k for k, instant in enumerate(instants) if instant.commanded_gap < SHUTTING_GAP)
    path = np.array([instant.joints for instant in instants[:grasp]])
    return path[np.append(True, np.abs(np.diff(path, axis=0)).max(axis=1) > MIN_STEP)]


def replay(seed: int, path: Array, streams: bool, latency: float, costs: list[tuple[float, float]]) -> float:
    """Return the robot's seconds. `costs` gains the CPU seconds of planning and of vetting each piece."""
    robot = sh.sim("clear", seed)
    robot.streams, profile = streams, robot.profile
    mover, vetting, step, schedule = Mover(robot, arm_for(profile)), Vetting(profile), 0, None
    while True:
        robot.capture()
        joints = robot.state().joints
        robot.wait(latency)
        step += int(np.linalg.norm(path[step : step + 2 * STEPS + 1] - joints, axis=1).argmin())
        way = np.vstack([joints, path[step + 1 : step + 2 * STEPS + 1]])
        run, runway = way[: STEPS + 1], way[STEPS + 1 :]
        began = time.process_time()
        piece = mover.piece(run, (len(run) - 1) / RATE, profile.motion.tool_speed, runway)
        planned, state = time.process_time(), robot.state()
        start = state.time if piece.start is None else piece.start
        vetting.streamed(piece.trajectory, profile.motion.contact_force, state, start, schedule)
        costs.append((planned - began, time.process_time() - planned))
        if not mover.send(piece):
            raise RuntimeError(f"The replay of seed {seed} touched something.")
        if not len(runway):
            return robot.state().time
        schedule = Schedule().then(piece.trajectory, mover._began, 0.0) if mover.moving else None


def main(first_seed: int = 1_900_000, count: int = 10) -> None:
    paths = {seed: demonstration(seed) for seed in range(first_seed, first_seed + count)}
    print(f"The demonstrations take {np.mean([len(path) - 1 for path in paths.values()]) / RATE:.2f} s on average.")
    costs: list[tuple[float, float]] = []
    for latency in (0.0, 0.1, 0.3, 1.0):
        stopping, streaming = (
            np.mean([replay(seed, path, streams, latency, costs) for seed, path in paths.items()])
            for streams in (False, True)
        )
        print(f"A policy that takes {latency:g} s: {stopping:.2f} s with stops, and {streaming:.2f} s streaming.")
    for name, seconds in zip(("Planning", "Vetting"), np.transpose(costs), strict=True):
        median, most = 1000 * np.percentile(seconds, [50, 99])
        print(f"{name} one of {len(costs)} pieces takes {median:.1f} ms, and {most:.1f} ms at the 99th percentile.")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
