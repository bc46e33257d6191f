"""Decides from a physics engine's contacts whether two arms have touched."""

from functools import lru_cache

from surehand.sim_envs.world import Piece, Touches


@lru_cache(maxsize=256)
def arms_touch(touches: Touches) -> bool:
    """Whether an arm, or an object that it holds, touches another arm or an object that another arm holds.

    An arm holds an object that touches both of its fingers.
    """
    both_ways = [*touches, *((b, a) for a, b in touches)]
    pressed = {(a.arm, a.finger, b.item) for a, b in both_ways if a.finger >= 0 and b.item >= 0}
    held = [(arm, item) for arm, finger, item in pressed if finger == 0 and (arm, 1, item) in pressed]

    def owners(piece: Piece) -> set[int]:
        return {piece.arm} if piece.arm >= 0 else {arm for arm, item in held if item == piece.item}

    return any(first != second for a, b in touches for first in owners(a) for second in owners(b))
