"""`team-view`: only a peer can see the target, or the label that tells it from its twins."""

import itertools
from collections.abc import Iterator

import numpy as np

from surehand.robot.poses import Array, transform
from surehand.sim_envs.scenes.scene import Label, Placed, SceneObject, color_name, stand
from surehand.sim_envs.scenes.shapes import LABEL_BAND
from surehand.sim_envs.tasks import lookalike
from surehand.sim_envs.tasks.compose import Difficulty
from surehand.sim_envs.tasks.layout import IN_VIEW, PLACEMENT_TRIES, Layout
from surehand.sim_envs.tasks.table import ANYHOW
from surehand.sim_envs.team.scene import TeamScene
from surehand.sim_envs.team.tasks import posts
from surehand.sim_envs.team.tasks.alcove import add_alcove, sees_well
from surehand.sim_envs.team.tasks.cell import EASY_PROBABILITY, Station, draw_cell, one_of
from surehand.sim_envs.team.tasks.layout import absence, compose_for, handover

CASE_PROBABILITIES = {"alcove": 0.42, "label": 0.23, "absent": 0.15, "easy-decoy": EASY_PROBABILITY}
PEER_PROBABILITIES = {posts.FACING_PANDA: 0.75, posts.FACING_PANDA_NO_BIN: 0.25}
LABEL_PEER_PROBABILITIES = {posts.FACING_PANDA_NO_BIN: 0.6, posts.FACING_PANDA: 0.2, posts.FACING_XARM: 0.2}
MIN_OBJECTS = 7  # the alcove's three boards count as objects, and should leave room for bystanders
LABELLED_AREA = np.array([[0.6, -0.25], [0.68, 0.25]])  # the low and high (x, y) of the twins' centres
MAX_LABEL_TURN = 0.2  # radians by which a label is turned from the peer
# Ranges in metres. A box is this much wider than deep so that its label does not wrap round to the sides.
LABELLED_SIZES = ((0.032, 0.05), (0.058, 0.085), (0.05, 0.09))
MIN_READING_COSINE = 0.4  # a label is read if the cosine between its normal and the ray to the camera reaches this


def team_view(rng: np.random.Generator) -> TeamScene:
    case, first = one_of(rng, CASE_PROBABILITIES), posts.PANDA if rng.random() < 0.5 else posts.XARM
    facing = one_of(rng, LABEL_PEER_PROBABILITIES if case == "label" else PEER_PROBABILITIES)
    cell, peer = draw_cell(rng, first, facing, posts.SIDE_PANDA)
    if case == "label":
        layout = compose_for(rng, cell, [cell.first], _labels(rng, cell.first, peer), area=LABELLED_AREA)
    elif case == "easy-decoy":
        layout = compose_for(rng, cell, [cell.first], Difficulty(_decoy))
    elif case == "absent":
        layout = compose_for(rng, cell, [peer], _hidden(cell.first, peer), absence(cell, leaves_gap=rng.random() < 0.5))
    else:
        passing = [handover(rng, cell, peer)] * (peer.profile.bin is None)
        layout = compose_for(rng, cell, [peer], _hidden(cell.first, peer), *passing)
    no_bin = case in ("alcove", "label") and peer.profile.bin is None
    return cell.around(layout.scene(), f"{case}-no-bin" if no_bin else case)


def _add_props(layout: Layout) -> None:
    layout.add_props(wall=0.3, shelf=0.1, others=0.08)


def _hidden(first: Station, peer: Station) -> Difficulty:
    def apply(layout: Layout) -> bool:
        layout.count = max(layout.count, MIN_OBJECTS)
        if (alcove := add_alcove(layout)) is None:
            return False
        if not (
            layout.add_target(lambda: alcove.inside(layout.rng), ANYHOW, tries=3)
            and alcove.hides(layout.the_target, first)
        ):
            return False
        _add_props(layout)
        layout.checks.append(lambda: sees_well(peer, layout.the_target, layout.others))
        return True

    return Difficulty(apply)


def _decoy(layout: Layout) -> bool:
    layout.count = max(layout.count, MIN_OBJECTS)
    if add_alcove(layout) is None:
        return False
    _add_props(layout)
    return layout.add_target(layout.anywhere, IN_VIEW)


def _labels(rng: np.random.Generator, first: Station, peer: Station) -> Difficulty:
    """Boxes that differ only in the label on the side that faces the peer."""
    bare = rng.random() < lookalike.UNLABELLED_TWIN_PROBABILITY
    twins = 1 + (rng.random() < lookalike.SECOND_TWIN_PROBABILITY)

    def apply(layout: Layout) -> bool:
        x, y, z = (rng.uniform(*span) for span in LABELLED_SIZES)
        layout.size = (x, y, z)
        poses = list(itertools.islice(_turned_away(layout, first), 1 + twins))
        if len(poses) <= twins or not layout.add_target(
            lambda: poses[0].center[:2], IN_VIEW, tries=1, yaw=poses[0].item.yaw
        ):
            return False
        body = layout.the_target.item.plain_color
        wanted = layout.label(body).color
        layout.change_target(label=Label(color=wanted, facing=poses[0].item.yaw))
        layout.words += f" with the {color_name(wanted)} label"
        for item in (pose.item for pose in poses[1:]):
            label = None if bare else Label(color=layout.label(body, color_name(wanted)).color, facing=item.yaw)
            if not layout.add_twin(position=item.position, yaw=item.yaw, label=label):
                return False
        boxes = layout.everything
        _add_props(layout)

        def is_read(box: Placed) -> bool:
            others = [other for other in layout.everything if other is not box]
            return peer.covers(box) and bool(_front_shows(box, peer, others, MIN_READING_COSINE).all(axis=1).any())

        layout.checks.append(lambda: all(map(is_read, boxes)))
        return True

    return Difficulty(apply, ("box",))


def _turned_away(layout: Layout, first: Station) -> Iterator[Placed]:
    """Yield boxes of the target's size that stand apart, and whose fronts no standard view of the first arm shows."""
    found: list[Placed] = []
    for _ in range(PLACEMENT_TRIES):
        position, yaw = tuple(layout.anywhere()), layout.rng.uniform(-MAX_LABEL_TURN, MAX_LABEL_TURN)
        box = stand(SceneObject(name="box", kind="box", size=layout.size, position=position, yaw=yaw))
        if layout.fits(box, found) and not _front_shows(box, first, [], 0.0).any():
            found.append(box)
            yield box


def _front_shows(box: Placed, station: Station, others: list[Placed], least_cosine: float) -> Array:
    """Return (V, P) whether each standard view of an arm shows each of some points where a box's label would be."""
    local = np.array(list(itertools.product([0.5], (-0.5, 0, 0.5), LABEL_BAND))) * box.item.extents
    points = transform(box.T_base_object, local)
    rays = station.views[:, None, :3, 3] - points
    facing = rays @ box.T_base_object[:3, 0] > least_cosine * np.linalg.norm(rays, axis=-1)
    return station.sees(points, others, facing)
