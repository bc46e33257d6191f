"""The snapshots from which a film of a simulation is rendered, in bounded memory."""

from typing import Any, Self

FILM_PERIOD = 15  # ticks between snapshots
MAX_SNAPSHOTS = 2000  # four minutes at the full rate


class Film:
    """Snapshots of the world. When there are too many, the older half is thinned out."""

    def __init__(self, first: Any) -> None:
        self._shots: list[tuple[float, Any]] = [(0.0, first)]

    def __copy__(self) -> Self:
        fork = object.__new__(type(self))
        fork._shots = self._shots[:]
        return fork

    def add(self, time: float, snapshot: Any) -> None:
        self._shots.append((time, snapshot))
        if len(self._shots) > MAX_SNAPSHOTS:
            del self._shots[1 : MAX_SNAPSHOTS // 2 : 2]

    def since(self, time: float) -> list[tuple[float, Any]]:
        return [shot for shot in self._shots if shot[0] >= time]
