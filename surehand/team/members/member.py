"""`Member`: what every arm of a team does, whether it has the order or a job from the arm that has."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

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
from surehand.skills.notes import MAX_GRASP_DISTANCE
from surehand.skills.relations.carrying import DROPPED
from surehand.skills.tool import Option, ToolResult
from surehand.skills.tools.ask import Ask
from surehand.skills.tools.place import PUT_BACK
from surehand.team.gates.actions import CALLS_SCALE, TeamAction, TeamDecision
from surehand.team.mail.mailbox import Event, Signal
from surehand.team.mail.messages import Message
from surehand.team.members.episode import MemberEpisode
from surehand.team.members.fetching import container_outside, pick_paths
from surehand.team.members.hearsay import Hearsay
from surehand.team.members.knowledge import spot_of
from surehand.team.space.interlock import Obstructed
from surehand.team.space.surroundings import Surroundings
from surehand.team.space.table import Seat, Table
from surehand.team.station import Awaited, PickPaths, Station

MIN_SHIFT = 0.015  # metres; an object that is put back closer than this to its place has not moved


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
        self.hearsay = Hearsay(self.table, self.seat, self.belief, self.surroundings)
        self.stale = False
        """Whether anything has happened since the last assessment that could change it."""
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
        self.post.station.send(message.model_copy(update={"changes": tuple(self.hearsay.changes)}))

    def attend(self, awaited: Awaited, pick: PickPaths | None = None) -> Event | None:
        """Wait for one event, deal with it, and return it."""
        event = self.post.station.next(awaited, pick)
        if isinstance(event, Signal) and event.kind == "turn":
            self._avoid(event.obstacles)
        elif isinstance(event, Signal) and event.kind == "make way":
            self.go_home(event.obstacles)
        elif event is not None:
            self.stale |= self.hearsay.learn(event.changes if isinstance(event, Message) else ())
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
        self.stale, self.hearsay.has_news_to_see = True, False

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
            self.hearsay.note_change(was, None)
            self._announced = track.id
        call()
        if track.id in self.belief.tracks:
            gone, self._announced = self._announced == track.id, None
            if gone or math.dist(track.cloud.center[:2], before[:2]) > MIN_SHIFT:
                self.hearsay.note_change(
                    None if gone else was, spot_of(self.seat, self.belief.space().shapes[track.id])
                )
                self.changed_table()
        elif held is not None and self.episode.ledger.calls[-1].result.status == DROPPED.status:
            self.hearsay.note_change(was, None, dropped=True)
            self.changed_table()

    def _avoid(self, boxes: tuple[Box, ...]) -> None:
        self.stale |= boxes != self.surroundings.arms
        self.surroundings.arms = boxes


def commits(choice: Choice | None) -> bool:
    return choice in (Action.COMMIT, Action.RETRY)
