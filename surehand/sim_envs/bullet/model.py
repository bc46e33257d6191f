"""Builds the PyBullet simulation of a profile's robot and cell with a scene on the table."""

from dataclasses import dataclass

import numpy as np
import pybullet

from surehand.robot.poses import GRAVITY, Array, quaternion_of, transform
from surehand.robot.profile import Box, Profile
from surehand.sim_envs.bullet.client import Client, Write, scratch_files
from surehand.sim_envs.bullet.urdf import PADS, center_of_mass, object_urdf, robot_urdf
from surehand.sim_envs.cell import FLOOR_Z, ROLL_FRICTION, SPIN_FRICTION, Cell
from surehand.sim_envs.scenes.scene import Placed, Scene

TIMESTEP = 0.004  # seconds
SOLVER_ITERATIONS = 150  # at most; with 50, the fingers sink into a light object and a heavy object chatters
FLOOR = Box(low=(-4.5, -4.5, FLOOR_Z - 0.1), high=(4.5, 4.5, FLOOR_Z))
# Bullet multiplies the frictions of a pair. The robot and the cell get 1, so an object's own friction decides.
NEUTRAL_FRICTION = 1.0
# Bullet cannot give a joint the inertia of its drive, so each finger carries it as mass, in kg.
FINGER_MASS = 0.5
# N/m and N s/m at each contact. Bullet's motors do not yield, so rigid contacts would lock in large forces.
CELL_CONTACT = {"contactStiffness": 3e4, "contactDamping": 100.0}
PAD_CONTACT = {"contactStiffness": 1e5, "contactDamping": 1000.0}
COUPLING_FORCE, COUPLING_GAIN = 1000.0, 0.2  # the fingers' gear: N, and the share of error corrected per step
STATIC_GROUP = 2  # Bullet's collision group of bodies that never move


@dataclass(frozen=True)
class Robot:
    """PyBullet's indices for a loaded robot. A link has the same index as its parent joint."""

    body: int
    arm: list[int]
    fingers: list[int]
    links: dict[str, int]


@dataclass(frozen=True)
class Model:
    client: Client
    robots: list[Robot]
    objects: list[int]
    """The objects' body ids, in the scene's order."""


def build_model(cell: Cell, scene: Scene) -> Model:
    """Build the physics simulation, which has no visual shapes, with the arms at home and the grippers open."""
    client = Client()
    client.setGravity(0, 0, -GRAVITY)
    client.setPhysicsEngineParameter(
        fixedTimeStep=TIMESTEP, numSolverIterations=SOLVER_ITERATIONS, deterministicOverlappingPairs=1
    )
    with scratch_files() as write:
        robots = load_robots(client, cell, "collision", write)
        objects = [_add_object(client, placed, write) for placed in scene.placed()]
    for robot, profile in zip(robots, cell.profiles, strict=True):
        _make_dynamic(client, robot, profile)
    solids = [(FLOOR, np.eye(4)), (cell.table, np.eye(4)), *((block.box, block.T_table_base) for block in cell.blocks)]
    for box, T_table_base in solids:
        shape = client.createCollisionShape(pybullet.GEOM_BOX, halfExtents=box.size / 2)
        position, quaternion = placement(T_table_base, box.center)
        body = client.createMultiBody(0, shape, -1, position, quaternion, useMaximalCoordinates=True)
        client.changeDynamics(body, -1, lateralFriction=NEUTRAL_FRICTION, **CELL_CONTACT)
    return Model(client, robots, objects)


def load_robots(client: Client, cell: Cell, role: str, write: Write) -> list[Robot]:
    """Load the robots. Inertias come from each link's mass and shape, since a URDF's are often placeholders."""
    return [_load_robot(client, *arm, role, write) for arm in zip(cell.profiles, cell.bases, strict=True)]


def _load_robot(client: Client, profile: Profile, T_table_base: Array, role: str, write: Write) -> Robot:
    flags = pybullet.URDF_USE_IMPLICIT_CYLINDER | (pybullet.URDF_IGNORE_VISUAL_SHAPES if role == "collision" else 0)
    path = write(".urdf", robot_urdf(profile, role, write))
    body = client.loadURDF(path, T_table_base[:3, 3], quaternion_of(T_table_base), useFixedBase=True, flags=flags)
    infos = [client.getJointInfo(body, number) for number in range(client.getNumJoints(body))]
    joints, links = ({info[column].decode(): info[0] for info in infos} for column in (1, 12))
    fingers = [joints[name] for name in profile.gripper.slides]
    return Robot(body, [joints[joint.name] for joint in profile.joints], fingers, links)


def placement(T_base_object: Array, center: Array) -> tuple[Array, Array]:
    """Return the position and quaternion of the body of an object whose centre of mass is `center`."""
    return transform(T_base_object, center), quaternion_of(T_base_object)


def _make_dynamic(client: Client, robot: Robot, profile: Profile) -> None:
    client.changeDynamics(robot.body, -1, linearDamping=0, angularDamping=0)
    for link in (-1, *robot.links.values()):
        client.changeDynamics(robot.body, link, lateralFriction=NEUTRAL_FRICTION)
    for link in _static_links(client, robot):  # otherwise touching the table would read as a contact force
        client.setCollisionFilterGroupMask(robot.body, link, STATIC_GROUP, ~STATIC_GROUP)
    for joint, angle in zip(robot.arm, profile.home, strict=True):
        client.resetJointState(robot.body, joint, angle)
    for finger in robot.fingers:
        client.resetJointState(robot.body, finger, profile.gripper.max_width / 2)
        client.changeDynamics(robot.body, finger, mass=FINGER_MASS)
    for pad in PADS:
        client.changeDynamics(robot.body, robot.links[pad], **PAD_CONTACT)
    first, second = robot.fingers
    origin = (0, 0, 0)
    gear = client.createConstraint(
        robot.body, first, robot.body, second, pybullet.JOINT_GEAR, (1, 0, 0), origin, origin
    )
    client.changeConstraint(gear, gearRatio=-1, erp=COUPLING_GAIN, maxForce=COUPLING_FORCE)


def _static_links(client: Client, robot: Robot) -> list[int]:
    """Return the links that are rigidly attached to the URDF's root."""
    found = [-1]
    for link in sorted(robot.links.values()):  # parents come first
        info = client.getJointInfo(robot.body, link)
        if info[2] == pybullet.JOINT_FIXED and info[-1] in found:
            found.append(link)
    return found[1:]


def _add_object(client: Client, placed: Placed, write: Write) -> int:
    item = placed.item
    body = client.loadURDF(
        write(".urdf", object_urdf(item, write)),
        *placement(placed.T_base_object, center_of_mass(item)),
        useMaximalCoordinates=True,
        flags=pybullet.URDF_USE_INERTIA_FROM_FILE
        | pybullet.URDF_USE_IMPLICIT_CYLINDER
        | pybullet.URDF_IGNORE_VISUAL_SHAPES,
    )
    client.changeDynamics(
        body,
        -1,
        lateralFriction=item.friction,
        spinningFriction=SPIN_FRICTION,
        rollingFriction=0 if item.kind == "box" else ROLL_FRICTION,
        linearDamping=0,
        angularDamping=0,
    )
    return int(body)
