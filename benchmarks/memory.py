"""Measures the task `shift` with and without memory, on the same seeds.

    python benchmarks/memory.py [--seeds 2000000:2000100] [--objects FOLDER --taught FOLDER] [--out runs/memory]

An order's first frame is no extra call, wherever it is taken. Robot seconds include the move to that frame.
A control without memory has its home above the table, to show how much a better first view gives by itself.

The second table tests the claim that context widens the internal task set: the set of orders that need no extra call.
The orders of one shift share a table, so the intervals of means treat each shift as one sample. Those of success and
of wrong orders are Wilson's, over the orders.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tyro

import surehand as sh
from surehand.cli.options import SharedOptions, seed_range
from surehand.evaluation.intervals import mean, rate, rate_difference, saving
from surehand.evaluation.parallel import in_parallel
from surehand.evaluation.tables import Column, Estimate
from surehand.robot.arm import arm_for
from surehand.robot.profile import Profile
from surehand.skills.recall.first_view import overviews

Order = dict[str, Any]
WAYS = ("Without memory", "With memory", "Without memory, home overhead")


def with_home_overhead(profile: Profile) -> Profile:
    """Return the profile with its home at the steepest of the views from which memory may take a first frame."""
    joints = min(overviews(arm_for(profile)), key=lambda view: view.T_base_camera[2, 2]).joints.tolist()
    moved = (joint.model_copy(update={"home": angle}) for joint, angle in zip(profile.joints, joints, strict=True))
    return profile.model_copy(update={"joints": tuple(moved)})


def play(job: tuple[int, SharedOptions]) -> list[list[Order]]:
    """Return the orders of one shift, for each of `WAYS`."""
    seed, options = job
    shifts, usual = [], sh.load_profile()
    for way, memory, profile in zip(WAYS, (False, True, False), (usual, usual, with_home_overhead(usual)), strict=True):
        robot = sh.sim("shift", seed, profile=profile, objects=options.objects)
        controller, orders = sh.Controller(robot, memory=memory, **options.controller_arguments()), []
        home = arm_for(robot.profile).camera_pose(robot.profile.home)
        for position, instruction in enumerate(robot.orders(), 1):
            result = controller.run(instruction)
            verdict = sh.score(robot, result)
            first = next((call.assessment for call in result.calls if call.kind == "external"), result.assessment)
            orders.append(
                {"seed": seed, "way": way, "position": position, "first_p_int": first.p_int if first else 0.0}
                | {"success": verdict.success, "wrong": verdict.wrong}
                | {"away": first is not None and not first.view.repeats(home)}
                | {"internal": verdict.success and result.extra_calls == 0}
                | {key: getattr(result, key) for key in ("instruction", "outcome", "extra_calls", "robot_seconds")}
            )
        shifts.append(orders)
    return shifts


def shown(estimate: Estimate | None, style: str) -> str:
    return " ".join(Column("", style).show(estimate)).strip()


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |")


def totals(table: Callable[[str], np.ndarray]) -> None:
    """Print each way's results for an order. `table(key)` has the axes (way, shift, position)."""
    success, wrong = (table(key).reshape(len(WAYS), -1) for key in ("success", "wrong"))
    calls, seconds = (table(key).mean(axis=2) for key in ("extra_calls", "robot_seconds"))
    row("", "Orders", "Success", "Wrong", "Extra calls", "Robot seconds", "First frame away from home")
    row(*["---"] * 7)
    for way, title in enumerate(WAYS):
        rates = (shown(rate(each[way]), ".1%") for each in (success, wrong))
        means = shown(mean(calls[way]), ".2f"), shown(mean(seconds[way]), ".1f")
        row(title, success.shape[1], *rates, *means, f"{table('away')[way].mean():.0%}")
    changes = (shown(rate_difference(each[1], each[0]), "+.1%") for each in (success, wrong))
    row(
        "Change with memory",
        "",
        *changes,
        *(f"{shown(saving(each[1], each[0]), '.0%')} fewer" for each in (calls, seconds)),
        "",
    )


def by_position(table: Callable[[str], np.ndarray]) -> None:
    """Print the share of orders that succeeded with no extra call, and the mean `p_int` before any external call."""
    internal, p_int = table("internal")[:2], table("first_p_int")[:2]
    row("Order", *(f"{what}, {way.lower()}" for what in ("No extra call", "First `p_int`") for way in WAYS[:2]))
    row(*["---"] * 5)
    for position in range(internal.shape[2]):
        shares = (shown(rate(each[:, position]), ".0%") for each in internal)
        row(position + 1, *shares, *(shown(mean(each[:, position]), ".2f") for each in p_int))
    shares = (shown(mean(each[:, 1:].mean(axis=1)), ".0%") for each in internal)
    row("All but the first", *shares, *(shown(mean(each[:, 1:].mean(axis=1)), ".2f") for each in p_int))


def main(
    seeds: str = "2000000:2000100",
    objects: Path | None = None,
    taught: Path | None = None,
    out: Path = Path("runs/memory"),
    workers: int | None = None,
) -> None:
    """Print both tables, and write every order into `out`."""
    jobs = [(seed, SharedOptions(objects=objects, taught=taught)) for seed in seed_range(seeds)]
    out.mkdir(parents=True, exist_ok=True)
    pairs = []
    with (out / "orders.jsonl").open("w", buffering=1) as file:
        for pair in in_parallel(play, jobs, workers, "Playing"):
            pairs.append(pair)
            file.writelines(json.dumps({"version": 1, **order}) + "\n" for orders in pair for order in orders)

    def table(key: str) -> np.ndarray:
        return np.array([[[order[key] for order in orders] for orders in pair] for pair in pairs], float).swapaxes(0, 1)

    totals(table)
    print()
    by_position(table)


if __name__ == "__main__":
    tyro.cli(main)
