"""Checks an installation by using each part. Imports happen inside the checks, so a broken library is reported."""

import importlib
import platform
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version

from surehand.errors import SurehandError

LIBRARIES = {
    "numpy": "numpy",
    "mujoco": "mujoco",
    "numba": "numba",
    "cv2": "opencv-python-headless",
    "torch": "torch",
    "open_clip": "open_clip_torch",
}
REINSTALL_HINT = "Reinstall Surehand with `pip install -c constraints.txt .` in a clone."
REBUILD_HINT = "Reinstall Surehand, or rebuild the weights with `make weights`."


@dataclass(frozen=True)
class Finding:
    name: str
    ok: bool
    detail: str


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in ("surehand", *LIBRARIES.values())}


def examine() -> Iterator[Finding]:
    """Run every check, and yield its finding. A failed check does not stop the later checks."""
    checks: list[tuple[str, Callable[[], str], str]] = [
        ("libraries", _libraries, REINSTALL_HINT),
        ("robot", _robot, REINSTALL_HINT),
        ("camera", _camera, REINSTALL_HINT),
        ("grounder", _grounder, REBUILD_HINT),
        ("episode", _episode, REBUILD_HINT),
    ]
    for name, check, remedy in checks:
        try:
            yield Finding(name, True, check())
        except Exception as error:  # whatever is broken, the user needs the remedy and the other findings
            yield Finding(name, False, f"{type(error).__name__}: {str(error).rstrip('.')}. {remedy}")


def _libraries() -> str:
    for module in LIBRARIES:
        importlib.import_module(module)
    return ", ".join(f"{name} {number}" for name, number in versions().items())


def _robot() -> str:
    from surehand.perception.analysis.viewpoints import viewpoints
    from surehand.robot.arm import arm_for
    from surehand.robot.profile import load_profile

    arm = arm_for(load_profile())
    _require(bool(viewpoints(arm)) and not arm.touches_itself(arm.profile.home), "the arm cannot reach any view")
    return f"{arm.profile.name}: {len(arm.profile.joints)} joints, {len(viewpoints(arm))} viewpoints in reach"


def _camera() -> str:
    from surehand.sim_envs.factory import sim

    depth = sim("clear").capture().depth
    _require((depth > 0).mean() > 0.5, "the simulated camera returns too little depth")
    return f"{depth.shape[1]}x{depth.shape[0]} RGB-D without a display, {(depth > 0).mean():.0%} valid depth"


def _grounder() -> str:
    import numpy as np

    from surehand.perception.grounding.embedded import embedded_grounder
    from surehand.robot.arm import arm_for
    from surehand.sim_envs.factory import sim
    from surehand.sim_envs.scenes.scene import Scene, SceneObject
    from surehand.sim_envs.scenes.shapes import COLORS

    can = SceneObject(name="can", kind="can", color=COLORS["red"], position=(0.5, 0.0))
    robot, grounder = sim(Scene(instruction="red can", objects=(can,))), embedded_grounder()
    frame, shown = robot.photograph(arm_for(robot.profile).camera_pose(robot.profile.home))
    right, wrong = (grounder(frame, np.array([shown == 0]), words)[0] for words in ("red can", "blue box"))
    _require(right > 0.5 > wrong, "it does not recognise a red can")
    return f"a red can reads {right:.2f} as 'red can' and {wrong:.2f} as 'blue box'"


def _episode() -> str:
    from surehand.controller.controller import Controller
    from surehand.sim_envs.factory import sim
    from surehand.sim_envs.scoring import score

    robot = sim("clear")
    result = Controller(robot).run(robot.scene.instruction)
    _require(score(robot, result).success, f"a plain scene ended as {result.outcome}: {result.message}")
    return f"'{result.instruction}' succeeded in {result.robot_seconds:.1f} robot seconds"


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise SurehandError(problem)
