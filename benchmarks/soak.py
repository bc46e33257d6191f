"""Checks that one controller's time and memory stay flat over 1,000 orders with `memory=True`. Linux only.

Before each order a person sets a can down at a new place, and sometimes moves one of the objects that stay.
"""

import os

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")

import resource
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import tyro

import surehand as sh
from surehand.sim_envs.tasks import TEST_SEEDS

ASKED = ("red can", "green can", "yellow can")
STAYING = ("blue box", "white bottle", "purple mug")
PLACES = [(x, y) for x in (0.4, 0.5, 0.6) for y in (-0.2, -0.07, 0.07, 0.2)]
MOVE_PROBABILITY = 0.3


def endless_shift(orders: int, rng: np.random.Generator) -> sh.Scene:
    """Return a scene with that many orders. Each can comes back from the bin before the next order."""
    at = dict(zip((*ASKED, *STAYING), map(tuple, rng.permutation(PLACES).tolist()), strict=False))
    objects = [sh.SceneObject(name=n, color=n.split()[0], kind=n.split()[1], position=xy) for n, xy in at.items()]
    asked, later = [str(name) for name in rng.choice(ASKED, orders)], []
    for taken, name in pairwise(asked):
        moved = [taken, *([str(rng.choice(STAYING))] if rng.random() < MOVE_PROBABILITY else [])]
        for each in moved:
            free = [place for place in PLACES if place not in at.values()]
            at[each] = free[rng.integers(len(free))]
        changes = [{"object": each, "position": at[each]} for each in moved]
        later.append({"instruction": f"put the {name} in the bin", "answer": name, "changes": changes})
    return sh.Scene(instruction=f"put the {asked[0]} in the bin", answer=asked[0], objects=objects, orders=later)


def main(orders: int = 1000, blocks: int = 10) -> None:
    """Play the orders, and report them in `blocks` equal parts."""
    robot = sh.sim(endless_shift(orders, np.random.default_rng(TEST_SEEDS)))
    controller, endings, spent = sh.Controller(robot, memory=True), Counter[str](), []
    for number, instruction in enumerate(robot.orders(), 1):
        start = time.process_time()
        result = controller.run(instruction)
        spent.append(time.process_time() - start)
        verdict = sh.score(robot, result)
        endings["success" if verdict.success else "wrong" if verdict.wrong else result.outcome] += 1
        if number % (size := orders // blocks) == 0:
            print(f"{number} orders: {np.mean(spent[-size:]):.2f} CPU s each, {resident() / 1e6:.0f} MB", flush=True)
    print(f"Endings: {dict(endings)}.")


def resident() -> int:
    """Return the process's resident memory, in bytes."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


if __name__ == "__main__":
    tyro.cli(main)
