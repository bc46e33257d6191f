"""`Crushing`: how objects give way between the fingers, and which of them have been crushed.

The engines' bodies are rigid. An object's give shows only in the gap that the gripper reports.
"""

import numpy as np

from surehand.sim_envs.scenes.scene import Scene
from surehand.sim_envs.world import Limb

COLLAPSE_SHARE = 0.4  # the share of its width that an object loses between the fingers once it is crushed
SQUEEZE_SMOOTHING = 0.5  # the weight of each tick in the low-pass filter that removes the chatter of rigid contacts
MIN_SQUEEZE = 0.5  # newtons; fingers that press less do not close the dent in a crushed object


class Crushing:
    """No array is changed in place, so a shallow copy is a fork."""

    def __init__(self, scene: Scene) -> None:
        self._items = {index: item for index, item in enumerate(scene.objects) if item.crush_force is not None}
        self._limits = np.array([item.crush_force for item in self._items.values()])
        self._gives = np.array([item.give_at_limit for item in self._items.values()])
        self._squeezes = self._peaks = np.zeros(len(self._items))

    @property
    def crushed(self) -> tuple[tuple[str, float], ...]:
        """The name of each crushed object, with the hardest squeeze that it has had, in newtons."""
        peaks = zip(self._items.values(), self._peaks.tolist(), self._limits, strict=True)
        return tuple((item.name, round(peak, 1)) for item, peak, limit in peaks if peak > limit)

    def update(self, arm: Limb, drive_force: float) -> None:
        """Take the squeeze on each object after one tick, in which each finger pushed with at most `drive_force`."""
        if not self._items:
            return
        loads = np.maximum(arm.finger_loads(), 0.0)
        # One finger alone only pushes. Two objects that are pinched side by side each touch one finger, and each bear
        # the whole squeeze. What exceeds the drive's force is the impact of rigid bodies, which real pads absorb.
        pinch = min(loads.sum(axis=0).min(), drive_force)
        now = np.minimum(loads[list(self._items)].max(axis=1), pinch)
        self._squeezes = self._squeezes + SQUEEZE_SMOOTHING * (now - self._squeezes)
        self._peaks = np.maximum(self._peaks, self._squeezes)

    def share_damage(self, other: "Crushing") -> None:
        """Take account of what another arm at the same table has done to the objects."""
        self._peaks = other._peaks = np.maximum(self._peaks, other._peaks)

    def gap(self, rigid_gap: float) -> float:
        """Return the gap between the fingers, in metres, given the gap that the engine's rigid bodies leave."""
        if not self._items:
            return rigid_gap
        gap = max(rigid_gap - float(self._gives @ np.minimum(self._squeezes / self._limits, 1.0)), 0.0)
        collapsed = ((self._peaks > self._limits) & (self._squeezes > MIN_SQUEEZE)).any()
        return gap * (1 - COLLAPSE_SHARE) if collapsed else gap
