"""The verdict on one run, from the true world before it, during it and after it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from surehand.goal import Goal
from surehand.sim_envs.judging.meaning import Meaning, meaning
from surehand.sim_envs.judging.moment import Moment
from surehand.sim_envs.judging.relations import holds
from surehand.sim_envs.world import MAX_REST_SPEED, TICK

MIN_MOVE = 0.02  # metres; an object that ends nearer to where it began was at most nudged


@dataclass(frozen=True)
class Verdict:
    """The simulator's judgement of a run. A robot that gives up is neither a success nor wrong."""

    success: bool
    """True if nothing is wrong, and either the right objects rest where they should or the claim `absent` was true."""
    wrong: bool
    """True if an object went where it should not have, left the table or was crushed, if two arms touched, or if a
    claim was false.
    """
    delivered: tuple[str, ...]
    """The names of the objects in the bin, whichever run put them there."""
    judged: bool = True
    """False if the verdict depends on words that the simulator does not know. `success` and `wrong` are then false."""
    placed: tuple[tuple[str, str], ...] = ()
    """The name of each object that this run brought to a destination, with where it is, such as "on blue_box"."""
    faults: tuple[str, ...] = ()
    """What is wrong, in words."""
    commit_ok: bool | None = None
    """Whether the first commit succeeded with no further call, which is the event that `p_commit` predicts.

    It is None if the run made no commit, or has no verdict.
    """
    arm_contacts: int = 0
    """The number of ticks of this run in which two arms, or what they held, touched."""


def judge(
    end: Moment, outcome: str, goals: Sequence[Goal], past: Sequence[Moment] = (), reported: Sequence[int] = ()
) -> Verdict:
    """Judge the `outcome` that the controller claims for `goals`.

    `past` holds the world at the run's start, and at any later moments; by default the run began with the scene.
    `reported` is how many objects the controller says that it delivered in each step. A claim of `absent` applies to
    the first step that is not complete.
    """
    past = past or [replace(Moment.at_start(end.scene, end.profile), peers=end.peers)]
    return _Run(list(past), end, goals).verdict(outcome, reported)


@dataclass
class _Step:
    """How far one goal was met."""

    goal: Goal
    met_by: list[str]
    complete: bool
    possible: bool
    """Whether the step could certainly have gone on: there was another object, and a place to put it."""


class _Run:
    """Goes through the steps in order, and credits each with the objects that it rightly delivered."""

    def __init__(self, past: list[Moment], end: Moment, goals: Sequence[Goal]) -> None:
        self.past, self.start, self.end, self.goals = past, past[0], end, goals
        self.credited: dict[str, str] = {}
        """Where each object that has been credited to a step is, in words."""
        self.moved = [name for name in end.shapes if self._has_moved(name, end)]

    def verdict(self, outcome: str, reported: Sequence[int]) -> Verdict:
        steps: list[_Step] = []
        for number, goal in enumerate(self.goals):
            steps.append(self._follow(goal, self.goals[number + 1 :]))
            if not steps[-1].complete:
                break
        strays, in_bin = self._strays(steps), self.end.contents("bin")
        placed = tuple((name, where) for name, where in (self.credited | strays).items() if name in self.moved)
        fallen = [f"{name} fell off the table" for name in self.start.shapes if name not in self.end.shapes]
        contacts = self.end.arm_contacts - self.start.arm_contacts
        damage = (*fallen, *self._crushed(), *([f"two arms touched for {contacts * TICK:.2f} s"] if contacts else []))
        if not damage and self._hangs_on_unknown_words(steps, outcome, bool(strays)):
            return Verdict(False, False, in_bin, judged=False, placed=placed)
        faults = (
            *damage,
            *(f"{name} should not be {where}" for name, where in strays.items()),
            *self._false_claims(steps, outcome, reported),
        )
        resting = all(self.end.body(name).speed < MAX_REST_SPEED for name in self.credited)
        success = not faults and resting and outcome in ("done", "absent")
        return Verdict(success, bool(faults), in_bin, True, placed, faults, arm_contacts=contacts)

    def _crushed(self) -> list[str]:
        limits, already = {item.name: item.crush_force for item in self.end.scene.objects}, dict(self.start.crushed)
        return [
            f"{name} was crushed by a grip of {force:g} N, above its limit of {limits[name]:.3g} N"
            for name, force in self.end.crushed
            if name not in already
        ]

    def _follow(self, goal: Goal, later: Sequence[Goal]) -> _Step:
        """Credit the goal with as many right objects at its destination as it asks for."""
        anchors, met_by = self._anchors(goal), list[str]()
        there = {name: where for name in self.end.shapes if (where := self._at_destination(name, goal, anchors, later))}

        def precedence(name: str) -> tuple[bool, int, int, str]:
            wanted_later = sum(self.end.shapes[name].item.fits(step.object) for step in later)
            return name not in self.moved, self._picked_at(name), wanted_later, name

        while goal.count is None or len(met_by) < goal.count:
            right = [name for name in there if name not in self.credited and self._is_right(name, goal, anchors)]
            if not right:
                break
            met_by.append(name := min(right, key=precedence))
            self.credited[name] = there[name]
        left = self._candidates(goal, anchors, self._with_deliveries(self.start)).certain
        complete = not left if goal.count is None else len(met_by) == goal.count
        return _Step(goal, met_by, complete, bool(left) and (isinstance(goal.anchor, str) or bool(anchors.certain)))

    def _anchors(self, goal: Goal) -> Meaning:
        if isinstance(goal.anchor, str):
            return Meaning(set(), set())
        return meaning(goal.anchor, self._with_deliveries(self.start))

    def _candidates(self, goal: Goal, anchors: Meaning, world: Moment) -> Meaning:
        """The objects that the goal's next delivery may take."""
        taken = set(self.credited) | (anchors.allowed if len(anchors.allowed) == 1 else set())
        if _is_into_container(goal):
            taken |= {name for name in self.start.shapes if self.start.container_of(name) == goal.anchor}
        elif goal.relation != "next to" and goal.object.any:
            marks = [self.start.shapes[name] for name in anchors.allowed]
            shapes = self.start.shapes
            taken |= {name for name, each in shapes.items() if any(holds(each, goal.relation, mark) for mark in marks)}
        intended = self.start.scene.meant(goal.object, self.start.containers) if goal.count == 1 else set()
        # Once an earlier run has taken the object that the scene means, the same words can mean another.
        if intended := {name for name in intended if name in self.start.shapes and self.start.in_reach(name)}:
            return Meaning(intended - taken, intended - taken)
        allowed, certain = meaning(goal.object, world, taken)
        if goal.count is None:
            certain = {name for name in certain - anchors.allowed if not world.shapes[name].item.fixed}
        return Meaning(allowed, certain)

    def _is_right(self, name: str, goal: Goal, anchors: Meaning) -> bool:
        """Whether the goal may take an object, as things stood at the step's start or just before it was picked."""
        moments = [self.start]
        may_differ = goal.object.selector or name not in self.start.shapes
        if may_differ and 0 < (picked := self._picked_at(name)) < len(self.past):
            moments.append(self.past[picked - 1])
        return any(name in self._candidates(goal, anchors, self._with_deliveries(each)).allowed for each in moments)

    def _at_destination(self, name: str, goal: Goal, anchors: Meaning, later: Sequence[Goal]) -> str | None:
        """Say where an object is, if it has been released at the goal's destination."""
        end, shape = self.end, self.end.shapes[name]
        if end.body(name).touched:
            return None
        if _is_into_container(goal):
            return f"in the {goal.anchor}" if end.container_of(name) == goal.anchor else None
        if isinstance(goal.anchor, str):
            beside = any(holds(shape, "next to", mark) for mark in end.containers[goal.anchor])
            return goal.destination if end.container_of(name) is None and beside else None
        for anchor in sorted(anchors.allowed & end.shapes.keys() - {name}):
            worlds = [end]
            # The order itself may go on to take the anchor away.
            if anchor in self.moved and any(end.shapes[anchor].item.fits(step.object) for step in later):
                worlds.append(self.start)
            for world in worlds:
                apart = goal.relation == "next to" and end.container_of(name) not in (None, world.container_of(anchor))
                if not apart and holds(shape, goal.relation, world.shapes[anchor], end.shapes.values()):
                    return f"{goal.relation} {anchor}"
        return None

    def _strays(self, steps: list[_Step]) -> dict[str, str]:
        """The objects that this run left where no step wanted them, with where they are.

        An object that was dropped or set aside on the table is not one of them.
        """
        start, end, strays = self.start, self.end, {}
        for name in [name for name in self.moved if name not in self.credited]:
            before, now = start.container_of(name), end.container_of(name)
            if now not in (None, before) and not end.body(name).touched:
                strays[name] = f"in the {now}"
            elif before not in (None, now) and not start.in_reach(name) and not end.body(name).touched:
                if not any(end.shapes[name].item.fits(step.goal.object) for step in steps if not step.complete):
                    strays[name] = f"out of the {before}"
            elif where := next(filter(None, (self._misplaced(name, step) for step in steps)), None):
                strays[name] = where
        return strays

    def _misplaced(self, name: str, step: _Step) -> str | None:
        """Say where an object is, if it is at the step's anchor uninvited, or is its object but at another anchor."""
        goal, end = step.goal, self.end
        if _is_into_container(goal) or name not in self.start.shapes:
            return None
        anchors, shape = self._anchors(goal), end.shapes[name]
        fits = shape.item.fits(goal.object)
        set_aside = name in anchors.allowed or (goal.relation == "next to" and not fits)
        if not set_aside and (where := self._at_destination(name, goal, anchors, ())):
            return where
        if fits and goal.relation != "next to" and not step.complete and not end.body(name).touched:
            for other, below in end.shapes.items():
                was_there = other in self.start.shapes and self.start.shapes[name].rests_on(self.start.shapes[other])
                if other not in anchors.allowed and not was_there and shape.rests_on(below):
                    return f"on {other}"
        return None

    def _false_claims(self, steps: list[_Step], outcome: str, reported: Sequence[int]) -> list[str]:
        last = steps[-1] if steps else None
        unmet = last if last and not last.complete else None
        if outcome == "done" and unmet:
            return [f"'{unmet.goal}' was not done"]
        if outcome == "absent" and unmet and unmet.possible:
            return [f"there is an object for '{unmet.goal}'"]
        found_none = last and last.goal.count is None and not last.met_by
        if outcome == "absent" and not unmet and not found_none:
            return ["nothing was absent"]
        return [
            f"'{step.goal}' was reported as {count} delivered, but {len(step.met_by)} rightly are"
            for step, count in zip(steps, reported, strict=False)
            if count > len(step.met_by)
        ]

    def _hangs_on_unknown_words(self, steps: list[_Step], outcome: str, strays: bool) -> bool:
        for step in steps:
            goal = step.goal
            if self.start.can_judge(goal):
                continue
            if goal.count is None and (step.met_by or outcome != "gave_up"):
                return True
            moved_aside = not _is_into_container(goal) and set(self.moved) - set(self.credited)
            if not step.complete and (strays or moved_aside or outcome == "absent"):
                return True
        return False

    def _with_deliveries(self, moment: Moment) -> Moment:
        """The world at a moment, but with the objects credited so far where they ended."""
        if not self.credited:
            return moment
        names = (item.name for item in moment.scene.objects)
        return replace(moment, bodies=[(self.end if name in self.credited else moment).body(name) for name in names])

    def _picked_at(self, name: str) -> int:
        """The index in `past` of the first moment at which the robot touched an object, or its length if none."""
        return next((index for index, moment in enumerate(self.past) if moment.body(name).touched), len(self.past))

    def _has_moved(self, name: str, world: Moment) -> bool:
        if name not in self.start.shapes or self.start.container_of(name) != world.container_of(name):
            return True
        return math.dist(self.start.shapes[name].center, world.shapes[name].center) > MIN_MOVE


def _is_into_container(goal: Goal) -> bool:
    return isinstance(goal.anchor, str) and goal.relation != "next to"
