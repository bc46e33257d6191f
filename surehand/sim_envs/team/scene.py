"""`TeamScene`: a scene, and the arms that stand around it."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from surehand.errors import InputError
from surehand.robot.base_pose import BasePose
from surehand.robot.poses import UP, Array, is_rigid
from surehand.robot.profile import Profile, load_profile
from surehand.sim_envs.scenes.scene import Scene

MIN_BASE_DISTANCE = 0.25  # metres; the pedestals of arms that stand closer would overlap
LEVEL_TOLERANCE = 1e-6  # in any entry of a pose, so metres or radians


@dataclass(frozen=True, eq=False, init=False)
class TeamScene:
    """The scene is in the table's frame, in which the first arm truly stands at the origin."""

    scene: Scene
    profiles: tuple[Profile, ...]
    """The first arm's comes first, and includes the scene's `places`."""
    bases: tuple[Array, ...]
    """The true `T_table_base` of each arm. A profile's `base` is only where the arm believes that it stands."""
    senses_force: tuple[bool, ...]
    case: str
    """The name of the task's variant, by which results are grouped. The controller never sees it."""

    def __init__(
        self,
        scene: Scene,
        profiles: Sequence[str | Path | Profile],
        bases: Sequence[Array] | None = None,
        senses_force: Sequence[bool] | None = None,
        case: str = "",
    ) -> None:
        """By default, each arm stands exactly where its profile says, and has a force sensor."""
        if not isinstance(scene, Scene):
            raise InputError(f"A TeamScene's scene is a surehand.Scene; got {type(scene).__name__}.")
        if not isinstance(profiles, list | tuple) or len(profiles) < 2:
            raise InputError("A TeamScene needs a list of two or more profiles. For one arm, use surehand.sim.")
        first, *others = (_profile(each) for each in profiles)
        loaded = (scene.cell(first), *others)
        believed = [(profile.base or BasePose()).T_table_base for profile in loaded]
        true = tuple(_level(T, arm) for arm, T in enumerate(_one_each("bases", bases, believed), 1))
        _check_spacing(true)
        sensing = _one_each("senses_force", senses_force, [True] * len(loaded))
        if not all(isinstance(each, bool | np.bool_) for each in sensing):
            raise InputError(f"senses_force takes True or False for each arm, not {senses_force!r}.")
        vars(self).update(scene=scene, profiles=loaded, bases=true, senses_force=tuple(map(bool, sensing)), case=case)

    def __deepcopy__(self, memo: object) -> "TeamScene":
        return self


def _profile(source: object) -> Profile:
    if isinstance(source, Profile):
        return source
    if not isinstance(source, str | Path):
        raise InputError(f"Give each arm as a profile, or as a profile's name or file; got {type(source).__name__}.")
    return load_profile(source)


def _one_each(key: str, given: object, default: Sequence[object]) -> list[object]:
    if given is None:
        return list(default)
    if not isinstance(given, list | tuple | np.ndarray) or len(given) != len(default):
        raise InputError(f"{key} needs one entry for each of the {len(default)} profiles. Give a list of that length.")
    return list(given)


def _level(given: object, arm: int) -> Array:
    """Return a read-only copy of a base's pose, which must stand upright on the table top."""
    try:
        T = np.array(given, float)
    except (TypeError, ValueError):
        T = np.empty(0)
    if not is_rigid(T) or np.abs(T[2] - (*UP, 0)).max() > LEVEL_TOLERANCE:
        raise InputError(
            f"The base of arm {arm} must be a 4x4 rigid transform that only shifts in x and y and turns about z, "
            "since all arms stand on the table top."
        )
    T.flags.writeable = False
    return T


def _check_spacing(bases: Sequence[Array]) -> None:
    if np.abs(bases[0] - np.eye(4)).max() > LEVEL_TOLERANCE:
        raise InputError(
            "In a simulation the first arm stands at the table's origin. Remove [base] from its profile, and give the "
            "scene and the other arms' bases in its frame."
        )
    for (a, T_a), (b, T_b) in itertools.combinations(enumerate(bases, 1), 2):
        if (distance := math.dist(T_a[:2, 3], T_b[:2, 3])) < MIN_BASE_DISTANCE:
            raise InputError(
                f"Arms {a} and {b} stand {distance:.2f} m apart, and need {MIN_BASE_DISTANCE} m. Give the position and "
                f"yaw of arm {b} under [base] in its profile."
            )
