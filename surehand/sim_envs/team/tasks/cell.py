"""`Cell`: the arms of one scene where they truly stand, and what each can see and pick. All in the table's frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy.spatial import KDTree

from surehand.perception.analysis.viewpoints import viewpoints
from surehand.robot.arm import arm_for
from surehand.robot.poses import Array, invert, transform, yawed
from surehand.robot.profile import Profile
from surehand.robot.skin import moved
from surehand.sim_envs.scenes.scene import Placed, Scene
from surehand.sim_envs.tasks import oracle
from surehand.sim_envs.team.scene import TeamScene
from surehand.sim_envs.team.tasks.posts import WITH_FORCE_SENSOR, Post

THIRD_ARM_PROBABILITY = 0.2
EASY_PROBABILITY = 0.2  # the chance of a task's easy end, at which the first arm needs nobody
HOME_CLEARANCE = 0.1  # metres between an arm that picks and any other arm at home
BASE_ERROR_SHARES = (0.4, 1.0)  # the range of a base's true error, as a share of the bound in its profile
EDGE_MARGIN = 0.04  # metres from the edge of a workspace to the nearest centre of an object
SIGHT_STEPS = 48  # points tried on a line of sight, about a centimetre apart at most

T = TypeVar("T")


def one_of(rng: np.random.Generator, probabilities: Mapping[T, float]) -> T:
    return list(probabilities)[rng.choice(len(probabilities), p=list(probabilities.values()))]


@dataclass(frozen=True, eq=False)
class Station:
    """One arm, where it truly stands."""

    profile: Profile
    T_table_base: Array
    senses_force: bool

    @classmethod
    def at(cls, post: Post, rng: np.random.Generator, senses_force: bool | None = None) -> "Station":
        """Stand an arm at a post, shifted and turned by a random error within the bound that its profile gives."""
        profile, T_table_base = post.profile, np.eye(4)
        if profile.base is not None:
            box, error = profile.workspace, profile.base.error * rng.uniform(*BASE_ERROR_SHARES)
            turning, heading = rng.uniform(-0.5, 0.5), rng.uniform(-np.pi, np.pi)
            shift = (1 - abs(turning)) * error * np.array([np.cos(heading), np.sin(heading), 0.0])
            yaw, middle = turning * error / np.linalg.norm(box.size[:2] / 2), box.center * (1, 1, 0)
            T_table_base = profile.base.T_table_base @ yawed(middle + shift, yaw) @ yawed(-middle, 0.0)
        return cls(profile, T_table_base, post.arm == WITH_FORCE_SENSOR if senses_force is None else senses_force)

    @cached_property
    def T_base_table(self) -> Array:
        return invert(self.T_table_base)

    @cached_property
    def area(self) -> Array:
        """The low and high (x, y) of the centres of objects that stand well inside the workspace."""
        box = self.profile.workspace
        corners = transform(self.T_table_base, np.array([box.low, box.high]))[:, :2]
        return np.array([corners.min(axis=0) + EDGE_MARGIN, corners.max(axis=0) - EDGE_MARGIN])

    @cached_property
    def views(self) -> Array:
        """The camera's poses (V, 4, 4): at home, and then at each standard viewpoint."""
        arm = arm_for(self.profile)
        own = [arm.camera_pose(self.profile.home), *(view.T_base_camera for view in viewpoints(arm))]
        return self.T_table_base @ np.array(own)

    @cached_property
    def eye(self) -> Array:
        """Where the camera is at home."""
        return transform(self.T_table_base, arm_for(self.profile).camera_pose(self.profile.home)[:3, 3])

    def skin(self, joints: Array) -> Array:
        """The spheres (N, 4) that cover the arm and its open gripper."""
        arm = arm_for(self.profile)
        links, tool = arm.sweep(joints[None])
        hand = moved(tool[0], arm.gripper_skin(self.profile.gripper.max_width))
        return moved(self.T_table_base, np.concatenate([links[0], hand]))

    def gap_at_home(self, skin: Array) -> float:
        """A lower bound in metres on the distance from this arm at home to spheres (N, 4), up to `HOME_CLEARANCE`."""
        tree, radius = self._home
        distances, _ = tree.query(skin[:, :3], distance_upper_bound=HOME_CLEARANCE + radius + skin[:, 3].max())
        return min(float((distances - skin[:, 3]).min()) - radius, HOME_CLEARANCE)

    @cached_property
    def _home(self) -> tuple[KDTree, float]:
        skin = self.skin(self.profile.home)
        return KDTree(skin[:, :3]), float(skin[:, 3].max())

    def covers(self, placed: Placed) -> bool:
        """Whether the whole object is in the workspace."""
        return bool(self.profile.workspace.contains(transform(self.T_base_table, placed.outline)).all())

    def own(self, placed: Placed) -> Placed:
        """The object in this arm's base frame."""
        T = self.T_base_table @ placed.T_base_object
        return Placed(placed.item.model_copy(update={"yaw": float(np.arctan2(T[1, 0], T[0, 0]))}), T)

    def sees(self, points: Array, others: Sequence[Placed], among: Array | None = None) -> Array:
        """Return (V, P) whether each of `views` has each point in its picture, with none of `others` in between.

        Only the pairs that are true in `among` are tried.
        """
        seen = np.ones((len(self.views), len(points)), bool) if among is None else among.copy()
        for view in np.flatnonzero(seen.any(axis=1)):
            seen[view] &= self.profile.wrist_camera().in_view(self.views[view], points)
        views, indices = np.nonzero(seen)
        starts, rays = points[indices], self.views[views, :3, 3] - points[indices]
        clear = np.ones(len(starts), bool)
        for other in others:
            below_top = np.clip((other.top - starts[clear, 2]) / np.maximum(rays[clear, 2], 1e-6), 0, 1)
            along = starts[clear] + np.linspace(0, 1, SIGHT_STEPS)[:, None, None] * below_top[:, None] * rays[clear]
            clear[clear] = (other.distance(along) > 0).all(axis=0)
        seen[views, indices] = clear
        return seen


class Cell:
    """The first arm and its peers. The peers are in a random order, so that the order says nothing of their use."""

    def __init__(self, rng: np.random.Generator, first: Station, *peers: Station) -> None:
        self.first, self.peers = first, [peers[index] for index in rng.permutation(len(peers))]
        self.stations = [first, *self.peers]

    def can_pick(
        self, station: Station, target: Placed, others: Sequence[Placed], tilts: Array = oracle.GRASP_TILTS
    ) -> bool:
        """Whether the target is in an arm's workspace, and that arm can pick it while the other arms wait at home."""
        if not station.covers(target):
            return False
        grasps = oracle.picks(station.own(target), [station.own(other) for other in others], station.profile, tilts)
        waiting = [each for each in self.stations if each is not station]
        skins = map(station.skin, grasps)
        return any(all(each.gap_at_home(skin) >= HOME_CLEARANCE for each in waiting) for skin in skins)

    def around(self, scene: Scene, case: str) -> TeamScene:
        """Return the finished scene. `case` names its variant, for grouping results."""
        return TeamScene(
            scene,
            [each.profile for each in self.stations],
            [each.T_table_base for each in self.stations],
            [each.senses_force for each in self.stations],
            case,
        )


def draw_cell(rng: np.random.Generator, first: Post, peer: Post, third: Post) -> tuple[Cell, Station]:
    """Return a cell, and the station of `peer` in it. Only some cells have the `third` arm."""
    posts = [first, peer, *[third] * (rng.random() < THIRD_ARM_PROBABILITY)]
    stations = [Station.at(post, rng) for post in posts]
    return Cell(rng, *stations), stations[1]
