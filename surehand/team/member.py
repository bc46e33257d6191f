"""`Member`: what every arm of a team does, whether it has the order or a job from the arm that has."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from surehand.controller.gates.actions import Action
from surehand.controller.gates.base import best_gathering, plan_action
from surehand.controller.gates.decision import Choice, Decision
from surehand.controller.listener import Listener
from surehand.controller.results.call_reasons import Contract
from surehand.controller.setup import Setup
from surehand.goal import Goal
from surehand.perception.belief.belief import Belief
from surehand.perception.belief.tracks import Track
from surehand.perception.geometry.silhouette import held_spheres
from surehand.robot.arm import arm_for
from surehand.robot.poses import Array, lengths
from surehand.robot.protocol import Robot, capture_all
from surehand.robot.values import Box
from surehand.skills.motion.homing import go_home
from surehand.skills.motion.planner import Planner, payload_of
from surehand.skills.notes import MAX_GRASP_DISTANCE, Brief, CommonGround
from surehand.skills.relations.carrying import DROPPED
from surehand.skills.tool import Option, ToolResult
from surehand.skills.tools.ask import Ask
from surehand.skills.tools.place import PUT_BACK
from surehand.team.actions import CALLS_SCALE, TeamAction, TeamDecision
from surehand.team.episode import MemberEpisode
from surehand.team.fetching import container_outside, pick_paths
from surehand.team.interlock import Obstructed
from surehand.team.knowledge import spot_of, track_at
from surehand.team.mailbox import Event, Signal
from surehand.team.messages import Candidate, Change, Message, Readings, Spot
from surehand.team.station import Awaited, PickPaths, Station
from surehand.team.surroundings import Surroundings
from surehand.team.table import Seat, Table

MIN_SHIFT = 0.015  # metres; an object that is put back closer than this to its place has not moved
SET_DOWN_ERROR = 0.015  # metres by which an object may stand off the place where it was put


@dataclass(frozen=True, eq=False)
class Post:
    """Everything that a member is given."""

    table: Table
    seat: Seat
    robot: Robot
    setup: Setup
    station: Station
    choose: Callable[[TeamDecision], int]
    broadcasts: bool = False
    listeners: tuple[Listener, ...] = ()


Steps = dict[TeamAction, Choice]
"""For `OWN`, `COMMIT` and `GATHER`, as far as they are allowed, the step of the arm's episode that each stands for."""


class Member:
    episode: MemberEpisode

    def __init__(self, post: Post) -> None:
        self.post, self.table, self.seat, self.name = post, post.table, post.seat, post.seat.name
        self.belief = Belief(post.robot.profile)
        self.surroundings = Surroundings(self.table, self.seat, self.belief)
        self.told: dict[int, Readings] = {}
        """For each known object, the readings that other arms have made for the current goal."""
        self.stale = False
        """Whether anything has happened since the last assessment that could change it."""
        self.has_news_to_see = False
        """Whether another arm has set an object down in the workspace since `look_again`."""
        self._changes: dict[tuple[str, int], Change] = {}
        self._unapplied: list[Change] = []
        self._announced: int | None = None  # the held object, once the others have been told that it is gone

    def new_episode(self, goals: tuple[Goal, ...], setup: Setup) -> MemberEpisode:
        return MemberEpisode(self.post.robot, goals, setup, self.belief, self.post.listeners, self.surroundings)

    # Messages and signals.

    def run(self) -> None:
        """Do the arm's part of one order."""
        raise NotImplementedError

    def received(self, event: Event) -> None:
        """Take in a message, or a signal that is not about space."""
        raise NotImplementedError

    @property
    def has_company(self) -> bool:
        """Whether another arm is at work on the same goal."""
        raise NotImplementedError

    def changed_table(self) -> None:
        """Pass on the news that an object has been put somewhere new, to whoever must know at once."""

    def send(self, message: Message) -> None:
        self.post.station.send(message.model_copy(update={"changes": tuple(self._changes.values())}))

    def attend(self, awaited: Awaited, pick: PickPaths | None = None) -> Event | None:
        """Wait for one event, deal with it, and return it."""
        event = self.post.station.next(awaited, pick)
        if isinstance(event, Signal) and event.kind == "turn":
            self._avoid(event.obstacles)
        elif isinstance(event, Signal) and event.kind == "make way":
            self.go_home(event.obstacles)
        elif event is not None:
            self._learn(event.changes if isinstance(event, Message) else ())
            self.received(event)
        return event

    def read_mail(self) -> None:
        while self.attend("nothing") is not None:
            pass

    def take_turn(self, pick: PickPaths | None = None) -> bool:
        """Wait for the turn in the workspace. Return False if something came up that calls for a new decision."""
        while not self.stale:
            if isinstance(event := self.attend("turn", pick), Signal) and event.kind == "turn":
                break
        return not self.stale

    def look_again(self) -> None:
        """Take frames from where the arm stands, in its turn, to find an object that another arm has set down."""
        while not (isinstance(event := self.attend("turn"), Signal) and event.kind == "turn"):
            pass
        self.episode.refresh_situation()
        for frame in capture_all(self.post.robot):
            self.episode.situation.add_frame(frame)
        self.post.station.release()
        self.stale, self.has_news_to_see = True, False

    def go_home(self, around: tuple[Box, ...] = ()) -> None:
        """Go home if a way is known, and by preference one that avoids the boxes `around`."""
        robot, held, usual = self.post.robot, self.belief.held, self.surroundings.arms
        state, payload = robot.state(), payload_of(held.shape, held.base, held.T_base_grasp) if held else None
        for boxes in dict.fromkeys((around or usual, usual)):
            self.surroundings.arms = boxes
            self.surroundings.update()
            planner = Planner(arm_for(self.belief.profile), self.belief.space().clearance, state.gripper_width, payload)
            try:
                if go_home(robot, planner, state.joints):
                    break
            except Obstructed:
                break
        self.surroundings.arms, self.stale = usual, True

    # What other arms have said.

    @property
    def changes(self) -> list[Change]:
        return list(self._changes.values())

    def track_at(self, spot: Spot) -> Track | None:
        return track_at(self.table, self.seat, self.belief.tracks.values(), spot)

    def note_readings(self, candidates: Iterable[Candidate]) -> None:
        """Keep other arms' readings of known objects. One reading replaces another, and the arm's own are ignored."""
        for candidate in candidates:
            foreign = {kind: each for kind, each in candidate.readings.items() if each.origin != self.name}
            if foreign and (track := self.track_at(candidate.spot)) is not None:
                self.told.setdefault(track.id, {}).update(foreign)

    def apply_changes(self) -> None:
        """Put what the other arms have moved into the belief, once it has its first view."""
        while self._unapplied and self.belief.views:
            change = self._unapplied.pop(0)
            if change.was is not None and change.dropped:
                self.belief.lost(change.was.top)
            elif change.was is not None and (track := self.track_at(change.was)) is not None:
                self.belief.taken(track)
            if (now := change.now) is not None:
                center, radius = self.seat.to_base(np.array(now.center)), now.radius + SET_DOWN_ERROR + self.table.error
                self.belief.put_at(center, radius, now.top)
                self.surroundings.put_at(center, radius, now.top)
                self.has_news_to_see |= bool(self.belief.profile.workspace.is_over(center))

    def brief(self, objects: Array, search: Array, handover: tuple[Array, Array] | None = None) -> Brief:
        """Return the brief for these masks of the table, with the readings that other arms have made."""
        told: dict[int, dict[str, float]] = {
            id: {kind: each.odds for kind, each in readings.items()} for id, readings in self.told.items()
        }
        region = partial(self.table.region, self.seat)
        return Brief(region(objects), region(search), told, handover and CommonGround(*map(region, handover)))

    def leave_to_others(self, mask: Array) -> None:
        """Note that other arms may take the known objects in a mask of the table."""
        for track in self.belief.tracks.values():
            if self.table.holds(mask, self.seat.to_table(track.cloud.center[:2])):
                self.belief.spoken_for(track)

    def load_at(self, T_base_tool: Array) -> Array | None:
        """Return the points (N, 3), in the tool frame, of the known object that the fingers close on at this pose."""
        gaps = {t: lengths(t.cloud.points - T_base_tool[:3, 3]).min() for t in self.belief.tracks.values()}
        track, space = min(gaps, key=gaps.__getitem__, default=None), self.belief.space()
        if track is None or gaps[track] > MAX_GRASP_DISTANCE + self.belief.profile.gripper.max_width / 2:
            return None
        return held_spheres(space.shapes[track.id], space.base_of(track), T_base_tool)[:, :3]

    # The arm's own steps.

    def own_steps(self, decision: Decision, may_commit: bool = True) -> Steps:
        """Return the steps that the arm could take alone. `may_commit` says whether the team's rules allow its plan."""
        if self.is_hopeless:
            return {}
        own, gather = self.episode.gate_choice(), best_gathering(decision.observation, decision.mask)
        steps: dict[TeamAction, Choice | None] = {
            TeamAction.COMMIT: plan_action(decision.mask) if may_commit else None,
            TeamAction.GATHER: gather,
            TeamAction.OWN: None if own == Action.GIVE_UP or (commits(own) and not may_commit) else own,
        }
        return {action: choice for action, choice in steps.items() if choice is not None}

    def allowed(self, decision: Decision, steps: Steps) -> dict[TeamAction, Option | None]:
        """Return the actions of the arm's own steps, with the call that prices `GATHER`."""
        gather = best_gathering(decision.observation, decision.mask)
        return {
            action: decision.offered[gather] if gather and action is TeamAction.GATHER else None for action in steps
        }

    @property
    def is_hopeless(self) -> bool:
        return self.episode.assessment.blind or self.episode.why_hopeless is not None

    @property
    def lacks_weight(self) -> bool:
        """Whether the words name a weight that this arm cannot measure, and no other has measured for the target."""
        situation = self.episode.situation
        unknown = situation.query.weight and situation.target and situation.matches[0].weight is None
        return bool(unknown) and not self.post.setup.registry.senses_force

    def observed(self, decision: Decision, steps: Steps, since: int = 0) -> dict[str, float]:
        """Return the entries of the observation that every member has. Its calls are counted from the `since`th."""
        now, own = decision.assessment, steps.get(TeamAction.OWN)
        made = sum(call.phase == "gather" and call.tool != "Place" for call in decision.calls[since:])
        return {
            "p_int": now.p_int,
            "p_right": now.p_right,
            **now.factors,
            "plan_is_absent": now.plan.kind == "absent",
            "holding": self.belief.held is not None,
            "budget_used": self.episode.ledger.used,
            "own_commits": commits(own),
            "own_thinks": own == Action.THINK,
            "calls_made": made / CALLS_SCALE,
        }

    def take_step(self, choice: Choice, decision: Decision) -> bool:
        """Take a step of the arm's episode, when its turn comes. Return False if it must be decided again instead."""
        episode, option = self.episode, choice if isinstance(choice, Option) else None
        if option is None and isinstance(choice, int) and decision.allows(choice):
            option = episode.assessment.plan_step if commits(choice) else decision.offered.get(Action(choice))
        if option is None or episode.setup.registry[option.tool].kind == "internal" or option.tool == Ask.name:
            episode.step(choice, by_gate=True)
            return True
        return self._in_turn(option, commits(choice), lambda: episode.step(choice, by_gate=True))

    def put_back(self, purpose: str) -> ToolResult | None:
        """Put the held object where it was. Return None if the step must be decided again instead."""
        option, results = replace(PUT_BACK, purpose=purpose), list[ToolResult]()
        contract = Contract(purpose, self.episode.assessment.doubt, "the gripper is empty", "the object is released")
        self._in_turn(option, False, lambda: results.append(self.episode.perform("prepare", option, contract)))
        return results[0] if results else None

    def _in_turn(self, option: Option, of_plan: bool, call: Callable[[], None]) -> bool:
        """Make an external call in the arm's turn, and note what the call moves. `of_plan` marks a delivery's calls."""
        situation, held = self.episode.situation, self.belief.held
        went_well = all(each.result.status != "fault" for each in self.episode.ledger.calls[-1:])
        if of_plan and held is not None and container_outside(situation) and went_well:
            self.post.station.release(when_out=True)  # the arm only leaves, which needs no turn
        elif not self.take_turn(pick_paths(situation) if of_plan and self.has_company else None):
            return False
        track = held.track if held else self.belief.tracks.get(option.arguments.get("object", -1))
        if track is None:
            call()
        else:
            self._handling(track, of_plan and held is not None, call)
        self.post.station.release()
        return True

    def _handling(self, track: Track, carries_off: bool, call: Callable[[], None]) -> None:
        """Make a call that handles an object, and note for the other arms where the object goes."""
        held, before = self.belief.held, track.cloud.center
        was = spot_of(self.seat, held.shape if held else track.cloud)
        if carries_off and self._announced != track.id:
            self._note_change(was, None)
            self._announced = track.id
        call()
        if track.id in self.belief.tracks:
            gone, self._announced = self._announced == track.id, None
            if gone or math.dist(track.cloud.center[:2], before[:2]) > MIN_SHIFT:
                self._note_change(None if gone else was, spot_of(self.seat, self.belief.space().shapes[track.id]))
                self.changed_table()
        elif held is not None and self.episode.ledger.calls[-1].result.status == DROPPED.status:
            self._note_change(was, None, dropped=True)
            self.changed_table()

    def _note_change(self, was: Spot | None, now: Spot | None, dropped: bool = False) -> None:
        change = Change(origin=self.name, number=len(self._changes), was=was, now=now, dropped=dropped)
        self._changes[change.origin, change.number] = change

    def _learn(self, changes: Iterable[Change]) -> None:
        new = [change for change in changes if (change.origin, change.number) not in self._changes]
        self._changes |= {(change.origin, change.number): change for change in new}
        self._unapplied += new
        self.stale |= bool(new)
        self.apply_changes()

    def _avoid(self, boxes: tuple[Box, ...]) -> None:
        self.stale |= boxes != self.surroundings.arms
        self.surroundings.arms = boxes


def commits(choice: Choice | None) -> bool:
    return choice in (Action.COMMIT, Action.RETRY)
