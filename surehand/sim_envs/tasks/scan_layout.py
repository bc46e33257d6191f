"""A `Layout` of scanned objects. Cartons, shelves, covers and panes remain plain shapes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from surehand.instruction import parse
from surehand.sim_envs.scenes.object_set import ObjectSet, Scan
from surehand.sim_envs.scenes.scene import Placed, Scene, SceneObject
from surehand.sim_envs.tasks import oracle
from surehand.sim_envs.tasks.layout import Layout
from surehand.sim_envs.tasks.stock import MIN_FRICTION, Pose, answers_to, poses_of, target_poses, words_for

SIMILAR_SIZE_PROBABILITY = 0.25  # the chance that an ordinary object is chosen to be close to the target in size
SIMILAR_SIZE_CANDIDATES = 4  # such an object is the closest of this many random scans
SCANNED_WALL_PROBABILITY = 0.5  # the chance that a large scan is tried as a wall
MIN_WALL_SIZE = (0.08, 0.13)  # the length and height in metres that such a scan needs
MAX_LOOSE_LENGTH = 0.22  # metres; a passer-by would not move a longer object
_SCAN_FIELDS = ("mesh", "color", "orientation", "size", "mass", "names")


class ScanLayout(Layout):
    """Only twins share a name with the target. No scan is used twice until every scan has been used."""

    TOUCH_GAP = 0.004  # larger than for shapes, because `rough_gap` overestimates for a mesh

    def __init__(self, rng: np.random.Generator, objects: ObjectSet, wanted: Scan, poses: Sequence[Pose]) -> None:
        """The target is `wanted`, in one of `poses`."""
        super().__init__(rng)
        self.objects, self.words = objects, words_for(wanted) or ""
        self._query, self._wanted = parse(f"put the {self.words} in the bin")[0], self._posed(poses)
        self._bystanders = [scan for scan in objects.scans if not answers_to(scan, self.words)]
        self.size = self._wanted.extents

    @property
    def target_stacks(self) -> bool:
        return oracle.is_flat(self._wanted, "bottom")

    def shape_for_wedging(self) -> None:
        """Do nothing, because a scan keeps its size."""

    def add_wall(self, far: float = 0.54, turn: float = 0.6, plain: bool = False) -> Placed | None:
        if not plain and self.rng.random() < SCANNED_WALL_PROBABILITY:
            for scan in self._unused()[:8]:
                if tall := [
                    pose for pose in poses_of(scan) if np.greater_equal(pose.item.extents[::2], MIN_WALL_SIZE).all()
                ]:
                    return self._add_broadside(self._posed(tall), far, turn)
        return super().add_wall(far, turn)

    def add_ordinary(self, how: str = "alone") -> Placed | None:
        share, among = SIMILAR_SIZE_PROBABILITY, SIMILAR_SIZE_CANDIDATES
        drawn = [self._posed(poses_of(scan)) for scan in self._unused()[: among if self.rng.random() < share else 1]]
        item = min(drawn, key=lambda item: np.abs(np.log(np.sort(item.extents) / np.sort(self.size))).sum())
        bases = [placed for placed in self.others if self.can_carry(placed)] if how == "stacked" else []
        if bases and item.extents[2] < 0.06:
            base = bases[self.rng.integers(len(bases))]
            if stacked := self._add(lambda: self._copy(item, position=None, on=base.item.name), base, tries=3):
                return stacked
        if how == "touching" and self.everything:
            return self._add(lambda: self._beside(self._copy(item)), tries=8)
        return self._add(lambda: self._copy(item, position=self._spot()))

    def add_twin(self, **fields: Any) -> bool:
        """Add any scan that has the target's name, in a pose of its own."""
        alike = [scan for scan in self.objects.scans if self._query.body in scan.names]
        choices = [poses for scan in alike if (poses := target_poses(scan))]
        item = self._posed(choices[self.rng.integers(len(choices))])
        return super().add_twin(**{key: getattr(item, key) for key in _SCAN_FIELDS})

    def swap_target(self) -> None:
        """Put another scan in the target's place, if one fits there."""
        gone, self.target = self.the_target.item, None
        support = next((placed for placed in self.others if placed.item.name == gone.on), None)
        for scan in self._unused()[:8]:
            item = self._copy(self._posed(poses_of(scan)), position=gone.position, on=gone.on, yaw=gone.yaw)
            if self._add(item.model_copy, support, tries=1):
                break

    def can_carry(self, base: Placed) -> bool:
        item = base.item
        taken = any(placed.item.on == item.name for placed in self.everything)
        free = item.mesh is not None and item.on is None and not taken and not item.fits(self._query)
        return free and base.top < 0.1 and oracle.is_flat(item, "top")

    def is_loose(self, placed: Placed) -> bool:
        item, carries = placed.item, any(other.item.on == placed.item.name for other in self.everything)
        return item.mesh is not None and item.extents[0] < MAX_LOOSE_LENGTH and not (item.on or carries)

    def fits(self, placed: Placed, rest: list[Placed]) -> bool:
        # Such as a carton, when the target is called "box".
        if placed.item.mesh is None and placed.item.fits(self._query):
            return False
        supports = [other for other in rest if other.item.name == placed.item.on]
        return all(oracle.rests_on(placed, support) for support in supports) and super().fits(placed, rest)

    def scene(self) -> Scene:
        scene = super().scene()
        lighting = scene.lighting.model_copy(update={"texture": int(self.rng.integers(2**31))})
        return scene.model_copy(update={"lighting": lighting, "answer": scene.answer or ()})

    def _is_clear(self, placed: Placed, others: list[Placed]) -> bool:
        near = []
        for other in others:
            if (gap := oracle.rough_gap(placed, other, oracle.MAX_ROUGH_GAP_ERROR)) <= 0.001:
                return False
            near += [other] * (gap < oracle.MAX_ROUGH_GAP_ERROR)
        return super()._is_clear(placed, near)

    def _target_item(self, **place: Any) -> SceneObject:
        return self._copy(self._wanted, name="target", **place)

    def _title(self, item: SceneObject) -> str:
        return item.names[0].replace(" ", "_") if item.mesh else super()._title(item)

    def _add_broadside(self, item: SceneObject, far: float, turn: float) -> Placed | None:
        u = self.rng.uniform
        side = self.rng.choice((-np.pi / 2, np.pi / 2))
        return self._add(lambda: self._copy(item, position=self._spot(far), yaw=side + u(-turn, turn)))

    def _copy(self, item: SceneObject, **fields: Any) -> SceneObject:
        u = self.rng.uniform
        drawn = {"name": str(len(self.others)), "yaw": u(-np.pi, np.pi), "friction": u(MIN_FRICTION, 1.0)}
        return item.model_copy(update=drawn | fields)

    def _unused(self) -> list[Scan]:
        """The scans that do not fit the words, shuffled. Those already on the table are left out if others remain."""
        used = {placed.item.mesh.path for placed in self.everything if placed.item.mesh}
        scans = [scan for scan in self._bystanders if scan.mesh not in used] or self._bystanders
        return [scans[index] for index in self.rng.permutation(len(scans))]

    def _posed(self, poses: Sequence[Pose]) -> SceneObject:
        weights = np.array([pose.probability for pose in poses])
        return poses[self.rng.choice(len(poses), p=weights / weights.sum())].item
