"""`team-reach`: only a peer reaches the target, and only the first arm has a bin."""

import numpy as np

from surehand.robot.poses import Array
from surehand.sim_envs.tasks import clear
from surehand.sim_envs.team.scene import TeamScene
from surehand.sim_envs.team.tasks import posts
from surehand.sim_envs.team.tasks.cell import EASY_PROBABILITY, EDGE_MARGIN, Station, draw_cell, one_of
from surehand.sim_envs.team.tasks.layout import absence, compose_for, handover

CASE_PROBABILITIES = {"handover": 0.7, "absent": 0.1, "easy-in-reach": EASY_PROBABILITY}
FIRST_PROBABILITIES = {posts.PANDA: 0.7, posts.XARM: 0.3}
BEYOND_MARGIN = 0.05  # metres from the first arm's workspace to the centre of a target that is wholly outside it
INSET = 0.02  # metres by which targets keep further from the workspace's edge than bystanders, as with a single arm


def team_reach(rng: np.random.Generator) -> TeamScene:
    case = one_of(rng, CASE_PROBABILITIES)
    cell, _ = draw_cell(rng, one_of(rng, FIRST_PROBABILITIES), posts.FAR_FACING_PANDA, posts.FAR_SIDE_XARM)
    if case == "easy-in-reach":
        return cell.around(compose_for(rng, cell, [cell.first], clear.draw(rng, stacks=True)).scene(), case)
    peer = cell.peers[rng.integers(len(cell.peers))]
    ending = absence(cell) if case == "absent" else handover(rng, cell, peer)
    layout = compose_for(rng, cell, [peer], clear.draw(rng), ending, area=_beyond(cell.first, peer))
    return cell.around(layout.scene(), case)


def _beyond(first: Station, peer: Station) -> Array:
    """The low and high (x, y) of the part of the peer's area that lies past the first arm's workspace."""
    low, high = peer.area[0] + INSET, peer.area[1] - INSET
    axis = np.argmax(high - first.area[1])
    low[axis] = first.area[1, axis] + EDGE_MARGIN + BEYOND_MARGIN
    return np.array([low, high])
