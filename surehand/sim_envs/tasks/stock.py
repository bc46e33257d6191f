"""The ways in which a set's scans can stand on a table, and which of them the gripper can take."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from surehand.errors import InputError
from surehand.instruction import parse
from surehand.robot.poses import GRAVITY
from surehand.robot.profile import load_profile
from surehand.sim_envs.scenes.mesh_file import read_mesh
from surehand.sim_envs.scenes.object_set import DESCRIPTION, ObjectSet, Scan
from surehand.sim_envs.scenes.scene import SceneObject, stand
from surehand.sim_envs.scenes.scene_values import LARGEST, SMALLEST, listed
from surehand.sim_envs.tasks import oracle
from surehand.sim_envs.tasks.surface import TIP_ROOM

DENSITY = 600.0  # kg a cubic metre of its convex hull, when no mass is given: between an empty package and a full one
MOST_POSES = 12  # a round thing has hundreds, and each costs a pass over its mesh
RARE = 0.1  # an object that the gripper can take in a smaller share of its poses is no target
LEAST_FRICTION = 0.6  # of a scan against the pads
MIDDLE = (0.5, 0.0)  # of the table, where a pose is tried alone


@dataclass(frozen=True, eq=False)
class Pose:
    """A scan at rest, with the longer side of its footprint along x."""

    item: SceneObject
    probability: float

    @cached_property
    def pickable(self) -> bool:
        profile = load_profile()
        holds = 2 * LEAST_FRICTION * profile.gripper.max_force > self.item.kilograms * GRAVITY
        return holds and oracle.can_pick(stand(self.item), [], profile, tilts=np.zeros(1))


@lru_cache(maxsize=256)
def poses_of(scan: Scan) -> tuple[Pose, ...]:
    """The likeliest first."""
    scan.check_unchanged()
    source = read_mesh(scan.mesh)
    size = np.multiply(source.extents, scan.scale)
    if not SMALLEST <= size.max() <= LARGEST:
        raise InputError(
            f"{scan.mesh} measures {listed(size)} metres, which nothing on a table does. "
            f'Give its unit in {scan.folder / DESCRIPTION}, as in unit = "mm".'
        )
    mass = scan.mass or max(DENSITY * source.volume * scan.scale**3, 0.001)
    resting = source.resting_poses()
    # Even steps through the probabilities keep the share of each way to rest, where the likeliest few would not.
    reached = np.cumsum([probability for _, probability in resting])
    picks = Counter(np.searchsorted(reached, reached[-1] * (np.arange(MOST_POSES) + 0.5) / MOST_POSES).tolist())
    scaled = None if scan.scale == 1 else tuple(size)
    try:
        item = SceneObject(
            name=scan.folder.name, mesh=source, names=scan.names, mass=mass, position=MIDDLE, size=scaled
        )
    except InputError as error:
        raise InputError(f"{scan.folder}: {error}") from None
    return tuple(
        Pose(item.model_copy(update={"orientation": resting[index][0]}), count / MOST_POSES)
        for index, count in picks.items()
    )


def targets(
    objects: ObjectSet, order: Iterable[int], tests: Sequence[Callable[[SceneObject], bool]]
) -> Iterator[tuple[Scan, tuple[Pose, ...]]]:
    """The scans that can be asked for, with the poses that pass `tests`. A set with no target at all is an error."""
    found = False
    for scan in (objects.scans[index] for index in order):
        rivals = not all(answers_to(other, words_for(scan) or "") for other in objects.scans)
        if rivals and (poses := target_poses(scan)):
            found = True
            if suitable := _unless_rare(pose for pose in poses if all(test(pose.item) for test in tests)):
                yield scan, suitable
    if not found:
        raise InputError(f"No object in {objects.folder} can be a target: {_why_none(objects)}.")


def _why_none(objects: ObjectSet) -> str:
    if not any(map(words_for, objects.scans)):
        return f"an instruction can carry none of their names. Give plainer `names` in each {DESCRIPTION}"
    if any(target_poses(scan) for scan in objects.scans):
        return "a task needs other objects beside it, and all share its name. Add an object with another name"
    gripper = load_profile().gripper
    return (
        f"the gripper needs a part that is at most {100 * (gripper.max_width - oracle.FINGER_GAP):g} cm wide and "
        f"at least {100 * (gripper.tip + TIP_ROOM):.1f} cm high. Add such an object, or check each `unit` and `mass`"
    )


def target_poses(scan: Scan) -> tuple[Pose, ...]:
    """The poses in which a scan can be asked for and picked; none if it only stands by."""
    return () if words_for(scan) is None else _unless_rare(pose for pose in poses_of(scan) if pose.pickable)


def _unless_rare(chosen: Iterable[Pose]) -> tuple[Pose, ...]:
    poses = tuple(chosen)
    return poses if sum(pose.probability for pose in poses) >= RARE else ()


def words_for(scan: Scan) -> str | None:
    """The first of its names that an instruction can carry, in quotes if it needs them."""
    for name in scan.names:
        for words in (name, f'"{name}"'):
            try:
                if [query.body for query in parse(f"put the {words} in the bin")] == [name]:
                    return words
            except InputError:
                continue
    return None


def answers_to(scan: Scan, words: str) -> bool:
    """Whether a person could mean the scan by these words: "apple" is true of a "green apple" too."""
    asked, names = "".join(re.findall(r"\w+", words)), (re.findall(r"\w+", name) for name in scan.names)
    return any("".join(name[start:]) == asked for name in names for start in range(len(name)))
