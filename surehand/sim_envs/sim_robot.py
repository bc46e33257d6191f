"""A simulated `Robot` on any `World`: a trajectory controller, a gripper drive, noisy sensors and scene events."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from surehand.errors import RobotError
from surehand.robot.arm import arm_for
from surehand.robot.cameras import AnyCamera
from surehand.robot.frame import Frame
from surehand.robot.identity import OBJECT_SET_PREFIX, Identity
from surehand.robot.operator import Question
from surehand.robot.poses import Array, angle_between, invert, look_at
from surehand.robot.profile import Camera, Profile
from surehand.robot.protocol import NO_STREAM, STILL_STREAMING, RobotState
from surehand.robot.schedule import JOIN_SPEED_TOLERANCE, Schedule
from surehand.robot.trajectory import Trajectory, check_limits
from surehand.sim_envs.chronicle import Chronicle
from surehand.sim_envs.crushing import Crushing
from surehand.sim_envs.force_offset import ForceOffset
from surehand.sim_envs.judging.history import History
from surehand.sim_envs.person import answer, make_changes
from surehand.sim_envs.rendering.poster import Poster
from surehand.sim_envs.scenes.object_set import ObjectSet
from surehand.sim_envs.scenes.scene import Scene
from surehand.sim_envs.sensors import SensorNoise
from surehand.sim_envs.tape import Tape
from surehand.sim_envs.truth import Truth
from surehand.sim_envs.world import TICK, Command, World

SETTLE_SECONDS = 0.06  # the wait at the end of each motion
# The weight of each tick's reading in the low-pass filter on the contact force. It gives a time constant of about
# 20 ms, like a real arm's force estimator.
FORCE_SMOOTHING = 0.35
BRAKING_SECONDS = 0.12  # the time that a stop takes
CAPTURE_SECONDS = 0.1  # the time that a frame takes
ANSWER_SECONDS = 4.0  # the time that the simulated operator takes to answer
START_TOLERANCE = 0.05  # radians by which a joint may differ from a trajectory's first point
GRIP_TIMEOUT = 3.0  # seconds after which a finger motion ends in any case
STALL_SPEED = 0.004  # metres per second; slower fingers have stopped
SQUEEZE_SECONDS = 0.08  # the time for which stopped fingers build up their force
MIN_SQUEEZE_DEPTH = 0.003  # metres; fingers that have stopped further from their goal are squeezing an object
NOISE_WITH_SCANS = SensorNoise(blur=0.6, chroma=0.01)  # the default noise in scenes of scanned objects
REST_CHECK_SECONDS, MAX_REST_CHECKS = 0.3, 10  # how often and how many times `settle` checks that objects are at rest
SECONDS_BETWEEN_ORDERS = 10.0  # the time that a person takes to change the table and give the next order
# The camera of `film`, which watches from across the table.
FILM_POSE = look_at((1.36, 0.5, 0.8), (0.33, -0.1, 0.28))
WIDE_FILM_POSE = look_at((1.6, 0.2, 1.0), (0.33, 0.0, 0.2))  # for a cell with further places


@dataclass
class _Stream:
    schedule: Schedule
    max_force: float
    first_force: Array
    change: Array = field(default_factory=lambda: np.zeros(3))
    """The filtered change in force since the stream began."""
    touched: bool = False


class SimRobot:
    """A simulated `Robot`.

    `truth`, `history`, `photograph`, `film` and `tape` serve scoring, training and reports, never the controller.
    """

    simulated = streams = True
    _KIND = "simulation"  # what `identity` calls it
    _tape: Tape | None = None
    _stream: _Stream | None = None

    def __init__(
        self,
        engine: str,
        world: World,
        scene: Scene,
        profile: Profile,
        noise: SensorNoise | None,
        seed: int,
        camera: Camera | None,
        task: str,
        objects: ObjectSet | None,
        scene_places: tuple[str, ...] = (),
    ) -> None:
        """`camera` is the camera that `world` was built with. Its mount may differ from the mount in `profile`.

        `task` and `objects` say where the scene came from, which decides whether a certificate covers the scene.
        `scene_places` are the containers that the scene added to `profile`.
        """
        self._default_noise = SensorNoise() if objects is None else NOISE_WITH_SCANS
        noise = noise or self._default_noise
        self._task, self._objects, self._scene_places = task, objects, scene_places
        self.poster: Poster | None = None
        self._T_believed_true = None
        if camera is not None and camera != profile.camera:
            self._T_believed_true = invert(profile.wrist_camera().T_tool_camera) @ camera.T_tool_camera
        self.engine, self.profile, self.noise = engine, profile, noise
        self._world, self._seed, self._rng = world, seed, np.random.default_rng(seed)
        self._force_bias = self._rng.normal(0, noise.force_bias, 3)
        drift_rng = np.random.default_rng([seed, 0, 1])  # a separate stream, so that drift changes no other noise
        self._drift = ForceOffset(noise.force_drift, profile.home, drift_rng) if noise.force_drift else None
        self._setpoint, self._still = profile.home, np.zeros(len(profile.joints))
        self._fingers = (profile.gripper.max_width, profile.gripper.grip_force, profile.gripper.speed)
        self._least_force, self._crushing = profile.gripper.min_force or 0.0, Crushing(scene)
        self._chronicle = self._begin(scene)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        """Return a fork with its own copy of the world and of the random state."""
        return self._fork(copy.deepcopy(self._world), copy.copy(self._chronicle))

    @property
    def scene(self) -> Scene:
        return self._chronicle.scene

    @scene.setter
    def scene(self, scene: Scene) -> None:
        self._chronicle.scene = scene

    @property
    def history(self) -> History:
        return self._chronicle.history

    @property
    def identity(self) -> str:
        """The robot's name in certificates. It names any set of scanned objects, and nothing else about the scene."""
        usual = vars(self._default_noise)
        changed = [f"{key}={value}" for key, value in vars(self.noise).items() if value != usual[key]]
        name = f"the {self.engine} {self._KIND}" + (f" with sensor noise {', '.join(changed)}" if changed else "")
        if (T := self._T_believed_true) is not None:
            off = f"{1000 * np.linalg.norm(T[:3, 3]):.1f} mm and {np.degrees(angle_between(T, np.eye(4))):.2f} degrees"
            name += f", its camera {off} from the profile's"
        among = "" if self._objects is None else OBJECT_SET_PREFIX + self._objects.digest[:12]
        identity = Identity(name + among, self._task, self.scene.instruction)
        identity.scene_places = self._scene_places
        return identity

    def state(self) -> RobotState:
        # The noise is seeded by the clock, so that reading the state does not change what happens next.
        jitter = np.random.default_rng([self._seed, self._chronicle.ticks]).standard_normal(3)
        force = self._force() + self._force_bias + self.noise.force * jitter
        return RobotState(self._world.joints(), self._gap(), force, self._chronicle.time)

    def capture(self) -> Frame:
        self.wait(CAPTURE_SECONDS)
        return self.photograph(arm_for(self.profile).camera_pose(self._world.joints()))[0]

    def capture_from(self, name: str) -> Frame:
        camera = self.profile.cameras[self.profile.camera_name(name)]
        self.wait(CAPTURE_SECONDS)
        return self.photograph(camera.T_base_camera, camera)[0]

    def follow(self, trajectory: Trajectory, max_force: float) -> bool:
        self._refuse_if_streaming()
        check_limits(trajectory, self.profile)
        self._check_start(trajectory)
        self._remember(acting=True)
        spline = CubicHermiteSpline(trajectory.times, trajectory.positions, trajectory.velocities)
        times = np.minimum(np.arange(TICK / 2, trajectory.duration + SETTLE_SECONDS, TICK), trajectory.duration)
        errors = self._rng.normal(0, self.noise.force, (len(times), 3)) - self._force()
        x = y = z = 0.0  # the filtered change in force since the start; floats are several times faster than an array
        for self._setpoint, velocity, (a, b, c) in zip(spline(times), spline(times, 1), errors.tolist(), strict=True):
            self._tick(velocity)
            u, v, w = self._force().tolist()
            u, v, w = u + a - x, v + b - y, w + c - z
            x, y, z = x + FORCE_SMOOTHING * u, y + FORCE_SMOOTHING * v, z + FORCE_SMOOTHING * w
            if math.hypot(x, y, z) > max_force:
                self.stop()
                return False
        return True

    def stream(self, trajectory: Trajectory, max_force: float, start: float) -> bool:
        """The motion goes on whenever simulated time passes, as in `capture` and `wait`."""
        check_limits(trajectory, self.profile)
        stream, now = self._stream, self._chronicle.time
        if np.abs(trajectory.velocities[[0, -1] if stream is None else -1]).max() > JOIN_SPEED_TOLERANCE:
            raise RobotError("A stream must start at rest, and each of its trajectories must end at rest.")
        if stream is None:
            self._check_start(trajectory)
            stream = _Stream(Schedule(), max_force, self._force().copy())
        else:
            stream.schedule.check_join(trajectory, start)
        if stream.touched or not start >= now:
            return False
        self._remember(acting=True)
        stream.schedule, stream.max_force = stream.schedule.then(trajectory, start, now), max_force
        self._stream = stream
        return True

    def wait_stream(self, until: float | None) -> bool:
        if (stream := self._stream) is None:
            raise RobotError(NO_STREAM)
        end = min(math.inf if until is None else until, stream.schedule.end + SETTLE_SECONDS)
        while not stream.touched and self._chronicle.time < end:
            self._tick(self._streamed())
        if stream.touched:
            self.stop()
        elif until is None:
            self._stream = None
        return not stream.touched

    def grip(self, width: float, force: float) -> None:
        self._refuse_if_streaming()
        gripper = self.profile.gripper
        if refusal := gripper.refusal(width, force):
            raise RobotError(refusal)
        self._remember(acting=True)
        self._command_fingers(width, force, gripper.speed)
        for tick in range(round(GRIP_TIMEOUT / TICK)):
            before = self._world.width()
            self._tick(self._still)
            if tick > 2 and abs(self._world.width() - before) < STALL_SPEED * TICK:
                break
        self._fingers = (width, force, 4 * gripper.speed)  # a higher speed makes the stalled drive reach full force
        self.wait(SQUEEZE_SECONDS)

    def stop(self) -> None:
        self._setpoint, self._stream = self._world.joints(), None
        self.wait(BRAKING_SECONDS)

    def operator(self, question: Question) -> int | None:
        """Answer as a simulated person, who says only which of several matching objects was meant."""
        self.wait(ANSWER_SECONDS)
        return answer(self.truth(), question)

    def wait(self, seconds: float) -> None:
        self._remember(acting=False)
        for _ in range(round(seconds / TICK)):
            self._tick(self._still if self._stream is None else self._streamed())

    def settle(self) -> None:
        """Wait until the objects are at rest, or for a few seconds if they never are."""
        for _ in range(MAX_REST_CHECKS):
            self.wait(REST_CHECK_SECONDS)
            if self.truth().at_rest:
                break

    def next_order(self) -> str | None:
        """Let a person change the table for the scene's next order, and return its words. None if there is no more.

        Afterwards, `scene` has that order's instruction and answer.
        """
        if not self.scene.orders:
            return None
        self.settle()
        self._remember(acting=True)
        make_changes(self.scene.orders[0].changes, self.truth(), self._world)
        self._chronicle.scene = self.scene.at_next_order()
        self.wait(SECONDS_BETWEEN_ORDERS)
        return self.scene.instruction

    def orders(self) -> Iterator[str]:
        """Yield the scene's instruction, and then each later order once the table has been changed for it."""
        yield self.scene.instruction
        yield from iter(self.next_order, None)

    def photograph(self, T_base_camera: Array, camera: AnyCamera | None = None) -> tuple[Frame, Array]:
        """Return a frame from any pose, and each pixel's true object index (-1 for none).

        Without `camera`, the wrist camera takes the frame.
        """
        knock = self._T_believed_true if camera is None else None
        camera, rng = camera or self.profile.wrist_camera(), self._rng
        T_true = T_base_camera if knock is None else T_base_camera @ knock
        clean = self._world.render(T_true, camera.K, (camera.height, camera.width))
        colors = clean.rgb if self.poster is None else self.poster.over(clean, T_true, camera.K)
        depth = self.noise.on_depth(clean.depth, clean.facing, camera.min_range, rng)
        rgb, T_reported = self.noise.on_color(colors, rng), self.noise.on_pose(T_base_camera, rng)
        return Frame(rgb, depth, camera.K, T_reported, self._chronicle.time), clean.index

    def truth(self) -> Truth:
        return Truth(self.scene, self.profile, self._world.bodies(), self._chronicle.time, self._crushing.crushed)

    def film(self, most: int, since: float = 0.0) -> Iterator[tuple[float, Array]]:
        """Yield up to `most` (time, uint8 image) pairs that span the time from `since` and end with the present."""
        return self._chronicle.images(self._world, WIDE_FILM_POSE if self.profile.places else FILM_POSE, most, since)

    def tape(self) -> Tape:
        """Start to record every tick on a new tape, in place of any earlier one. A fork records nothing."""
        self._tape = Tape(self._world, self.profile, self.noise, self._chronicle.time)
        self._tape.add(self._gap(), self._fingers[0])
        return self._tape

    def _after_each_tick(self, tell: Callable[[float], None]) -> None:
        """Pass the table's time to `tell` after each tick. An exception from it ends the command under way."""
        self._chronicle.on_tick = tell

    def _begin(self, scene: Scene) -> Chronicle:
        """Let the objects settle, and start the clock."""
        for _ in range(round(BRAKING_SECONDS / TICK)):
            self._world.step(self._setpoint, self._still, *self._fingers)
        return Chronicle(self._world, Truth(scene, self.profile, self._world.bodies()))

    def _fork(self, world: World, chronicle: Chronicle) -> Self:
        fork = copy.copy(self)
        fork._world, fork._chronicle, fork._crushing = world, chronicle, copy.copy(self._crushing)
        fork._rng, fork._drift, fork._tape = copy.deepcopy(self._rng), copy.deepcopy(self._drift), None
        fork._stream = copy.copy(self._stream)
        return fork

    def _refuse_if_streaming(self) -> None:
        if self._stream is not None:
            raise RobotError(STILL_STREAMING)

    def _check_start(self, trajectory: Trajectory) -> None:
        if np.abs(trajectory.positions[0] - self._world.joints()).max() > START_TOLERANCE:
            raise RobotError("The trajectory does not start where the arm is.")

    def _streamed(self) -> Array:
        """Move the set-point on along the stream for the next tick, or hold it after a contact. Return its velocity."""
        stream = self._stream
        assert stream is not None
        if stream.touched:
            return self._still
        reading = self._force() + self._rng.normal(0, self.noise.force, 3) - stream.first_force
        stream.change = stream.change + FORCE_SMOOTHING * (reading - stream.change)
        if math.hypot(*stream.change) > stream.max_force:
            self._setpoint, stream.touched = self._world.joints(), True
            return self._still
        self._setpoint, velocity = stream.schedule.at(self._chronicle.time + TICK / 2)
        return velocity

    def _remember(self, acting: bool) -> None:
        self.history.add(self.truth(), acting)

    def _command_fingers(self, gap: float, force: float, speed: float) -> None:
        """Give the fingers a new goal. Fingers that are squeezing do not ease off on the way to a new force."""
        last_gap, _, last_speed = self._fingers
        squeezing = max(gap, last_gap) < self._world.width() - MIN_SQUEEZE_DEPTH
        self._fingers = (gap, force, max(speed, last_speed) if squeezing else speed)

    def _gap(self) -> float:
        """Return the gap between the fingers as the gripper reports it, in whole steps of its resolution."""
        gripper = self.profile.gripper
        steps = round((gripper.max_width - self._crushing.gap(self._world.width())) / gripper.gap_resolution)
        return max(gripper.max_width - steps * gripper.gap_resolution, 0.0)

    def _force(self) -> Array:
        return self._world.force() if self._drift is None else self._world.force() + self._drift.value

    def _tick(self, velocity: Array) -> None:
        """Apply the scene's events that are due, and advance the world by one `TICK` at this joint velocity."""
        self._chronicle.apply_events(self._world)
        self._world.step(*self._command(velocity))
        self._sense()
        self._chronicle.count_tick(self._world)
        if self._tape is not None:
            self._tape.add(self._gap(), self._fingers[0])

    def _command(self, velocity: Array) -> Command:
        return self._setpoint, velocity, self._fingers[0], self._finger_force(), self._fingers[2]

    def _finger_force(self) -> float:
        """A gripper that is asked for less than its least force gives its least."""
        return max(self._fingers[1], self._least_force)

    def _sense(self) -> None:
        """Bring the squeeze on each object and the force's offset up to date, after a tick."""
        self._crushing.update(self._world, self._finger_force())
        if self._drift is not None:
            self._drift.move(self._world.joints())
