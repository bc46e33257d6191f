"""What a fixed camera saves: the same scenes with the wrist camera, with both cameras, and with the fixed one alone.

    python benchmarks/fixed_camera.py [--seeds 2000000:2000100] [--task occluded] [--profile FILE]

An arm look is a `Look` that moves the arm, whichever camera takes the frame. A fixed look moves nothing. Neither
counts the first frames of an episode, which every camera takes at the start.
"""

import argparse
from pathlib import Path

import numpy as np

import surehand as sh
from surehand.robot.profile import Profile

PROFILE = Path(__file__).parents[1] / "examples" / "panda_fixed_camera.toml"
COLUMNS = ("success", "wrong", "arm looks", "fixed looks", "extra calls", "robot seconds")


def measure(profile: Profile, task: str, seed: int, engine: str) -> list[float]:
    """Run one episode, and return its value for each of `COLUMNS`."""
    robot = sh.sim(task, seed, engine=engine, profile=profile)
    result = sh.Controller(robot).run(robot.scene.instruction)
    verdict = sh.score(robot, result)
    looks = [call.arguments for call in result.calls if call.tool == "Look" and call.result.ran]
    fixed = sum(look.keys() == {"camera"} for look in looks)
    return [verdict.success, verdict.wrong, len(looks) - fixed, fixed, result.extra_calls, result.robot_seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", default="2000000:2000100", help="FIRST:END")
    parser.add_argument("--task", default="occluded")
    parser.add_argument("--engine", default="mujoco")
    parser.add_argument("--profile", type=Path, default=PROFILE, help="a profile with a wrist and a fixed camera")
    given = parser.parse_args()
    seeds, both = range(*map(int, given.seeds.split(":"))), sh.load_profile(given.profile)
    cells = {
        "wrist only": Profile.model_validate(dict(both) | {"cameras": {}}),
        "wrist and fixed": both,
        "fixed only": Profile.model_validate(dict(both) | {"camera": None}),
    }
    print(f"{given.task}, {len(seeds)} seeds, {given.engine}; means per episode\n")
    print(f"| Cameras | {' | '.join(COLUMNS)} |\n|{' --- |' * (len(COLUMNS) + 1)}")
    for name, profile in cells.items():
        means = np.mean([measure(profile, given.task, seed, given.engine) for seed in seeds], axis=0)
        cells_of_row = [f"{means[0]:.0%}", f"{means[1]:.0%}", *(f"{mean:.2f}" for mean in means[2:])]
        print(f"| {name} | {' | '.join(cells_of_row)} |", flush=True)


if __name__ == "__main__":
    main()
