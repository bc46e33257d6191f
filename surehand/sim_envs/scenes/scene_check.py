"""Checks that a scene's objects physically fit in a robot's cell."""

import itertools
from collections.abc import Iterable

import numpy as np

from surehand.errors import InputError
from surehand.robot.poses import yawed
from surehand.robot.profile import Box, Profile
from surehand.sim_envs.scenes.overlap import overlap
from surehand.sim_envs.scenes.scene import Placed, Scene, SceneObject
from surehand.sim_envs.scenes.scene_values import format_list

OVERLAP_TOLERANCE = 0.0015  # metres; rounded positions can cause this much overlap, and the engines resolve it gently
MAX_WORKSPACE_OVERHANG = 0.1  # metres that an object may stick out of the workspace if its centre is inside


def check_scene(scene: Scene, profile: Profile) -> None:
    """Raise `InputError` if an object is out of reach, off its support or inside another, before or after events."""
    profile = scene.cell(profile)
    standing = {placed.item.name: placed for placed in scene.placed() if not placed.item.away}
    cell = [
        *((f"the {name}", _solid(wall)) for name, box in profile.containers.items() for wall in box.walls()),
        *(("a fixture of the cell", _solid(fixture)) for fixture in profile.fixtures),
    ]
    for name, placed in standing.items():
        if placed.item.on is not None:
            _check_support(placed, standing[placed.item.on])
        if not any(box.contains(np.append(placed.center[:2], box.low[2])) for box in profile.containers.values()):
            _check_reach(f"Object {name!r}", placed, profile.workspace)
    earlier = list(cell)
    for name, placed in standing.items():
        _check_clear(f"Object {name!r}", placed, earlier, "Move one of them, or stack them with `on`")
        earlier.append((repr(name), placed))

    items = {item.name: item for item in scene.objects}
    in_order = sorted(enumerate(scene.events, 1), key=lambda pair: pair[1].at_seconds)
    for _, together in itertools.groupby(in_order, key=lambda pair: pair[1].at_seconds):
        titles = {}
        for number, event in together:
            item = items[event.object]
            standing[item.name] = Placed(item, yawed((*event.position, 0.0), item.yaw))
            titles[item.name] = f"Event {number}, which moves {item.name!r}"
        for name, title in titles.items():
            others = [(repr(other), placed) for other, placed in standing.items() if other != name]
            _check_reach(title, standing[name], profile.workspace)
            _check_clear(title, standing[name], [*cell, *others], "Choose a free spot")

    # What the robot will have moved by then is not known, so a change is checked only against what cannot move.
    immovable = [*cell, *((repr(name), placed) for name, placed in standing.items() if placed.item.fixed)]
    for number, order in enumerate(scene.orders, 2):
        for change in order.changes:
            if change.position is not None:
                title, placed = (
                    f"Order {number}, which moves {change.object!r}",
                    change.applied_to(items[change.object], 0),
                )
                _check_reach(title, placed, profile.workspace)
                _check_clear(title, placed, immovable, "Choose a free spot")


def _check_support(placed: Placed, support: Placed) -> None:
    heights = np.linspace(support.T_base_object[2, 3], support.top, 33)
    plumb_line = np.column_stack([np.broadcast_to(placed.center[:2], (len(heights), 2)), heights])
    if support.distance(plumb_line).min() > OVERLAP_TOLERANCE:
        raise InputError(
            f"Object {placed.item.name!r}: position: {format_list(placed.center[:2])} is not over "
            f"{support.item.name!r}, which it is on. Move it nearer to {format_list(support.center[:2])}, "
            "or leave out `position` or `on`."
        )


def _check_reach(title: str, placed: Placed, workspace: Box) -> None:
    low, high = np.array(workspace.low), np.array(workspace.high)
    spans = f"x {low[0]:g} to {high[0]:g} and y {low[1]:g} to {high[1]:g}"
    if not workspace.contains(np.append(placed.center[:2], low[2])):
        raise InputError(
            f"{title}: position: {format_list(placed.center[:2])} is out of reach. "
            f"Keep it in the workspace: {spans}, in metres from the robot's base."
        )
    outside = np.maximum(low - placed.outline, placed.outline - high).max()
    if outside > MAX_WORKSPACE_OVERHANG or placed.center[2] > high[2]:
        raise InputError(
            f"{title}: size: at {format_list(placed.item.extents)} metres it sticks {outside:.2f} m out of the "
            f"workspace ({spans}, up to z {high[2]:g}). Give it a smaller size, or stand it lower or nearer the middle."
        )


def _check_clear(title: str, placed: Placed, others: Iterable[tuple[str, Placed]], fix: str) -> None:
    for name, other in others:
        if depth := overlap(placed, other, OVERLAP_TOLERANCE):
            key = "on" if placed.item.on and not placed.item.position else "position"
            raise InputError(f"{title}: {key}: it overlaps {name} by {depth * 1000:.0f} mm. {fix}.")


def _solid(box: Box) -> Placed:
    item = SceneObject.model_construct(name="cell", kind="box", size=tuple(box.size))
    return Placed(item, yawed((*box.center[:2], box.low[2]), 0.0))
