"""`team-split`: several objects go into the bin. The first arm reaches them all, and a peer with a bin reaches some."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from surehand.goal import Goal, instruction_of
from surehand.robot.poses import Array
from surehand.sim_envs.scenes.scene import Placed, Scene, SceneObject
from surehand.sim_envs.tasks import clear_all
from surehand.sim_envs.tasks.compose import NoTable
from surehand.sim_envs.tasks.layout import PLACEMENT_AREA
from surehand.sim_envs.tasks.table import Table, check_room, set_out
from surehand.sim_envs.team.scene import TeamScene
from surehand.sim_envs.team.tasks import posts
from surehand.sim_envs.team.tasks.cell import EASY_PROBABILITY, EDGE_MARGIN, Cell, draw_cell, one_of

CASE_PROBABILITIES = {
    "all": 0.35,
    "count": 0.2,
    "clear": 0.25,
    "easy-single": EASY_PROBABILITY / 2,
    "easy-out-of-reach": EASY_PROBABILITY / 2,
}
PEER_PROBABILITIES = {posts.FACING_PANDA: 0.6, posts.FACING_XARM: 0.4}
COUNTS = (4, 6)  # the fewest and the most objects that go into the bin
SPARE_MATCH_PROBABILITY = 0.5  # the chance that an order with a count has one more object to choose from
MIN_PEER_SHARE = 0.4  # of the objects, the least share that some peer can pick


def team_split(rng: np.random.Generator) -> TeamScene:
    case = one_of(rng, CASE_PROBABILITIES)
    cell, peer = draw_cell(rng, posts.PANDA, one_of(rng, PEER_PROBABILITIES), posts.SIDE_PANDA)
    area = PLACEMENT_AREA.copy()
    if case == "easy-out-of-reach":
        cell, area[1, 0] = Cell(rng, cell.first, peer), peer.area[0, 0] - EDGE_MARGIN - 0.01

    def variant() -> Callable[[Table], Scene]:
        count = {"easy-single": 1, "easy-out-of-reach": COUNTS[0]}.get(case) or int(
            rng.integers(COUNTS[0], COUNTS[1] + 1)
        )
        easy = case.startswith("easy")
        hidden = not easy and rng.random() < clear_all.HIDDEN_PROBABILITY
        carton = hidden or (not easy and rng.random() < clear_all.EMPTY_CARTON_PROBABILITY)
        return partial(_arrange, cell, case, area, count, hidden, carton)

    return cell.around(set_out(rng, None, variant), case)


def _arrange(cell: Cell, case: str, area: Array, count: int, hidden: bool, carton: bool, table: Table) -> Scene:
    rng, draw, instruction, goes = table.rng, table.supply.pickable, "clear the table", True
    if case != "clear":
        sort = table.supply.sort(broad=case != "easy-single" and rng.random() < clear_all.BROAD_PROBABILITY)
        table.reserve([sort.query])
        draw, goes = sort.draw, sort.query.body == "box"  # a carton is one of "the boxes"
        instruction = instruction_of([Goal(replace(sort.query, any=True), count=count if case == "count" else None)])
        count += case == "count" and count < COUNTS[1] and rng.random() < SPARE_MATCH_PROBABILITY
    matches = [draw() for _ in range(count - (carton and goes))]
    wall = table.add_carton(small=goes) if carton else None
    leaving = [wall] if wall and goes else []
    check_room([*(each.item for each in leaving), *matches], table.profile.containers["bin"])
    going = leaving + _add_matches(table, matches, area, wall if hidden else None, leaving)
    if case != "clear":
        table.add_bystanders(int(rng.integers(2, 5)))
    _check_shares(cell, going, leaving, table.standing, 0.0 if case.startswith("easy") else MIN_PEER_SHARE)
    return table.scene(instruction)


def _add_matches(
    table: Table, matches: list[SceneObject], area: Array, screen: Placed | None, leaving: list[Placed]
) -> list[Placed]:
    """Set out the objects in `area`, with one of them behind `screen` if there is one."""
    gone = frozenset(each.item.name for each in leaving)
    behind = [table.hide(matches[0], screen, picked=True, despite=gone)] if screen else []
    return behind + [
        table.add(item, spot=lambda: table.rng.uniform(area[0], area[1]), picked=True)
        for item in matches[len(behind) :]
    ]


def _check_shares(cell: Cell, going: list[Placed], leaving: list[Placed], standing: list[Placed], least: float) -> None:
    """Raise `NoTable` unless the first arm can pick all that goes, and the peers at least the share `least`."""
    rests = [[other for other in standing if other is not each and other not in leaving] for each in going]
    pairs = list(zip(going, rests, strict=True))
    shared = sum(any(cell.can_pick(peer, *pair) for peer in cell.peers) for pair in pairs)
    if shared < least * len(going) or not all(cell.can_pick(cell.first, *pair) for pair in pairs):
        raise NoTable
