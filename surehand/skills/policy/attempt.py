"""One try of a learned policy: it drives until it shuts the fingers on the target, and Surehand squeezes and lifts."""

from dataclasses import replace

import numpy as np

from surehand.perception.analysis.grasp_ranking import STANDOFF, Candidate, approach_spheres
from surehand.perception.analysis.grasps import Grasp
from surehand.perception.belief.tracks import Track
from surehand.robot.arm import LIMIT_MARGIN
from surehand.robot.poses import Array, lengths
from surehand.robot.protocol import Robot, RobotState, senses_force
from surehand.skills.motion.pick_plan import PickPlan, plan_lift
from surehand.skills.motion.planner import back_out
from surehand.skills.picking import MOVED, Pick, look_again
from surehand.skills.policy.alarms import NEAR_OBJECT, WRONG_OBJECT, Alarms, distances
from surehand.skills.policy.driving import Driver
from surehand.skills.policy.fingers import Bite
from surehand.skills.policy.layout import Chunk, PolicyLayout, cameras_of, chunk_of, observation_of
from surehand.skills.policy.screen import Screen
from surehand.skills.policy.source import PolicyFailure, Source
from surehand.skills.situation import Situation
from surehand.skills.squeezing import EMPTY_GAP, stages
from surehand.skills.target_reading import CLEAR_FIT
from surehand.skills.tool import ToolResult

CLOSING_SECONDS = 0.3  # a policy's fingers take about this long to shut, while its arm goes on
OPEN_TOLERANCE = 0.002  # metres
MET_SOMETHING = ToolResult("unknown_object", "its fingers met something that is not known to be the target")
STOPS = {
    "blocked": ToolResult("blocked", "its next move would have hit something"),
    "unseen": ToolResult("blocked", "its next move led through space that is not known to be empty"),
    "contact": ToolResult("contact", "it touched something"),
    "moved": MOVED,
}


class PolicyAttempt:
    def __init__(
        self,
        robot: Robot,
        situation: Situation,
        source: Source,
        layout: PolicyLayout,
        tolerance: float,
        most_force: float | None,
    ) -> None:
        """`tolerance` is as for `Alarms`, and `most_force` as for `Pick`."""
        assert situation.target is not None
        self._robot, self._situation, self._source, self._layout = robot, situation, source, layout
        self._arm, self._gripper, self._most_force = situation.arm, situation.profile.gripper, most_force
        self._screen = Screen(situation, situation.target, senses_force(robot))
        self._driver = Driver(robot, situation, self._screen)
        self._acceptable = _acceptable(situation)
        self.alarms, self.chunks = Alarms(tolerance), 0

    def run(self) -> ToolResult:
        """Return `held`, or the failure. Either way the arm is at rest, where Surehand's own skills can go on."""
        self._screen.opening = self._situation.gripper_width
        ended: Bite | ToolResult | None = None if self._is_open else self._move_fingers(shut=False)
        try:
            while ended is None:
                ended = self._step()
        except PolicyFailure as failure:
            return self._stopped(ToolResult(failure.status, f"the policy {failure}"))
        if isinstance(ended, Bite):
            return self._take(ended)
        return self._stopped(replace(ended, message=f"stopped the policy: {ended.message}"))

    def _step(self) -> Bite | ToolResult | None:
        """Show the policy the scene, and run its answer. Return a grasp, the reason to stop, or None to go on."""
        frames, state = self._driver.sense(cameras_of(self._layout, self._arm.profile))
        if stop := self._driver.check_target(frames.values()):
            return STOPS[stop]
        return self._run(self._ask({key: frame.rgb for key, frame in frames.items()}, state))

    def _ask(self, images: dict[str, Array], state: RobotState) -> Chunk:
        layout = self._layout
        observation = observation_of(layout, images, state, self._arm, str(self._situation.goal))
        self.chunks += 1
        chunk = chunk_of(layout, self._source.actions(observation, self.chunks == 1), state.joints, self._arm)
        low, high = self._arm.profile.per_joint("range").T
        limits = np.minimum(low + LIMIT_MARGIN, state.joints), np.maximum(high - LIMIT_MARGIN, state.joints)
        return replace(chunk, path=chunk.path.clip(*limits))

    def _run(self, chunk: Chunk) -> Bite | ToolResult | None:
        """Check a chunk, and run as much of it as may be."""
        tool = self._arm.tool_positions(chunk.path)
        self._follow_choice(tool[-1:])
        steps, toggles = self._steps_of(chunk, tool)
        others = [track.cloud for track in self._wrong_objects if self._situation.space.fits_gripper(track.cloud)]
        if alarm := self.alarms.judge(tool, steps, self._screen.target.cloud, others):
            return alarm
        seconds = max(steps, 1) / self._layout.rate
        outcome = self._driver.drive(chunk.path[: steps + 1], seconds, None if toggles else chunk.path[steps + 1 :])
        if outcome in STOPS:
            return STOPS[outcome]
        self.alarms.ran(seconds)
        if outcome == "at_target" and self._is_open and chunk.shut.any():  # it would go no deeper, and means to shut
            return self._shut()
        if not toggles or outcome != "arrived":
            return None
        return self._shut() if self._is_open else self._move_fingers(shut=False)

    def _steps_of(self, chunk: Chunk, tool: Array) -> tuple[int, bool]:
        """Return how many steps to run, and whether the fingers move after them. They move only with the arm at rest.

        Fingers that shut near the target do so where the arm comes nearest to it in the time that they would take.
        """
        steps, target = min(self._layout.steps, len(chunk.shut)), self._screen.target.cloud
        if not (changed := chunk.shut[:steps] == self._is_open).any():
            return steps, False
        first = int(changed.argmax())
        closing = tool[first : first + 1 + self._is_open * round(CLOSING_SECONDS * self._layout.rate)]
        return first + int(lengths(closing - target.center).argmin()), True

    def _follow_choice(self, end: Array) -> None:
        """If several objects would do, take the one that the policy heads for as the target."""
        nearest = min(self._acceptable, key=lambda track: distances(end, track.cloud)[0])
        if any(track.id == nearest.id for track in self._screen.neighbours) and not self._driver.brushed:
            self._screen.aim_at(nearest)
            self._driver.start_again()
            self.alarms.start_again()

    def _shut(self) -> Bite | ToolResult | None:
        joints, screen = self._robot.state().joints, self._screen
        bite = screen.bite(joints)
        # An object that only the close frames show is more often a further part of the target.
        known = (each for each in screen.neighbours if each.id in self._situation.belief.tracks)
        for other in filter(None, (screen.bite(joints, track) for track in known)):
            if bite is None or other.firmness > bite.firmness / 2:
                return WRONG_OBJECT
        if bite is None and distances(self._arm.tool_pose(joints)[None, :3, 3], screen.target.cloud)[0] < NEAR_OBJECT:
            self.alarms.missed()
        return bite or self._move_fingers(shut=True)

    def _move_fingers(self, shut: bool) -> ToolResult | None:
        """Open or shut the empty fingers."""
        robot, gripper = self._robot, self._gripper
        if not self._screen.lets_fingers_travel(robot.state().joints):
            return ToolResult("blocked", "its fingers would have hit something")
        self._situation.closed_on_something = shut  # a fault in this moment could leave something in them
        robot.grip(0.0 if shut else gripper.max_width, gripper.force_for(stages(gripper)[0] if shut else None))
        if met := shut and robot.state().gripper_width > EMPTY_GAP:
            robot.grip(gripper.max_width, gripper.force_for(None))
        self._screen.opening = 0.0 if shut and not met else gripper.max_width
        self._situation.closed_on_something = False
        self.alarms.ran(CLOSING_SECONDS)
        return MET_SOMETHING if met else None

    def _take(self, bite: Bite) -> ToolResult:
        """Squeeze and lift the target from where the policy has put the hand."""
        robot, situation, screen = self._robot, self._situation, self._screen
        self.alarms.suspect(1 - bite.firmness)
        opening, near = self._gripper.max_width, screen.lifting_planner
        way = approach_spheres(self._arm, opening), near.clearance
        candidate = Candidate(Grasp(bite.T_base_grasp, bite.width), opening, bite.firmness, way)
        closed = near.using(opening=bite.width)
        lift = plan_lift(robot.state().joints, candidate, screen.target, situation.space, closed, STANDOFF)
        if lift is None:
            return self._stopped(ToolResult("blocked", "stopped the policy: no lift from there is known to be clear"))
        approach = self._driver.way_back().reversed()
        plan = PickPlan(candidate, approach, approach, lift, 0.0)
        pick = Pick(robot, situation, screen.target, plan, False, self._most_force)
        if isinstance(outcome := pick.take(), ToolResult):
            self._note_touch(bite.T_base_grasp)
        result = pick.report(outcome, senses_force(robot))
        if situation.notes.pick_path is not None and result.status == "held":
            situation.notes.pick_path = replace(situation.notes.pick_path, by_policy=True)
        return result

    def _stopped(self, reason: ToolResult) -> ToolResult:
        """Bring the arm to rest, and withdraw it."""
        robot, situation, driver = self._robot, self._situation, self._driver
        self.alarms.suspect(float(reason.status != "moved"))
        if not driver.rest() or reason.status == "contact":
            situation.touched(robot.state())
        if touched := driver.brushed and reason.status != "moved":
            self._note_touch(self._arm.tool_pose(robot.state().joints))
        if not np.array_equal((way := driver.way_back()).end, way.waypoints[0]):
            back_out(robot, self._arm, way.reversed())
        if not self._is_open:
            self._move_fingers(shut=False)
        if touched or reason.status == MET_SOMETHING.status:
            look_again(robot, situation, self._screen.target)
        return reason

    def _note_touch(self, T_base_tool: Array) -> None:
        """Note that the target may have been knocked out of sight, so that it is not reported absent.

        A slip is noted as a mere contact, since the policy's grasp says little about the force that a better one needs.
        """
        self._situation.note_failure(self._screen.target, T_base_tool, "contact")

    @property
    def _is_open(self) -> bool:
        return self._screen.opening > self._gripper.max_width - OPEN_TOLERANCE

    @property
    def _wrong_objects(self) -> list[Track]:
        return [track for track in self._situation.belief.tracks.values() if track not in self._acceptable]


def _acceptable(situation: Situation) -> list[Track]:
    """Return the target, and any other object that clearly fits an order for which any such object will do."""
    others = situation.plausible_matches[1:] if situation.query.any and situation.notes.meant is None else []
    fitting = [match.track for match in others if situation.chances[match] > CLEAR_FIT]
    free = (track for track in fitting if not situation.space.object_on_top_of(track))
    return [situation.matches[0].track, *(track for track in free if track.id not in situation.notes.passed_over)]
