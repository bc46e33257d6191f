"""`GoalNotes`: what the controller has tried and concluded while it works on one goal."""

from dataclasses import dataclass, field

from surehand.robot.poses import Array


@dataclass(eq=False)
class Attempt:
    """A grasp or a delivery that failed."""

    T_base_tool: Array
    force: float
    failure: str
    """`moved`, `contact`, `empty`, `slipped`, `dropped` or `blocked`."""
    on_target: bool
    """Whether it was made on the object that best fitted the words."""
    diagnosed: bool = False


@dataclass(frozen=True, eq=False)
class PickPath:
    """The joint waypoints of the last pick, which the arm can retrace to put the object back."""

    approach: Array
    lift: tuple[Array, ...]


@dataclass
class GoalNotes:
    """Tools write these notes. Objects are named by their ids in the belief."""

    attempts: list[Attempt] = field(default_factory=list)
    eliminated: set[int] = field(default_factory=set)
    asked: bool = False
    meant: int | None = None
    """The object that the operator chose."""
    force: float | None = None
    """The grip force that the diagnosis of a slip calls for."""
    pick_path: PickPath | None = None
    imagined: set[int] = field(default_factory=set)
    """The objects to which the wide grasp search of `Imagine` applies."""
    no_room_at: dict[int, int | None] = field(default_factory=dict)
    """For an object that was put back because no free spot was known, the number of views at that time."""

    def for_next_goal(self) -> "GoalNotes":
        """Return fresh notes that keep only the searches for grasps and free spots, which hold for any goal."""
        return GoalNotes(imagined=self.imagined, no_room_at=self.no_room_at)
