"""Compares the planner with OMPL's RRT-Connect on hard queries round a wall. It needs `pip install ompl`.

Each query is a pair of random collision-free configurations, with the hand low and in any orientation, on opposite
sides of a wall. A shelf and a box stand beside the wall. Both searches use the same collision check, which tests a
whole edge in one batch, and both are timed in CPU time. OMPL runs at several ranges, so that its best can be read off.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import tyro
from ompl import base as ob
from ompl import geometric as og
from ompl import util as ou

from surehand.evaluation.tables import Column, Table
from surehand.perception.belief.clearance import Clearance
from surehand.perception.belief.voxels import grid_for
from surehand.robot.arm import arm_for
from surehand.robot.poses import Array
from surehand.robot.profile import Box, load_profile
from surehand.skills.motion import rrt
from surehand.skills.motion.planner import SEARCH_ATTEMPTS, Leg, Planner

OBSTACLES = (
    Box(low=(0.32, -0.02, 0.0), high=(0.73, 0.02, 0.28)),  # the wall
    Box(low=(0.58, 0.10, 0.18), high=(0.73, 0.32, 0.20)),  # the shelf's board
    Box(low=(0.71, 0.10, 0.0), high=(0.73, 0.32, 0.20)),  # the shelf's back
    Box(low=(0.50, -0.26, 0.0), high=(0.60, -0.16, 0.12)),  # the box
)
HAND_REGIONS = (Box(low=(0.35, 0.04, 0.0), high=(0.7, 0.3, 0.16)), Box(low=(0.35, -0.3, 0.0), high=(0.7, -0.04, 0.16)))
OMPL_RANGES = (0.25, 0.5, 1.0)  # radians
OMPL_SECONDS = 10.0  # of wall time for one query
Solver = Callable[[Array, Array], Array | None]


def cell() -> Planner:
    profile = load_profile()
    grid = grid_for(profile.workspace)
    blocked = np.any([box.contains(grid.centers) for box in OBSTACLES], axis=0)
    return Planner(arm_for(profile), Clearance(blocked, grid, profile), profile.gripper.max_width)


def configurations(planner: Planner, region: Box, count: int, rng: np.random.Generator) -> list[Array]:
    """Return uniformly random collision-free configurations that put the tool in the region."""
    found: list[Array] = []
    while len(found) < count:
        joints = rng.uniform(*planner.joint_limits.T, (5000, len(planner.joint_limits)))
        joints = joints[region.contains(planner.arm.tool_positions(joints))]
        found += [each for each in joints[planner.gaps(joints) > 0] if not planner.arm.touches_itself(each)]
    return found[:count]


def ompl_path(
    planner: Planner, start: Array, goal: Array, is_free: rrt.IsFree, reach: float, simplify: bool
) -> Array | None:
    count = len(start)
    space, bounds = ob.RealVectorStateSpace(count), ob.RealVectorBounds(count)
    for joint, (low, high) in enumerate(planner.joint_limits):
        bounds.setLow(joint, low)
        bounds.setHigh(joint, high)
    space.setBounds(bounds)

    class Edges(ob.MotionValidator):
        def checkMotion(self, first: ob.State, second: ob.State) -> bool:
            return is_free(np.array([first[0:count], second[0:count]]))

    information = ob.SpaceInformation(space)
    information.setStateValidityChecker(lambda state: True)  # the check of an edge includes its ends
    information.setMotionValidator(edges := Edges(information))
    information.setup()
    problem, states = ob.ProblemDefinition(information), [information.allocState() for _ in range(2)]
    for state, joints in zip(states, (start, goal), strict=True):
        state[0:count] = joints.tolist()
    problem.setStartAndGoalStates(*states)
    search = og.RRTConnect(information)
    search.setRange(reach)
    search.setProblemDefinition(problem)
    search.setup()
    search.solve(OMPL_SECONDS)
    if not problem.hasExactSolution():
        return None
    path = problem.getSolutionPath()
    if simplify:
        simplifier = og.PathSimplifier(information)
        simplifier.reduceVertices(path)
        simplifier.partialShortcutPath(path, rrt.SHORTCUTS, rrt.SHORTCUTS)
        simplifier.reduceVertices(path)
    del edges
    return np.array([path.getState(index)[0:count] for index in range(path.getStateCount())])


def solvers(planner: Planner, seed: int) -> dict[str, Solver]:
    """Each solver returns a polyline's corners or a smooth leg's waypoints."""

    def waypoints(plan: Callable[[Array, Array], Leg | None], start: Array, goal: Array) -> Array | None:
        return leg.waypoints if (leg := plan(start, goal)) else None

    def polyline(start: Array, goal: Array) -> Array | None:
        is_free = planner.edge_check(start, goal)
        return rrt.connect(start, goal, planner.joint_limits, is_free, np.random.default_rng(seed))

    def ompl_polyline(reach: float, start: Array, goal: Array) -> Array | None:
        return ompl_path(planner, start, goal, planner.edge_check(start, goal), reach, simplify=False)

    def ompl_smooth(reach: float, start: Array, goal: Array) -> Array | None:
        """OMPL's search and shortcuts, followed by Surehand's smoothing, check and retries."""
        for attempt in range(SEARCH_ATTEMPTS):
            is_free = planner.edge_check(start, goal, 0.5**attempt)
            if (path := ompl_path(planner, start, goal, is_free, reach, simplify=True)) is None:
                return None
            if leg := planner.smoothed(path, is_free):
                return leg.waypoints
        return None

    return {
        "Polyline: Surehand": polyline,
        **{f"Polyline: OMPL, range {reach:g}": partial(ompl_polyline, reach) for reach in OMPL_RANGES},
        "Smooth: the detours alone": partial(waypoints, planner.detour),
        "Smooth: Surehand's search": partial(waypoints, planner.search),
        "Smooth: Surehand's transit (detours, then search)": partial(waypoints, planner.transit),
        **{f"Smooth: OMPL, range {reach:g}": partial(ompl_smooth, reach) for reach in OMPL_RANGES},
    }


def main(queries: int = 30, seed: int = 2_000_000) -> None:
    ou.setLogLevel(ou.LogLevel.LOG_ERROR)
    ou.RNG.setSeed(seed + 1)
    planner, rng = cell(), np.random.default_rng(seed)
    pairs = list(zip(*(configurations(planner, region, queries, rng) for region in HAND_REGIONS), strict=True))
    planner.transit(*pairs[0])  # warm up, since kernels are loaded at first use
    contestants = solvers(planner, seed)
    times: dict[str, list[float]] = {name: [] for name in contestants}
    paths: dict[str, list[Array]] = {name: [] for name in contestants}
    for pair in pairs:  # the solvers take turns, so that a change in the machine's load affects all alike
        for name, solve in contestants.items():
            began = time.process_time()
            path = solve(*pair)
            times[name].append(1000 * (time.process_time() - began))
            paths[name] += [] if path is None else [path]
    rows = []
    for name, found in paths.items():
        length = float(np.median([rrt.length_of(path) for path in found])) if found else None
        moves = [Leg(path).timed(planner.arm).duration for path in found if name.startswith("Smooth")]
        seconds = float(np.median(moves)) if moves else None
        rows.append([name, f"{len(found)} of {queries}", np.median(times[name]), max(times[name]), length, seconds])
    columns = [Column(title, ".0f") for title in ("median ms", "worst ms")]
    columns += [Column(title, ".1f") for title in ("median length, rad", "median motion, s")]
    print(Table("planner", "planner", ["planner", "solved", *columns], rows).markdown())


if __name__ == "__main__":
    tyro.cli(main)
