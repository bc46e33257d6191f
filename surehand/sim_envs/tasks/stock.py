"""The resting poses of the scans in a set, and which scans and poses can be a task's target."""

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
from surehand.sim_envs.scenes.object_set import DESCRIPTION_FILE, ObjectSet, Scan
from surehand.sim_envs.scenes.scene import SceneObject, stand
from surehand.sim_envs.scenes.scene_values import MAX_EXTENT, MIN_LONGEST_EXTENT, format_list
from surehand.sim_envs.tasks import oracle
from surehand.sim_envs.tasks.surface import TIP_CLEARANCE

# Kg/m^3 of convex hull, for a scan with no mass given. It is between an empty package's and a full one's.
DEFAULT_HULL_DENSITY = 600.0
MAX_POSES = 12  # a round object has hundreds, and each costs a pass over the mesh
MIN_PICKABLE_PROBABILITY = 0.1  # a scan that lands in a pickable pose less often is never a target
MIN_FRICTION = 0.6  # between a scan and the finger pads
TABLE_CENTER = (0.5, 0.0)  # where a scan is placed alone, to test whether it can be picked


@dataclass(frozen=True, eq=False)
class Pose:
    """A scan at rest, with the longer side of its footprint along x."""

    item: SceneObject
    probability: float

    @cached_property
    def pickable(self) -> bool:
        profile = load_profile()
        holds = 2 * MIN_FRICTION * profile.gripper.max_force > self.item.kilograms * GRAVITY
        return holds and oracle.can_pick(stand(self.item), [], profile, tilts=np.zeros(1))


@lru_cache(maxsize=256)
def poses_of(scan: Scan) -> tuple[Pose, ...]:
    """Up to `MAX_POSES` resting poses of a scan, most likely first."""
    scan.check_unchanged()
    source = read_mesh(scan.mesh)
    size = np.multiply(source.extents, scan.scale)
    if not MIN_LONGEST_EXTENT <= size.max() <= MAX_EXTENT:
        raise InputError(
            f"{scan.mesh} measures {format_list(size)} metres, which is implausible for an object on a table. "
            f'Give its unit in {scan.folder / DESCRIPTION_FILE}, as in unit = "mm".'
        )
    mass = scan.mass or max(DEFAULT_HULL_DENSITY * source.volume * scan.scale**3, 0.001)
    resting = source.resting_poses()
    # Sample evenly through the cumulative probability. Taking the most likely few would misrepresent how often each
    # kind of pose occurs.
    reached = np.cumsum([probability for _, probability in resting])
    picks = Counter(np.searchsorted(reached, reached[-1] * (np.arange(MAX_POSES) + 0.5) / MAX_POSES).tolist())
    scaled = None if scan.scale == 1 else tuple(size)
    try:
        item = SceneObject(
            name=scan.folder.name, mesh=source, names=scan.names, mass=mass, position=TABLE_CENTER, size=scaled
        )
    except InputError as error:
        raise InputError(f"{scan.folder}: {error}") from None
    return tuple(
        Pose(item.model_copy(update={"orientation": resting[index][0]}), count / MAX_POSES)
        for index, count in picks.items()
    )


def targets(
    objects: ObjectSet, order: Iterable[int], tests: Sequence[Callable[[SceneObject], bool]]
) -> Iterator[tuple[Scan, tuple[Pose, ...]]]:
    """Yield the scans that can be a target, in `order`, each with its poses that pass `tests`.

    Raises `InputError` if no scan in the set can be a target of any task.
    """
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
        return f"none of their names can be used in an instruction. Give simpler `names` in each {DESCRIPTION_FILE}"
    if any(target_poses(scan) for scan in objects.scans):
        return "a task needs other objects beside it, and all share its name. Add an object with another name"
    gripper = load_profile().gripper
    return (
        f"the gripper needs a part that is at most {100 * (gripper.max_width - oracle.FINGER_GAP):g} cm wide and "
        f"at least {100 * (gripper.tip + TIP_CLEARANCE):.1f} cm high. "
        "Add such an object, or check each `unit` and `mass`"
    )


def target_poses(scan: Scan) -> tuple[Pose, ...]:
    """The poses in which a scan can be picked.

    Empty if the scan cannot be named in an instruction, or seldom picked.
    """
    return () if words_for(scan) is None else _unless_rare(pose for pose in poses_of(scan) if pose.pickable)


def _unless_rare(chosen: Iterable[Pose]) -> tuple[Pose, ...]:
    poses = tuple(chosen)
    return poses if sum(pose.probability for pose in poses) >= MIN_PICKABLE_PROBABILITY else ()


def words_for(scan: Scan) -> str | None:
    """The first of a scan's names that can be used in an instruction, in quotes if it needs them."""
    for name in scan.names:
        for words in (name, f'"{name}"'):
            try:
                if [query.body for query in parse(f"put the {words} in the bin")] == [name]:
                    return words
            except InputError:
                continue
    return None


def answers_to(scan: Scan, words: str) -> bool:
    """Whether a person could mean the scan by these words: "apple" also describes a "green apple"."""
    asked, names = "".join(re.findall(r"\w+", words)), (re.findall(r"\w+", name) for name in scan.names)
    return any("".join(name[start:]) == asked for name in names for start in range(len(name)))
