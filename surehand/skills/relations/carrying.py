"""The motions with a held object that every release shares: carrying it, and lowering it until it rests."""

from collections.abc import Callable

from surehand.errors import RobotError
from surehand.robot.poses import UP
from surehand.robot.protocol import Robot, senses_force
from surehand.robot.trajectory import Trajectory
from surehand.skills.motion.planner import Leg, Planner, back_out, follow
from surehand.skills.overlap import meanwhile
from surehand.skills.situation import Situation
from surehand.skills.squeezing import EMPTY_GAP
from surehand.skills.tool import ToolResult

MIN_HELD_GAP_SHARE = 0.7  # fingers that have closed to less than this share of their first gap have lost their hold
LOADED_FORCE_FACTOR = 2.5  # the contact limit is this many times higher while an object's weight comes on or off
TOUCHDOWN_TOLERANCE = 0.02  # metres above the planned release within which a contact means that the object has landed
TOUCH_FORCE_SHARE = 0.35  # share of the profile's contact force at which a slowly lowered object counts as resting
TOUCH_PACE = 0.25  # share of the approach speed at which the object is lowered onto its support
# An object that has slipped, is held lightly, or has more kilograms than this, is carried so many times slower. At full
# speed, its inertia pulls it from the fingers, or feels like a contact.
HEAVY_MASS, GENTLE_SLOWDOWN = 0.25, 1.7
SOFT_SLOWDOWN = 2.5  # the same if a light grip cannot be raised, for a soft object or a gripper with one force
MIN_OPENING, RELEASE_TRIES = 0.001, 2  # metres by which the gap must grow at a release, and the commands to try
DROPPED = ToolResult("dropped", "the object fell out of the fingers on the way")
BLOCKED = ToolResult("contact", "touched something on the way, and still holds the object")


class Carry:
    """Moves the held object. A method that fails has backed the arm out, and has told the belief and the notes."""

    def __init__(self, robot: Robot, situation: Situation) -> None:
        assert situation.belief.held is not None
        self.robot, self.situation, self.arm, self.held = robot, situation, situation.arm, situation.belief.held

    def lost_it(self) -> bool:
        """Whether the object has fallen. One that has only slid to a narrower part is still held."""
        grip = self.situation.notes.grip
        return self.has_shifted and holds_nothing(self.robot, grip.force if grip else self.situation.grip_force)

    @property
    def has_shifted(self) -> bool:
        return self.robot.state().gripper_width < MIN_HELD_GAP_SHARE * self.situation.gripper_width

    @property
    def has_slipped(self) -> bool:
        """Whether an earlier grasp for this goal slipped, so that the object may slide in this one too."""
        return any(attempt.slid for attempt in self.situation.notes.attempts)

    def along(self, leg: Leg, work: Callable[[], object] | None = None) -> ToolResult | None:
        """Follow a leg on which nothing should be touched, and do `work` meanwhile. Return None, or the failure."""
        path, notes = leg.timed(self.arm), self.situation.notes
        lightly = notes.grip is not None and notes.grip.is_light_for(notes.held_mass)
        if notes.held_mass > HEAVY_MASS or self.has_slipped or lightly:
            at_its_limit = self.arm.profile.gripper.open_shut and (lightly or self.has_slipped)
            soft = lightly and notes.grip is not None and notes.grip.soft
            slowdown = SOFT_SLOWDOWN if soft or at_its_limit else GENTLE_SLOWDOWN
            path = Trajectory(path.times * slowdown, path.positions, path.velocities / slowdown)
        with meanwhile(self.robot, work):
            arrived = self.robot.follow(path, LOADED_FORCE_FACTOR * self.arm.profile.motion.contact_force)
        if self.lost_it():
            if not arrived:
                back_out(self.robot, self.arm, leg)
            return self.dropped()
        return None if arrived else self.blocked(leg)

    def lower(self, leg: Leg) -> float:
        """Follow a descent, and return the metres that were left of it when a contact stopped it, or else 0."""
        if follow(self.robot, self.arm, [leg]):
            return 0.0
        return max(float((self.arm.tool_pose(self.robot.state().joints) - self.arm.tool_pose(leg.end))[2, 3]), 1e-6)

    def touch_down(self, planner: Planner, depth: float) -> None:
        """Go on down slowly, by at most `depth` metres, until the object rests. This needs the sense of force."""
        if depth > 0 and senses_force(self.robot) and (leg := planner.line(self.robot.state().joints, -depth * UP)):
            follow(self.robot, self.arm, [leg], TOUCH_FORCE_SHARE * self.arm.profile.motion.contact_force, TOUCH_PACE)

    def dropped(self) -> ToolResult:
        belief = self.situation.belief
        belief.released()
        belief.lost(self.held.shape.top - self.held.base)
        self.note("dropped")
        return DROPPED

    def blocked(self, leg: Leg) -> ToolResult:
        self.situation.touched(self.robot.state())
        back_out(self.robot, self.arm, leg)
        self.note("blocked")
        return BLOCKED

    def note(self, failure: str) -> None:
        notes = self.situation.notes
        if failure == "dropped" and notes.pick_path is not None and notes.pick_path.by_policy:
            notes.policy_tries[-1] = notes.policy_tries[-1].model_copy(update={"status": failure})
            failure = "contact"  # the policy's grasp is to blame, so the next one needs no more force
        self.situation.note_failure(self.held.track, self.held.T_base_grasp, failure)


def holds_nothing(robot: Robot, force: float) -> bool:
    """Whether the fingers meet. If they have not yet, they are given time to, at the grip's `force`."""
    if robot.state().gripper_width > EMPTY_GAP:
        robot.grip(0.0, force)
    return robot.state().gripper_width <= EMPTY_GAP


def let_go(robot: Robot, opening: float) -> None:
    """Open the fingers. If they stay shut, raise `RobotError`, so that the arm does not leave with the object."""
    before = robot.state().gripper_width
    for _ in range(RELEASE_TRIES):
        robot.grip(opening, robot.profile.gripper.grip_force)
        if opening < before + 2 * MIN_OPENING or robot.state().gripper_width > before + MIN_OPENING:
            return
    raise RobotError(
        f"The fingers were told to open to {1000 * opening:.0f} mm, and stayed at {1000 * before:.0f} mm. "
        "Check the gripper, and what is around it."
    )
