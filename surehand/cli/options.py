"""The options that commands share."""

import re
from collections.abc import Container
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from surehand.errors import InputError

MAX_SEEDS = 100_000  # in one range; a longer range is far more often a typing error than weeks of intended work
FOR_SIMULATION = ("task", "scene", "seed", "engine", "profile", "objects")


@dataclass(kw_only=True)
class SharedOptions:
    engine: str = "mujoco"
    """mujoco or pybullet."""
    profile: str = "panda"
    """The simulated robot: panda, fr3, ur5e, xarm6, or a profile file."""
    objects: Path | None = None
    """A folder of scanned objects for the tasks to draw from. The grounder is then pretrained, if not given."""
    alpha: float | None = None
    """The p_int at which the threshold gate starts its plan (0.6 if not given)."""
    budget: int | None = None
    """The most extra calls in an episode (12 if not given)."""
    tools: str = ""
    """Your own tools to add, as module:name,module:name."""
    without: str = ""
    """Built-in tools to take away, such as Look,Ask; or weighing."""
    grounder: str | None = None
    """What matches words to objects: pretrained, an OpenCLIP NAME:TAG, hf-hub:ORG/REPO, a folder, or module:name."""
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
        given |= {"grounder": self.grounder, "segmenter": self.segmenter, "grasps": self.grasps}
        given |= {"tools": names(self.tools) or None, "without": names(self.without) or None}
        given |= {"taught": _absolute(self.taught)}
        if self.objects is not None:
            from surehand.sim_envs.scenes.object_set import for_objects

            given = for_objects(given)
        return {key: value for key, value in given.items() if value is not None}

    def suite_settings(self) -> dict[str, Any]:
        """What `Suite` and `SurehandEnv` take: the controller's arguments, any objects, and any other profile."""
        is_default = self.profile.strip().lower() == SharedOptions.profile
        objects = {} if self.objects is None else {"objects": _absolute(self.objects)}
        return self.controller_arguments() | objects | ({} if is_default else {"profile": self.profile})


@dataclass(kw_only=True)
class ControllerOptions(SharedOptions):
    alpha_final: float | None = None
    """The p_right needed to release into the bin or to say "absent" (the certified one if not given)."""

    def controller_arguments(self) -> dict[str, Any]:
        given = {} if self.alpha_final is None else {"alpha_final": self.alpha_final}
        return super().controller_arguments() | given


@dataclass(kw_only=True)
class SceneOptions:
    task: str | None = None
    """A task such as clear, occluded (the default), weigh or mixed; or your own as module:name."""
    scene: Path | None = None
    """A scene file, in place of a task."""
    seed: int = 0
    """Fixes the scene and all sensor noise."""

    def source(self) -> str | Path:
        """What `surehand.sim` takes."""
        if self.task is not None and self.scene is not None:
            raise InputError("Give --task or --scene, not both.")
        return self.scene or self.task or "occluded"


@dataclass(kw_only=True)
class WorkerOptions:
    workers: int | None = None
    """Local processes to use (one a core if not given). The episodes do not depend on it."""
    ray: str | None = None
    """The address of a Ray cluster to use in their place, as HOST:PORT or auto."""


def refuse_idle(command: Any, idle: Container[str], mode: str, otherwise: str = "") -> None:
    """Raise `InputError` if one of the `idle` options was given, since `mode` would ignore it."""
    for field in fields(command):
        if field.name in idle and getattr(command, field.name) != field.default:
            raise InputError(f"--{field.name.replace('_', '-')} does nothing with {mode}. Leave it out{otherwise}.")


def _absolute(folder: Path | None) -> str | None:
    """Settings are stored, and a run may be resumed from another folder."""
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
    """The distinct names in a list separated by commas or spaces."""
    return list(dict.fromkeys(text.replace(",", " ").split()))
