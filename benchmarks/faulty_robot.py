"""A simulated robot with one injected fault, for `faults.py`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

import surehand as sh
from surehand.errors import LinkLost
from surehand.robot.poses import shifted, unit, yawed
from surehand.sim_envs.sim_robot import SimRobot


class DriverBug(Exception):
    """An error that is not a `RobotError`. The controller must stop the arm, complete the trace and pass it on."""


class Fault(NamedTuple):
    member: str
    """The robot's method that goes wrong, or `tick` for a fault in mid-command."""
    strike: Callable[["FaultyRobot", Callable[..., Any], tuple[Any, ...]], Any]
    """Takes the robot, the true method and its arguments, and returns what the controller gets."""
    may_last: bool = True
    """Whether the fault persists in half of the episodes. Otherwise it always strikes once."""
    judged: bool = True
    """Whether the simulator's verdict still holds."""


class FaultyRobot:
    """Counts the calls of each member, and asks `begins(member, number)` before each whether a fault begins there."""

    simulated = True

    def __init__(self, sim: SimRobot, begins: Callable[[str, int], str | None] = lambda *_: None) -> None:
        self.sim, self.profile, self.stop, self.operator = sim, sim.profile, sim.stop, sim.operator
        self.calls, self.joints, self.rng = Counter[str](), [], np.random.default_rng(0)
        self.fault: str | None = None
        """The key in `FAULTS`, once a fault has begun."""
        self.earlier: dict[str, Any] = {}
        """What each member last returned without a fault."""
        self._begins, self._lasting = begins, None
        self.state, self.capture, self.follow, self.grip = (
            self._spoilt(name, getattr(sim, name)) for name in ("state", "capture", "follow", "grip")
        )
        tick = self._spoilt("tick", lambda: None)
        sim._after_each_tick(lambda _: (self.joints.append(sim._world.joints()), tick()))

    def _spoilt(self, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            number, fault = self.calls[name], self._lasting
            self.calls[name] += 1
            if self.fault is None and (begun := self._begins(name, number)):
                self.fault, fault = begun, FAULTS[begun]
                self.rng = np.random.default_rng([len(self.joints), *begun.encode()])
                self._lasting = fault if fault.may_last and self.rng.random() < 0.5 else None
            if fault and fault.member == name:
                return fault.strike(self, method, arguments)
            self.earlier[name] = method(*arguments)
            return self.earlier[name]

        return call


def raising(member: str, kind: type[BaseException]) -> Fault:
    def strike(*_: object) -> None:
        raise kind("An injected fault.")

    return Fault(member, strike, may_last=member != "tick")


def reading(member: str, **changes: Callable[[Any, np.random.Generator], Any]) -> Fault:
    """Return a fault that changes fields of a state or a frame. Each function takes the true value."""

    def strike(robot: FaultyRobot, method: Callable[..., Any], _: object) -> Any:
        true = method()
        return replace(true, **{field: change(getattr(true, field), robot.rng) for field, change in changes.items()})

    return Fault(member, strike)


def repeating(member: str) -> Fault:
    return Fault(member, lambda robot, method, _: robot.earlier.setdefault(member, method()))


def _bump(robot: FaultyRobot, *_: object) -> None:
    """Add a step to the force that the robot feels, as a snagged cable would."""
    felt, step = robot.sim._force, robot.rng.uniform(10, 60) * unit(robot.rng.normal(size=3))
    robot.sim._force = lambda: felt() + step


def _take_away(robot: FaultyRobot, *_: object) -> None:
    """Take the target, or else any loose object, off the table or out of the fingers."""
    scene = robot.sim.scene
    loose = [index for index, item in enumerate(scene.objects) if not (item.fixed or item.away)]
    meant = [index for index in loose if scene.objects[index].name in np.ravel(scene.answer or ())]
    robot.sim._world.put(int(robot.rng.choice(meant or loose)), yawed((-3.0, 3.0, -0.5), 0.0))


def _speckled(depth: Any, rng: np.random.Generator) -> Any:
    junk = rng.choice([np.nan, np.inf, -1.0, 0.0, 0.02, 0.3, 65.535], depth.shape)
    return np.where(rng.random(depth.shape) < rng.uniform(0.01, 0.5), junk, depth)


FAULTS = {
    "a protective stop in mid-command": raising("tick", sh.RobotError),
    "Ctrl-C in mid-command": raising("tick", KeyboardInterrupt),
    "a lost link": raising("state", LinkLost),
    "a rejected motion": raising("follow", sh.RobotError),
    "a bug in the gripper's driver": raising("grip", DriverBug),
    "a motion that is confirmed and not made": Fault("follow", lambda *_: True),
    "jammed fingers": Fault("grip", lambda *_: None),
    "a weak grip": Fault("grip", lambda robot, grip, given: grip(given[0], robot.profile.gripper.least_force)),
    "a step in the force": Fault("tick", _bump, may_last=False),
    "NaN in the joints": reading("state", joints=lambda joints, _: joints * np.nan),
    "a frozen state": repeating("state"),
    "a wrong gap": reading("state", gripper_width=lambda _, rng: rng.uniform(0, 0.08)),
    "a stale frame": repeating("capture"),
    "a black picture": reading("capture", rgb=lambda rgb, _: 0 * rgb),
    "a garbled picture": reading("capture", rgb=lambda rgb, rng: rng.integers(0, 256, rgb.shape, np.uint8)),
    "no depth": reading("capture", depth=lambda depth, _: 0 * depth),
    "junk in the depth": reading("capture", depth=_speckled),
    "depth in a wrong unit": reading(
        "capture", depth=lambda depth, rng: depth * rng.choice([0.001, 0.25, 0.9, 4, 1e3])
    ),
    "a knocked camera": reading("capture", T_base_camera=lambda T, rng: shifted(T, rng.normal(0, 0.015, 3))),
    "an object taken away": Fault("tick", _take_away, may_last=False, judged=False),
}
