"""Compares the controller's success on the task `wild` with an oracle's.

The oracle knows every true pose, and is judged by geometry alone. It solves a scene if the target is absent, or if some
object that fits the words has a reachable grasp with the whole robot 8 mm clear of everything else. It may first lift
away other objects that pass the same test, one at a time. The rest of the heap is assumed not to move, and the oracle
never pushes. The oracle is therefore not a strict bound: a controller can succeed with less clearance, or fail on a
heap that shifts.
"""

import json
from pathlib import Path

import numpy as np
import tyro

from surehand.cli.options import SharedOptions, seed_range
from surehand.evaluation import intervals
from surehand.evaluation.journal import Job
from surehand.evaluation.parallel import in_parallel
from surehand.evaluation.suite import Row, Suite, play
from surehand.evaluation.tables import Column, Table
from surehand.instruction import parse
from surehand.robot.poses import UP
from surehand.robot.profile import Profile
from surehand.sim_envs.bullet.meshes import triangles
from surehand.sim_envs.meshes.mesh import Mesh
from surehand.sim_envs.scenes.mesh_file import MeshFile
from surehand.sim_envs.scenes.scene import Placed, Scene
from surehand.sim_envs.tasks import oracle


def as_mesh(placed: Placed) -> Placed:
    """Convert an object to a mesh, because the oracle handles simple shapes only upright but meshes in any pose."""
    item = placed.item
    if item.mesh:
        return placed
    corners = np.concatenate([triangles(part)[..., :3] for part in placed.solids]).reshape(-1, 3)
    mesh = Mesh(corners - UP * item.extents[2] / 2, np.arange(len(corners)).reshape(-1, 3))
    source = MeshFile(Path(item.name), repr(item), item.extents, mesh, item.color, ())
    fields = {"mesh": source, "size": None, "orientation": None, "mass": item.kilograms}
    return Placed(item.model_copy(update=fields), placed.T_base_object)


def rounds_needed(scene: Scene, profile: Profile) -> int | None:
    """Return how many rounds of removing every liftable object it takes to free a target, or None if none can."""
    targets = scene.answers(parse(scene.instruction)[0])
    if not targets:
        return 0
    heap = [as_mesh(placed) for placed in scene.placed()]

    def free(placed: Placed) -> bool:
        return oracle.can_pick(placed, [other for other in heap if other is not placed], profile)

    for rounds in range(len(heap)):
        if any(free(placed) for placed in heap if placed.item.name in targets):
            return rounds
        lifted = [placed for placed in heap if placed.item.name not in targets and free(placed)]
        if not lifted:
            break
        heap = [placed for placed in heap if placed not in lifted]
    return None


def played(job: Job) -> Row:
    task, seed, suite = job
    scene = suite.robot(task, seed).scene
    return play(job)[0] | {"absent": scene.answer == (), "oracle_rounds": rounds_needed(scene, suite.profile)}


def main(
    seeds: str = "2000000:2000500",
    objects: Path | None = None,
    gate: str = "threshold",
    out: Path | None = None,
    workers: int | None = None,
) -> None:
    """`out` is a file for the episodes, with one JSON object on each line."""
    settings = SharedOptions(objects=objects).suite_settings()
    suite = Suite.checked(["wild"], [gate], seed_range(seeds), "mujoco", settings)
    episodes = list(in_parallel(played, suite.jobs(), workers, "Episodes"))
    if out:
        out.write_text("".join(json.dumps(episode) + "\n" for episode in episodes))
    present = [episode for episode in episodes if not episode["absent"]]
    groups = {
        "all": episodes,
        "target absent": [episode for episode in episodes if episode["absent"]],
        "target free": [episode for episode in present if episode["oracle_rounds"] == 0],
        "target free once others are lifted": [episode for episode in present if episode["oracle_rounds"]],
        "target beyond the oracle": [episode for episode in present if episode["oracle_rounds"] is None],
    }
    rows = [
        [
            name,
            len(group),
            *(intervals.rate([episode[key] for episode in group]) for key in ("success", "wrong")),
            float(np.mean([episode["oracle_rounds"] is not None for episode in group])),
            float(np.mean([episode["extra_calls"] for episode in group])),
        ]
        for name, group in groups.items()
        if group
    ]
    rates = [Column(title, ".1%") for title in ("success", "wrong", "oracle's success")]
    print(Table("wild", "wild", ["scenes", "count", *rates, Column("extra calls", ".2f")], rows).markdown())


if __name__ == "__main__":
    tyro.cli(main)
