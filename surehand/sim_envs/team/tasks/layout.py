"""`TeamLayout`, which places objects among several arms."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from surehand.robot.poses import Array
from surehand.sim_envs.scenes.scene import Placed, stand
from surehand.sim_envs.tasks import oracle
from surehand.sim_envs.tasks.compose import Difficulty, compose
from surehand.sim_envs.tasks.layout import PLACEMENT_AREA, Layout
from surehand.sim_envs.tasks.table import SEEN, STEEP_TILTS
from surehand.sim_envs.team.tasks.cell import Cell, Station

FAR_SHARE = 0.3  # the share of bystanders that are drawn over a peer's area, if it extends beyond the first arm's
HANDOVER_TRIES = 12  # spots tried in search of room for a handover
HANDOVER_GAP = 0.03  # metres that are free around an object that is set down for another arm


class TeamLayout(Layout):
    """The target and its twins stand in `area`, where each of `pickers` can pick them.

    The home view is that of the last picker.
    """

    def __init__(
        self, rng: np.random.Generator, kinds: tuple[str, ...], cell: Cell, pickers: Sequence[Station], area: Array
    ) -> None:
        super().__init__(rng, kinds=kinds)
        self.cell, self.pickers, self.area, self.eye = cell, pickers, area, pickers[-1].eye
        low, high = cell.first.area
        inside = (np.all((peer.area > low - 0.01) & (peer.area < high + 0.01)) for peer in cell.peers)
        self._far_areas = [peer.area for peer, within in zip(cell.peers, inside, strict=True) if not within]

    def anywhere(self) -> Array:
        return self.rng.uniform(self.area[0], self.area[1])

    def solvable(self, placed: Placed, rest: list[Placed], shows: tuple[float, float]) -> bool:
        in_view = shows[0] <= oracle.visible_share(placed, rest, self.eye) <= shows[1]
        return in_view and all(self.cell.can_pick(picker, placed, rest) for picker in self.pickers)

    def fits(self, placed: Placed, rest: list[Placed]) -> bool:
        """Whether `placed` is wholly inside some arm's workspace, and clear of `rest` except its support."""
        others = [other for other in rest if other.item.name != placed.item.on]
        return any(station.covers(placed) for station in self.cell.stations) and self._is_clear(placed, others)

    def _spot(self, far: float | None = None) -> tuple[float, float]:
        if far is None and self._far_areas and self.rng.random() < FAR_SHARE:
            low, high = self._far_areas[self.rng.integers(len(self._far_areas))]
            x, y = self.rng.uniform(low, high).tolist()
            return x, y
        return super()._spot() if far is None else super()._spot(far)


def compose_for(
    rng: np.random.Generator,
    cell: Cell,
    pickers: Sequence[Station],
    *difficulties: Difficulty,
    area: Array = PLACEMENT_AREA,
) -> Layout:
    """Like `compose`, with a `TeamLayout`."""
    return compose(rng, *difficulties, blank=partial(TeamLayout, cell=cell, pickers=pickers, area=area))


def shared_area(station: Station) -> Array:
    """The low and high (x, y) of the part of the usual placement area that a peer's workspace covers."""
    return np.clip(station.area, *PLACEMENT_AREA)


def handover(rng: np.random.Generator, cell: Cell, giver: Station) -> Difficulty:
    """Require a spot at which `giver` can set the target down, and the first arm can see it and pick it."""

    def apply(layout: Layout) -> bool:
        low, high = shared_area(giver)
        for spot in rng.uniform(low, high, (HANDOVER_TRIES, 2)).tolist():
            there = stand(layout.the_target.item.model_copy(update={"position": tuple(spot), "on": None}))
            if (
                all(there.gap(other, beyond=HANDOVER_GAP) > HANDOVER_GAP for other in layout.others)
                and oracle.visible_share(there, layout.others, cell.first.eye) >= SEEN[0]
                and all(cell.can_pick(arm, there, layout.others, STEEP_TILTS) for arm in (giver, cell.first))
            ):
                return True
        return False

    return Difficulty(apply, after_filling=True)


def absence(cell: Cell, leaves_gap: bool = False) -> Difficulty:
    """Recolour the target, or else take it away. Some arm must be able to lift each cover, to look under it."""

    def apply(layout: Layout) -> bool:
        if not leaves_gap:
            layout.swap_target()
        layout.target = None
        return all(
            any(cell.can_pick(arm, cover, [o for o in layout.others if o is not cover]) for arm in cell.stations)
            for cover in layout.others
            if cover.item.kind == "cover"
        )

    return Difficulty(apply, after_filling=True)
