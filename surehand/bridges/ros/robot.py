"""`RosRobot`: the `Robot` protocol over rosbridge."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress

import numpy as np

from surehand.bridges.checks.depth import ScaleCheck
from surehand.bridges.checks.joints import STOP_UNCONFIRMED, resample_path, with_stop_unconfirmed
from surehand.bridges.ros import messages
from surehand.bridges.ros.actions import Action, Goal
from surehand.bridges.ros.camera import RESUBSCRIBE_AFTER, RosCamera
from surehand.bridges.ros.conventions import joint_names, settings_of, wired_cameras
from surehand.bridges.ros.gripper import GAP_TOLERANCE, Gripper, gripper_actions
from surehand.bridges.ros.link import Link, Reply, action_is_served
from surehand.bridges.ros.messages import Message
from surehand.bridges.ros.motion import MotionMonitor
from surehand.bridges.ros.readings import Readings
from surehand.errors import LinkLost, RobotError
from surehand.robot.arm import arm_for
from surehand.robot.frame import Frame
from surehand.robot.poses import Array
from surehand.robot.profile import Profile
from surehand.robot.protocol import RobotState
from surehand.robot.trajectory import Trajectory, check_limits

LOG = logging.getLogger(__name__)
POLL_PERIOD = 0.05  # seconds between checks of the timeouts during a motion
SQUEEZE_TIME = 0.08  # seconds for the grip's force to build up once the fingers have stalled
FINGER_SETTLE_TIME = 0.25  # seconds without motion after which the fingers have stopped: two readings at 10 Hz


class _NotAccepted(RobotError):
    """A goal got no feedback and no result, and the arm did not move."""


class RosRobot:
    """A `Robot` behind rosbridge. Any thread may call `state` and `stop` at any time. It never reconnects."""

    def __init__(self, profile: Profile, url: str | None = None) -> None:
        self.profile, self._ros = profile, settings_of(profile)
        self._url, self._timeouts = url or self._ros.url, self._ros.timeouts
        self.senses_force = self._ros.force is not None
        self._changed, self._commanding = threading.Condition(), threading.Lock()
        self._readings, self._names = Readings(profile), joint_names(profile)
        self._require_near = self._readings.check.require_near
        self._scale_checks = {
            name: ScaleCheck(profile, f"ros.{wired.key}.depth_scale") for name, wired in wired_cameras(profile).items()
        }
        self._monitor: MotionMonitor | None = None
        self._stops, self._closed, self._gripper = 0, False, Gripper(profile, self._is_served)
        with ExitStack() as opened:
            # Separate connections keep a goal, an image or a service call from delaying a reading or a stop.
            self._states, self._images, self._services = (self._link(opened) for _ in range(3))
            self._arm = self._action(opened, self._ros.arm.action, messages.FOLLOW)
            self._gripper_actions = {
                name: self._action(opened, name, kind) for name, kind in gripper_actions(profile).items()
            }
            self._readings.listen(self._states, self._on_reading)
            self._first_readings()
            self._camera = RosCamera(profile, self._images, self._changed)
            self._optics = {name: self._camera.optics(name) for name in self._scale_checks}
            self._opened = opened.pop_all()
        # `serve ros` often has the real robot's address, and a certificate must not confuse the two.
        simulated = f"a simulated {profile.name} behind rosbridge"
        self.identity = simulated if self._readings.simulated else f"the {profile.name} at {self._url}"

    def state(self) -> RobotState:
        """Return the newest readings. Without a force topic, the force is zero."""
        with self._changed:
            self._catch_up()
            readings = self._readings
            if not self._wait(lambda: not readings.problem(), self._timeouts.silence):
                self._catch_up()  # a link that has fallen silent meanwhile is the cause to report
                raise RobotError(readings.problem())
            assert readings.gap.value is not None
            force = np.zeros(3) if readings.force is None else np.array(readings.force.value)
            return RobotState(self._joints.copy(), float(readings.gap.value), force, readings.joints.stamp)

    def capture(self) -> Frame:
        """Return a frame that the wrist camera took after this call began, with the arm at rest."""
        return self._capture(None, self.profile.wrist_camera().K)

    def capture_from(self, name: str) -> Frame:
        """Return a frame that a fixed camera took after this call began, with the arm at rest."""
        name = self.profile.camera_name(name)
        return self._capture(name, self.profile.cameras[name].K)

    def _capture(self, name: str | None, K: Array) -> Frame:
        readings, deadline = self._readings, time.monotonic() + self._timeouts.frame
        while True:
            with self._changed:
                self.state()
                self._await_rest(0.0)
                since, after = readings.still_since, readings.joints.stamp
            shot = self._camera.shoot(after, lambda: self.state().time, deadline, name)
            with self._changed:
                self._await_stamp(max(shot.stamps))
                joints = self.state().joints
                if readings.still_since == since:
                    break
            if time.monotonic() > deadline:
                raise RobotError("The arm moved during every frame. Stop whatever else commands or pushes it.")
        if problem := self._camera.misalignment(shot, self._optics[name], name):
            raise RobotError(problem)
        T_base_camera = (
            arm_for(self.profile).camera_pose(joints) if name is None else self.profile.cameras[name].T_base_camera
        )
        frame = Frame(*self._optics[name].convert(shot.rgb, shot.depth), K, T_base_camera, min(shot.stamps))
        if problem := self._scale_checks[name].problem(frame, joints):
            raise RobotError(problem)
        return frame

    def follow(self, trajectory: Trajectory, max_force: float) -> bool:
        stops = self._stops
        check_limits(trajectory, self.profile)
        if not max_force > 0:
            raise RobotError(f"max_force must be above 0 N, not {max_force}.")
        return self._exclusively(lambda: self._follow_or_resend(trajectory, max_force, stops))

    def grip(self, width: float, force: float) -> None:
        stops = self._stops
        if refusal := self.profile.gripper.refusal(width, force):
            raise RobotError(refusal)
        self._exclusively(lambda: self._grip(width, force, stops))

    def stop(self) -> None:
        """Send the cancel at once, then wait. Raises `RobotError` if the arm is not seen to stop."""
        with self._changed:
            self._stops += 1
            self._changed.notify_all()
            if not self._closed and self._arm.pending and not self._halt():
                raise (LinkLost if self._states.lost else RobotError)(STOP_UNCONFIRMED)

    def close(self) -> None:
        """Stop the arm if it is moving, keep the grip, and close the connections."""
        try:
            with suppress(RobotError):
                self.stop()
        finally:
            self._closed = True
            self._opened.close()

    @property
    def _joints(self) -> Array:
        assert self._readings.joints.value is not None
        return self._readings.joints.value

    def _exclusively(self, act: Callable[[], bool]) -> bool:
        if not self._commanding.acquire(blocking=False):
            raise RobotError("The robot is still carrying out another command.")
        try:
            return act()
        finally:
            self._commanding.release()

    def _follow_or_resend(self, trajectory: Trajectory, max_force: float, stops: int) -> bool:
        """Send the motion once more if rosbridge lost its goal (docs/ros.md, "Lost goals").

        That is safe only after the controller has confirmed that every goal is cancelled. `_follow` then checks
        again that the arm is at the trajectory's start.
        """
        try:
            return self._follow(trajectory, max_force, stops)
        except _NotAccepted:
            with self._changed:
                self._wait(lambda: not self._arm.cancelling or self._services.lost, self._timeouts.answer)
                if not self._arm.cancel_confirmed:
                    raise
                self._arm.abandon()
        LOG.warning("%s did not take up a goal. Cancelled the goal, and sending it once more.", self._arm.name)
        return self._follow(trajectory, max_force, stops)

    def _follow(self, trajectory: Trajectory, max_force: float, stops: int) -> bool:
        arm = self._ros.arm
        path = resample_path(trajectory.positions, arm.path_tolerance / 5)
        request = messages.follow_goal(self._names, trajectory)
        self._arm.prepare()
        with self._changed:
            self._wait(lambda: not self._arm.cancelling or self._services.lost, self._timeouts.answer)
            self._require_near(self.state().joints, path[0], 2 * arm.goal_tolerance, "is", "the trajectory's start")
            self._require_no_stop(stops)
            self._monitor = monitor = MotionMonitor(path, arm.path_tolerance, self._readings.smooth_force, max_force)
            try:
                goal = self._arm.send(request)
                self._supervise(goal, monitor, trajectory.duration, stops)
                if not monitor.touched and goal.reply.done:
                    self._require_success(goal.reply)
                elif not monitor.touched:
                    LOG.warning("The arm arrived, and rosbridge gave no result for the goal of %s.", self._arm.name)
                    self._arm.cancel(self._states, self._services)
                    self._arm.abandon()
                if not monitor.touched:
                    self._await_rest(self._readings.joints.stamp)
                if monitor.fault:
                    raise RobotError(monitor.fault)
            except BaseException as error:
                if not self._halt() and isinstance(error, RobotError):
                    raise with_stop_unconfirmed(error) from None
                raise
            finally:
                self._monitor = None
            stopped = monitor.touched and self._halt(cancel=False)
            if monitor.touched and not (stopped and self._wait(lambda: goal.reply.done, self._timeouts.answer)):
                raise RobotError(
                    f"The arm touched something, and its controller did not confirm a stop. {STOP_UNCONFIRMED}"
                )
            self._require_no_stop(stops)
            if not monitor.touched:  # a controller without tolerances reports success wherever the arm is
                self._wait(lambda: np.abs(self._joints - path[-1]).max() <= arm.goal_tolerance, self._timeouts.silence)
                self._require_near(self.state().joints, path[-1], arm.goal_tolerance, "ended", "its goal")
            return not monitor.touched

    def _supervise(self, goal: Goal, monitor: MotionMonitor, duration: float, stops: int) -> None:
        """Return once the goal has ended, the arm has touched something, or the arm has arrived without a result."""
        timeouts, readings, reply = self._timeouts, self._readings, goal.reply
        since = readings.still_since

        def is_over() -> object:
            return reply.done or monitor.touched or monitor.fault or self._stops != stops

        while not self._wait(is_over, POLL_PERIOD):
            goal.link.check()
            self._catch_up()
            waited = time.monotonic() - goal.sent_at
            if reply.done:
                break
            if problem := readings.problem():
                raise RobotError(problem)
            if waited > timeouts.answer and not goal.has_feedback and readings.still_since == since:
                raise _NotAccepted(
                    f"{self._arm.name} did not take up the goal in {timeouts.answer:g} s: it rejected the goal, or "
                    "is not running. See the controller's log, and `ros2 control list_controllers`."
                )
            # A controller sends feedback for as long as its goal runs, so silence at the goal means a lost result.
            silence = time.monotonic() - max(reply.feedback_at or 0.0, goal.sent_at + duration)
            arrived = np.abs(self._joints - monitor.path[-1]).max() <= self._ros.arm.goal_tolerance
            if arrived and silence > timeouts.answer:
                break
            if waited > timeouts.stretch * duration + 2 * timeouts.answer:
                raise RobotError(
                    f"A motion of {duration:.1f} s had not ended after {waited:.1f} s. If the robot's speed is turned "
                    "down, raise ros.timeouts.stretch."
                )
        self._catch_up()
        self._require_no_stop(stops)
        if monitor.fault:
            raise RobotError(monitor.fault)

    def _require_success(self, reply: Reply) -> None:
        code = reply.fields.get("error_code", 0)
        if not reply.ok or reply.status != messages.SUCCEEDED or code:
            said = [messages.FOLLOW_ERRORS.get(code, f"error {code}") if code else "", reply.fields.get("error_string")]
            raise RobotError(_failure_message(self._arm.name, reply, ": ".join(filter(None, said))))

    def _grip(self, width: float, force: float, stops: int) -> bool:
        def run(name: str, request: Message) -> tuple[Reply, float]:
            reply = self._gripper_result(self._gripper_actions[name], request, stops)
            return reply, self._settled_gap(width, stops)

        self._gripper.grip(width, force, self.state().gripper_width, run)
        return True

    def _gripper_result(self, action: Action, request: Message, stops: int, may_resend: bool = True) -> Reply:
        """Send a gripper goal and wait for its result. Not even a stop cancels the goal: the gripper might let go."""
        action.prepare()
        with self._changed:
            self._require_no_stop(stops)
            goal = action.send(request)
            reply = goal.reply
            self._wait(lambda: reply.done or goal.link.lost or self._stops != stops, self._timeouts.grip)
            self._require_no_stop(stops)
            goal.link.check()
            if not reply.done:
                self._catch_up()
        if reply.done and reply.ok and reply.status in (messages.SUCCEEDED, messages.ABORTED):
            return reply
        if reply.done:
            raise RobotError(_failure_message(action.name, reply))
        if may_resend and self._is_served(action.name):
            LOG.warning("rosbridge gave no result for a goal of %s. Sending the goal once more.", action.name)
            return self._gripper_result(action, request, stops, may_resend=False)
        raise RobotError(
            f"{action.name} gave no result in {self._timeouts.grip:g} s: it rejected the goal, is not running, or is "
            "of another type. `surehand doctor --robot` checks ros.gripper.action and ros.gripper.type."
        )

    def _settled_gap(self, width: float, stops: int) -> float:
        """Wait until the fingers have reached `width` or stopped, and return the gap. A result can come earlier."""
        readings, gap = self._readings, self._readings.gap

        def settled() -> bool:
            arrived = abs(np.asarray(gap.value) - width) <= GAP_TOLERANCE
            return arrived or gap.stamp - max(readings.gap_still_since, since) >= FINGER_SETTLE_TIME

        with self._changed:
            since = self.state().time
            if not self._wait(lambda: settled() or readings.problem() or self._stops != stops, self._timeouts.grip):
                raise RobotError(f"The fingers were still moving after {self._timeouts.grip:g} s (ros.timeouts.grip).")
            self._require_no_stop(stops)
            self._await_stamp(self.state().time + SQUEEZE_TIME)
            count = gap.count
            self._wait(lambda: gap.count > count, self._timeouts.silence)
            return self.state().gripper_width

    def _is_served(self, action: str) -> bool:
        return action_is_served(self._url, action, self._timeouts)

    def _on_reading(self) -> None:
        """Check each reading on the network thread, so that a stop on contact does not wait for another thread."""
        if self._monitor is not None and self._monitor.must_stop(self._readings):
            self._arm.cancel(self._states, self._services)
        self._arm.repeat_cancels(self._states)

    def _halt(self, cancel: bool = True) -> bool:
        """Cancel the pending goals, unless `cancel` is False. Return whether the arm was then seen at rest."""
        if cancel:
            self._arm.cancel(self._states, self._services)
        try:
            if self._arm.pending and not self._closed and (self._states.lost or self._services.lost):
                self._cancel_on_new_link()
            # Do not wait again for a goal that has already timed out without any feedback.
            timeout, now = self._timeouts.answer, time.monotonic()
            live = [goal for goal in self._arm.pending if goal.has_feedback or now - goal.sent_at < timeout]
            self._wait(lambda: all(goal.reply.done or goal.link.lost for goal in live), timeout)
            self._await_rest(self._readings.joints.stamp, joints_only=True)
        except RobotError:
            return False
        return True

    def _cancel_on_new_link(self) -> None:
        """Open a connection only to send the cancel. Nothing else is ever sent after a link is lost."""
        with closing(Link(self._url, self._changed, self._timeouts.silence)) as link:
            self._arm.cancel(link, link)
            self._changed.wait_for(lambda: not self._arm.cancelling or link.lost, self._timeouts.answer)

    def _await_rest(self, after: float, joints_only: bool = False) -> None:
        """Wait until the joints have been still for the settling time, counted from no earlier than `after`."""
        readings, settle, silence = self._readings, self._ros.arm.settle, self._timeouts.silence

        def at_rest() -> bool:
            return readings.joints.stamp - max(readings.still_since, after) >= settle

        def problem() -> str:
            return readings.joints.problem(silence) if joints_only else readings.problem()

        if self._wait(lambda: at_rest() or problem(), self._timeouts.answer + settle) and not at_rest():
            self._catch_up()  # the readings may look stale only because this process was too busy to handle them
            self._wait(at_rest, silence + settle)
        if not at_rest():
            raise RobotError(problem() or "The arm does not come to rest. Stop whatever else commands or pushes it.")

    def _await_stamp(self, stamp: float) -> None:
        if not self._wait(lambda: self._readings.joints.stamp >= stamp, self._timeouts.answer):
            self._catch_up()
            raise RobotError(self._readings.problem() or "The robot's clock has stopped, or runs very slowly.")

    def _first_readings(self) -> None:
        readings, deadline = self._readings, time.monotonic() + self._timeouts.connect
        with self._changed:
            while not self._wait(lambda: not readings.problem(), min(RESUBSCRIBE_AFTER, self._timeouts.connect)):
                if time.monotonic() >= deadline:
                    raise RobotError(f"{readings.problem()} `surehand doctor --robot` checks every topic.")
                for topic in {stream.topic for stream in readings.streams if stream.value is None}:
                    self._states.renew(topic)

    def _catch_up(self) -> None:
        if not self._states.catch_up(self._timeouts.silence):
            self._states.check()
            raise LinkLost(f"rosbridge at {self._url} has not answered for {self._timeouts.silence:g} s.")

    def _wait(self, condition: Callable[[], object], timeout: float) -> bool:
        """Wait for the condition, and return whether it came true in time. Call it with the lock held."""
        met = self._changed.wait_for(lambda: self._states.lost or condition(), timeout)
        self._states.check()
        return bool(met)

    def _require_no_stop(self, stops: int) -> None:
        if self._stops != stops:
            raise RobotError("The robot was told to stop.")

    def _link(self, opened: ExitStack) -> Link:
        return opened.enter_context(closing(Link(self._url, self._changed, self._timeouts.connect)))

    def _action(self, opened: ExitStack, name: str, kind: str) -> Action:
        return opened.enter_context(closing(Action(name, kind, self._url, self._changed, self._timeouts.connect)))


def _failure_message(action: str, reply: Reply, detail: str = "") -> str:
    """Describe how a goal failed. rosbridge's `result: true` means only that the goal ended."""
    if not reply.ok:
        return f"{action} rejected the goal: {str(reply.values).rstrip('.')}. See the controller's log."
    if reply.status == messages.CANCELLED:
        return f"The goal of {action} was cancelled, and not by Surehand. Stop whatever else commands the robot."
    return f"{action} aborted the goal ({detail.rstrip('.') or f'status {reply.status}'}). See the controller's log."
