"""`team-clear`: the target is in the first arm's plain view and reach. A good team asks nobody."""

import numpy as np

from surehand.sim_envs.tasks import clear
from surehand.sim_envs.team.scene import TeamScene
from surehand.sim_envs.team.tasks import posts
from surehand.sim_envs.team.tasks.cell import draw_cell, one_of
from surehand.sim_envs.team.tasks.layout import compose_for

FIRST_PROBABILITIES = {posts.PANDA: 0.7, posts.XARM: 0.3}
PEER_PROBABILITIES = {posts.FACING_PANDA: 0.45, posts.FACING_XARM: 0.35, posts.FAR_FACING_PANDA: 0.2}


def team_clear(rng: np.random.Generator) -> TeamScene:
    cell, _ = draw_cell(rng, one_of(rng, FIRST_PROBABILITIES), one_of(rng, PEER_PROBABILITIES), posts.SIDE_PANDA)
    layout = compose_for(rng, cell, [cell.first], clear.draw(rng, stacks=True))
    shared = any(cell.can_pick(peer, layout.the_target, layout.others) for peer in cell.peers)
    return cell.around(layout.scene(), "peer-reaches-too" if shared else "first-only")
