"""`GoalNotes`: what the controller has tried and concluded while it works on one goal."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from surehand.forking import SharedOnFork
from surehand.instruction import Query
from surehand.perception.belief.tracks import Track
from surehand.perception.geometry.cloud import Cloud
from surehand.robot.poses import Array, lengths
from surehand.skills.policy_trust import PolicyTry
from surehand.skills.squeezing import Grip

_FOR_ANY_GOAL = ("delivered", "imagined", "no_room_at", "blocked_looks", "policy_tries")
_FOR_ANY_OBJECT = ("eliminated", "denied", "passed_over", "fallen", "landmarks", "brief")
MAX_GRASP_DISTANCE = 0.03  # metres; a failed grasp this close to an object's surface was made on that object


@dataclass(eq=False)
class Attempt:
    """A grasp or a delivery that failed."""

    T_base_tool: Array
    grip: Grip
    failure: str
    """`moved`, `contact`, `empty`, `slipped`, `crushed`, `dropped`, `blocked` or `missed`."""
    on_target: bool
    """Whether it was made on the object that best fitted the words."""
    diagnosed: bool = False

    @property
    def slid(self) -> bool:
        """Whether the object slid from the fingers, in the lift or later."""
        return self.failure in ("slipped", "dropped")

    @property
    def force(self) -> float:
        return self.grip.force

    def was_on(self, cloud: Cloud) -> bool:
        return bool(lengths(cloud.points - self.T_base_tool[:3, 3]).min() < MAX_GRASP_DISTANCE)


@dataclass(frozen=True, eq=False)
class PickPath:
    """The joint waypoints of the last pick, which the arm can retrace to put the object back."""

    approach: Array
    lift: tuple[Array, ...]
    by_policy: bool = False
    """Whether a learned policy chose the grasp, with no regard to the destination."""


@dataclass(frozen=True, eq=False)
class Foreseen(SharedOnFork):
    """The state in which a lift should end, and a function that returns the delivery's route from there."""

    revision: int
    joints: Array
    gap: float
    route: Callable[[], Any]


Region = Callable[[Array], Array]
"""Says which of the table's spots (..., 2), in the base frame, belong to a region."""


class CommonGround(NamedTuple):
    """Where an object can pass to another arm."""

    reached: Region
    """Where both arms reach."""
    seen_free: Region
    """Where the other arm has seen the table to be bare."""


@dataclass(frozen=True, eq=False)
class Brief(SharedOnFork):
    """What an arm's team adds to one goal. It stays out of the belief, so the arm never moves on another's word."""

    objects: Region
    """Where an object must stand to be this arm's business."""
    search: Region
    """Where a hidden object is still to be looked for."""
    told: Mapping[int, Mapping[str, float]]
    """For an object, the log-odds of its `label` and its `weight`, as far as other arms have read them."""
    handover: CommonGround | None = None
    """Where the target goes, if the goal's container is not one of this arm's."""


@dataclass
class GoalNotes:
    """Tools write these notes. Objects are named by their ids in the belief."""

    attempts: list[Attempt] = field(default_factory=list)
    eliminated: set[int] = field(default_factory=set)
    asked: bool = False
    meant: int | None = None
    """The object that the operator chose."""
    denied: set[int] = field(default_factory=set)
    """The objects of which the operator said that none fits the words."""
    blocked_looks: list[Mapping[str, Any]] = field(default_factory=list)
    """The arguments of the looks that a contact stopped."""
    force: float | None = None
    """The force of the next pick: the last that was chosen, or that the diagnosis of a slip calls for."""
    grip: Grip | None = None
    """How the last pick held its object. It is None after a user's own pick."""
    pick_path: PickPath | None = None
    foreseen: Foreseen | None = None
    held_mass: float = 0.0
    """The kilograms that the last pick measured, however roughly. It is 0 if the pick measured nothing."""
    imagined: set[int] = field(default_factory=set)
    """The objects to which the wide grasp search of `Imagine` applies."""
    no_room_at: dict[int, int | None] = field(default_factory=dict)
    """For an object that was put back because no free spot was known, the number of views at that time."""

    policy_tries: list[PolicyTry] = field(default_factory=list)
    """A learned policy's tries in this order."""
    policy_turns: int = 0
    """How many of those were for the present object."""

    passed_over: set[int] = field(default_factory=set)
    """The objects that cannot be delivered, so that others that would do as well come first."""
    delivered: dict[int, Array] = field(default_factory=dict)
    """The objects in the workspace that this order has delivered, each with its centre."""
    fallen: tuple[tuple[Cloud, int], ...] = ()
    """Each target that fell on its way and has not been seen since, with the highest id that was known then."""
    unbeaten: float | None = None
    """The probability, when the winner of a superlative was picked, that no hidden object beats it."""
    landmarks: dict[Query, "GoalNotes"] = field(default_factory=dict)
    brief: Brief | None = None

    def drop_lost_choices(self, known: Collection[int]) -> None:
        """Forget the operator's choice of an object that is no longer among the `known` ids, so as to ask again."""
        for notes in (self, *self.landmarks.values()):
            if notes.meant is not None and notes.meant not in known:
                notes.meant, notes.asked = None, False

    def find_fallen(self, tracks: Collection[Track]) -> None:
        """Take a fallen target to be found again if an object that could be it has appeared since."""
        self.fallen = tuple(
            (cloud, last)
            for cloud, last in self.fallen
            if not any(track.id > last and track.cloud.could_be(cloud) for track in tracks)
        )

    def of_landmark(self, landmark: Query) -> "GoalNotes":
        """Return the notes about another object that the goal names, such as its anchor."""
        return self.landmarks.setdefault(landmark, self.for_next_goal())

    def for_next_goal(self) -> "GoalNotes":
        """Return fresh notes that keep what holds for any goal: deliveries, and searches for grasps and free spots."""
        return GoalNotes(**{name: getattr(self, name) for name in _FOR_ANY_GOAL})

    def for_next_object(self) -> "GoalNotes":
        """Return the notes for a further object of the same goal. They keep what was learnt about the others."""
        return replace(self.for_next_goal(), **{name: getattr(self, name) for name in _FOR_ANY_OBJECT})
