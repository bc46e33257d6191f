"""The options that commands share."""

import re
from collections.abc import Container
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from surehand.errors import InputError

MAX_SEEDS = 100_000  # in one range; a longer range is far more often a typing error than weeks of intended work
SIMULATION_OPTIONS = ("task", "scene", "seed", "engine", "profile", "objects")
POLICY_OPTIONS = ("policy", "policy_layout")
NOT_FOR_TEAMS = ("profile", "objects", "audit", "sweep", "memory", *POLICY_OPTIONS)


@dataclass(kw_only=True)
class SharedOptions:
    engine: str = "mujoco"
    """The physics engine: mujoco or pybullet."""
    profile: str = "panda"
    """The simulated robot: panda, fr3, ur5e, xarm6, or a profile file."""
    objects: Path | None = None
    """A folder of scanned objects for the tasks to use. The default grounder is then pretrained."""
    alpha: float | None = None
    """The threshold gate acts once p_int, its chance of success at the first try, reaches this (0.6 if not given)."""
    budget: int | None = None
    """The limit on extra calls in an episode: actions beyond one pick and one place (12 if not given)."""
    operator_cost: float | None = None
    """The robot seconds that one question to the operator is worth, on top of the wait (0 if not given)."""
    tools: str = ""
    """Your own tools to add, as module:name,module:name."""
    without: str = ""
    """Built-in tools to remove, such as Look,Ask. The name weighing removes only PickUp's scale."""
    grounder: str | None = None
    """The model that matches words to objects: pretrained, OpenCLIP NAME:TAG, hf-hub:ORG/REPO, folder or module:name.
    """
    taught: Path | None = None
    """A folder of parts that `surehand teach` wrote, for the grounder to recognise."""
    segmenter: str | None = None
    """Your own segmenter, as module:name."""
    grasps: str | None = None
    """Your own source of grasps, as module:name."""
    overwrite: bool = False
    """Replace earlier results in --out."""

    def controller_arguments(self) -> dict[str, Any]:
        given: dict[str, Any] = {"alpha": self.alpha, "budget": self.budget}
        given |= {"operator_cost": self.operator_cost or None}
        given |= {"grounder": self.grounder, "segmenter": self.segmenter, "grasps": self.grasps}
        given |= {"tools": names(self.tools) or None, "without": names(self.without) or None}
        given |= {"taught": _absolute(self.taught)}
        if self.objects is not None:
            from surehand.sim_envs.scenes.object_set import for_objects

            given = for_objects(given)
        return {key: value for key, value in given.items() if value is not None}

    def suite_settings(self) -> dict[str, Any]:
        """Return the settings for `Suite` and `SurehandEnv`: the controller's arguments, objects and profile."""
        is_default = self.profile.strip().lower() == SharedOptions.profile
        objects = {} if self.objects is None else {"objects": _absolute(self.objects)}
        return self.controller_arguments() | objects | ({} if is_default else {"profile": self.profile})


@dataclass(kw_only=True)
class ControllerOptions(SharedOptions):
    alpha_final: float | None = None
    """The p_right, or chance of not being wrong, needed to release into the bin or to say "absent".

    The default is the certified value.
    """

    def controller_arguments(self) -> dict[str, Any]:
        given = {} if self.alpha_final is None else {"alpha_final": self.alpha_final}
        return super().controller_arguments() | given


@dataclass(kw_only=True)
class PolicyOptions(SharedOptions):
    policy: str | None = None
    """A learned policy that gets the first try at each pick: module:name, or ws://HOST:PORT for an openpi server."""
    policy_layout: Path | None = None
    """A TOML file that says what the policy is shown and what its actions mean (DROID's layout if not given)."""

    def controller_arguments(self) -> dict[str, Any]:
        if self.policy is None and self.policy_layout is not None:
            raise InputError("--policy-layout does nothing without --policy. Give both, or neither.")
        given = {"policy": self.policy, "policy_layout": _absolute(self.policy_layout)}
        return super().controller_arguments() | {key: value for key, value in given.items() if value is not None}


@dataclass(kw_only=True)
class SceneOptions:
    task: str | None = None
    """A task such as clear, occluded (the default), weigh, mixed or team-view; or your own as module:name."""
    scene: Path | None = None
    """A scene file, in place of a task."""
    seed: int = 0
    """Fixes the scene and all sensor noise."""

    def source(self) -> str | Path:
        """Return the task name or scene path to give to `surehand.sim`."""
        if self.task is not None and self.scene is not None:
            raise InputError("Give --task or --scene, not both.")
        return self.scene or self.task or "occluded"


@dataclass(kw_only=True)
class WorkerOptions:
    workers: int | None = None
    """The number of local processes (one per core if not given). It does not change the results."""
    ray: str | None = None
    """The address of a Ray cluster to use instead of local processes, as HOST:PORT or auto."""


def refuse_idle(command: Any, idle: Container[str], mode: str, otherwise: str = "") -> None:
    """Raise `InputError` if the user gave an option named in `idle`, because `mode` would ignore that option."""
    for field in fields(command):
        if field.name in idle and getattr(command, field.name) != field.default:
            raise InputError(f"--{field.name.replace('_', '-')} does nothing with {mode}. Leave it out{otherwise}.")


def _absolute(folder: Path | None) -> str | None:
    """Return an absolute path, because settings are stored and a run may be resumed from another folder."""
    return None if folder is None else str(folder.expanduser().resolve())


def seed_range(text: str) -> range:
    """Parse the A:B of --seeds."""
    found = re.fullmatch(r"\s*(\d{1,100})\s*:\s*(\d{1,100})\s*", text.replace("_", ""))
    if found is None or int(found[1]) >= int(found[2]):
        raise InputError(f"--seeds takes A:B with A below B, such as 2000000:2000100, and runs A to B-1; got {text!r}.")
    if (count := int(found[2]) - int(found[1])) > MAX_SEEDS:
        raise InputError(
            f"--seeds {text.strip()} is {count:,} seeds, and the limit is {MAX_SEEDS:,}. A:B runs seeds A to B-1, so "
            "check the digits of B, or split the range."
        )
    return range(int(found[1]), int(found[2]))


def names(text: str) -> Any:
    """Return the distinct names in a list that is separated by commas or spaces. A path that exists is kept whole."""
    pieces = [text] if _exists(text) else [piece.strip() for piece in text.split(",")]
    return list(dict.fromkeys(name for piece in pieces for name in ([piece] if _exists(piece) else piece.split())))


def _exists(path: str) -> bool:
    try:
        return bool(path) and Path(path).expanduser().exists()
    except (OSError, RuntimeError):  # a long list of names, or the home of an unknown user
        return False
