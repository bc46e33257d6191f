"""`team-scale`: the words name a weight, and only a peer has a force sensor."""

import numpy as np

from surehand.sim_envs.tasks import clear, weigh
from surehand.sim_envs.team.scene import TeamScene
from surehand.sim_envs.team.tasks import posts
from surehand.sim_envs.team.tasks.cell import EASY_PROBABILITY, THIRD_ARM_PROBABILITY, Cell, Station, one_of
from surehand.sim_envs.team.tasks.layout import compose_for, shared_area

CASE_PROBABILITIES = {
    "weigh": 1 - EASY_PROBABILITY,
    "easy-no-weight": EASY_PROBABILITY / 2,
    "easy-own-scale": EASY_PROBABILITY / 2,
}
FIRST_PROBABILITIES = {posts.XARM: 0.85, posts.PANDA: 0.15}  # such a Panda reports no force
PEER_PROBABILITIES = {posts.FACING_PANDA: 0.45, posts.FACING_PANDA_NO_BIN: 0.55}


def team_scale(rng: np.random.Generator) -> TeamScene:
    case = one_of(rng, CASE_PROBABILITIES)
    if case == "easy-own-scale":
        first = Station.at(posts.PANDA, rng)
    else:
        first = Station.at(one_of(rng, FIRST_PROBABILITIES), rng, senses_force=False)
    weigher, *idle = _peers(rng)
    cell = Cell(rng, first, weigher, *idle)
    difficulties = [clear.draw(rng), *[weigh.draw(rng)] * (case != "easy-no-weight")]
    scene = compose_for(rng, cell, [weigher, first], *difficulties, area=shared_area(weigher)).scene()
    return cell.around(scene, "weigh-no-bin" if case == "weigh" and weigher.profile.bin is None else case)


def _peers(rng: np.random.Generator) -> list[Station]:
    """The peer that senses force, and then any other."""
    facing = one_of(rng, PEER_PROBABILITIES)
    if rng.random() >= THIRD_ARM_PROBABILITY:
        return [Station.at(facing, rng)]
    weigher, idle = (facing, posts.SIDE_PANDA) if rng.random() < 0.5 else (posts.SIDE_PANDA, posts.FACING_XARM)
    return [Station.at(weigher, rng), Station.at(idle, rng, senses_force=False)]
