"""Measures whether the uncertainty maps predict real perception errors, and whether choosing looks needs them.

python benchmarks/maps.py
"""

import copy
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import tyro

import surehand as sh
from surehand.calibration.probability import auroc
from surehand.controller.controller import episode_of
from surehand.controller.gates.actions import Action
from surehand.evaluation import intervals
from surehand.evaluation.parallel import in_parallel
from surehand.evaluation.suite import Suite
from surehand.evaluation.tables import Column, Table
from surehand.perception.analysis.maps import HAND_ROOM, NAMES
from surehand.perception.belief.voxels import OCCUPIED
from surehand.sim_envs.sim_robot import SimRobot
from surehand.sim_envs.tasks import TEST_SEEDS
from surehand.skills.tools.look import Look
from surehand.training.labels import lies_on

PREDICTION_TASKS = ("clear", "occluded", "absent", "lookalike", "cramped", "covered", "glass")
SHUFFLING_TASKS = ("occluded", "absent", "lookalike")
NO_NOISE = sh.SensorNoise(0, 0, 0, 0, 0, 3.0, 0, 0, 0)
DEPTH_TOLERANCE = 0.005  # metres
ERRORS = {
    "occlusion": "a spot of the table: an object that has no track stands there",
    "identity": "a track: its fit to the words is on the wrong side of 0.5",
    "depth": "an object's pixel that has a reading: it is off by more than 5 mm",
    "grasp": "a voxel near the target's top that belongs to no known object: it is solid",
    "occlusion, unseen only": "the same, without the spots that were seen",
    "grasp, unseen only": "the same, without the voxels that were seen",
}
Scored = tuple[np.ndarray, np.ndarray]


def errors_in(job: tuple[str, int]) -> list[dict[str, Scored]]:
    """Return each map's values and the true errors, after the first frame and after the best look."""
    robot, exact = sh.sim(*job), sh.sim(*job, noise=NO_NOISE)
    episode = episode_of(sh.Controller(robot), robot.scene.instruction)
    episode.start()
    found = [_errors(episode.situation, robot, exact)]
    if Action.LOOK in episode.decision().offered:
        episode.step(Action.LOOK)
        found += [_errors(episode.situation, robot, exact)] if episode.ledger.calls[-1].result.status == "seen" else []
    return found


def _errors(situation: sh.Situation, robot: SimRobot, exact: SimRobot) -> dict[str, Scored]:
    maps, space, placed = situation.maps, situation.space, robot.truth().placed()
    owners = {match: next((p for p in placed if lies_on(match.track, p)), None) for match in situation.matches}

    missed = [p.center for p in placed if not p.item.fixed and not any(p is owner for owner in owners.values())]
    spots = space.grid.marked(np.reshape(missed, (-1, 3))).any(axis=2)

    surfaces = {match: (space.state == OCCUPIED) & (space.owner == match.track.id) for match in owners}
    judged = [(match, owner) for match, owner in owners.items() if owner is not None and surfaces[match].any()]
    doubts = [maps.identity[surfaces[match]].mean() for match, _ in judged]
    misread = [(match.fit > 0.5) != owner.item.fits(situation.query) for match, owner in judged]

    view = situation.belief.views[-1]
    true, index = exact.photograph(situation.arm.camera_pose(situation.joints))
    read = (index >= 0) & (true.depth > 0) & (view.frame.depth > 0) & view.foreground
    off = np.abs(view.surface.depth - true.depth) > DEPTH_TOLERANCE

    room, solid = np.zeros(space.grid.shape, bool), np.empty(0, bool)
    if (target := situation.target) is not None:
        cloud, centers = target.cloud, space.grid.centers
        near = np.linalg.norm(centers - np.append(cloud.center[:2], cloud.top), axis=-1) < HAND_ROOM
        room = near & (centers[..., 2] > cloud.top - 0.04) & (space.owner == 0)
        solid = np.min([p.distance(centers[room]) for p in placed], axis=0) < 0
    unseen = space.unknown
    return {
        "occlusion": (maps.occlusion.max(axis=2).ravel(), spots.ravel()),
        "identity": (np.array(doubts), np.array(misread, bool)),
        "depth": (maps.images(view)["depth"][read], off[read]),
        "grasp": (maps.grasp[room], solid),
        "occlusion, unseen only": (maps.occlusion.max(axis=2)[unseen[..., 1]], spots[unseen[..., 1]]),
        "grasp, unseen only": (maps.grasp[room & unseen], solid[unseen[room]]),
    }


class ShuffledLook(Look):
    """Chooses views from maps that were shuffled within each height layer. `p_int` still uses the true maps."""

    def options(self, situation: sh.Situation) -> Iterator[sh.Option]:
        rng, maps = np.random.default_rng(len(situation.belief.views)), situation.maps
        order = rng.permutation(maps.grid.shape[0] * maps.grid.shape[1])
        grids = {name: getattr(maps, name) for name in (*NAMES, "relevance")}
        moved = {name: grid.reshape(len(order), -1)[order].reshape(grid.shape) for name, grid in grids.items()}
        points, normals, weights = maps.unseen_sides
        spots = maps.grid.centers[:, :, 0, :2].reshape(-1, 2)[order[: len(points)]]
        misled = copy.copy(situation)
        vars(misled).pop("outlook", None)
        vars(misled)["maps"] = replace(
            maps, **moved, unseen_sides=(np.column_stack([spots, points[:, 2]]), normals, weights)
        )
        return super().options(misled)


def prediction(seeds: range, workers: int | None) -> Table:
    jobs = [(task, seed) for task in PREDICTION_TASKS for seed in seeds]
    beliefs = [belief for found in in_parallel(errors_in, jobs, workers, "Beliefs") for belief in found]
    rows = []
    for name, error in ERRORS.items():
        scores, truth = (np.concatenate(part) for part in zip(*(belief[name] for belief in beliefs), strict=True))
        rows.append([name, error, len(truth), int(truth.sum()), auroc(scores, truth)])
    return Table("maps", "", ["Map", "Case: its error", "Cases", "Errors", "AUROC"], rows)


def shuffling(seeds: range, workers: int | None) -> Table:
    true, shuffled = (
        Suite.checked(SHUFFLING_TASKS, ["threshold"], seeds, "mujoco", {"tools": tools}).run(workers)
        for tools in ([], [ShuffledLook()])
    )
    rows = []
    for key in ("success", "extra_calls", "robot_seconds"):
        a, b = (np.array([row[key] for row in run], float) for run in (true, shuffled))
        change = intervals.rate_difference(b, a) if key == "success" else intervals.mean(b - a)
        rows.append([key.replace("_", " "), a.mean(), b.mean(), change])
    return Table("shuffled", "", ["", "True maps", "Shuffled", Column("Paired change", "+.3f")], rows)


def main(seeds: int = 50, first: int = TEST_SEEDS, workers: int | None = None) -> None:
    for measure in (prediction, shuffling):
        print(measure(range(first, first + seeds), workers).markdown(), flush=True)


if __name__ == "__main__":
    tyro.cli(main)
