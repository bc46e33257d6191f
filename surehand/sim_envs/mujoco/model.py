"""Builds the MuJoCo model of a profile's robot and cell with a scene on the table."""

import math
from functools import lru_cache
from typing import Any

import mujoco
import numpy as np

from surehand.robot.arm import arm_for
from surehand.robot.model import TOOL_SITE, placement, robot_spec
from surehand.robot.poses import from_rotation, invert, shifted
from surehand.robot.profile import Profile
from surehand.robot.skin import encloses
from surehand.robot.values import CACHED_ARMS
from surehand.sim_envs.cell import (
    FINGER_COLOR,
    FINGER_SETBACK,
    FLOOR_COLOR,
    FLOOR_Z,
    HOUSING_COLOR,
    LINK_COLOR,
    PAD_COLOR,
    PAD_THICKNESS,
    ROLL_FRICTION,
    SPIN_FRICTION,
    Block,
    Cell,
)
from surehand.sim_envs.scenes.mesh_file import collision_pieces
from surehand.sim_envs.scenes.scene import Placed, Scene, SceneObject

TIMESTEP = 0.004  # seconds
OPAQUE_GROUP, GLASS_GROUP = 0, 4
HIDDEN_GROUP = 3  # geoms that collide but that no camera sees

# Each joint has a stiff position servo, as in a real arm's controller. Its stiffness is proportional to the joint's
# effort limit, and its damping is the stiffness times the lag in seconds.
STIFFNESS_PER_EFFORT, SERVO_LAG = 120.0, 0.04
ARMATURE = 0.15  # kg m^2; the reflected inertia of a joint's drive
FINGER_DAMPING = 500.0  # N s/m; the drive force divided by this damping is a finger's speed
# MuJoCo uses the larger friction of a pair. The robot and the cell get almost none, so an object's friction decides.
NO_FRICTION = (0.02, 1e-4, 1e-5)
FIRM_CONTACT = {"solref": (2 * TIMESTEP, 1.0), "solimp": (0.95, 0.99, 0.001, 0.5, 2.0)}

_BOX = mujoco.mjtGeom.mjGEOM_BOX
_SHAPES = {"box": _BOX, "cylinder": mujoco.mjtGeom.mjGEOM_CYLINDER, "ellipsoid": mujoco.mjtGeom.mjGEOM_ELLIPSOID}


def object_body(index: int) -> str:
    """Return the name of an object's body. Names are numbers, so that a user's object cannot clash with a link."""
    return f"object/{index}"


def arm_prefix(arm: int) -> str:
    """Return what precedes the names of an arm's links and joints, so that two arms can be of the same model."""
    return f"arm/{arm}/" if arm else ""


def build_spec(cell: Cell, scene: Scene) -> mujoco.MjSpec:
    """Build the cell and the scene. Arm by arm, the actuators are the profile's joints in order, then the fingers."""
    spec = _driven_robots(cell.profiles).copy()
    for arm, T_table_base in enumerate(cell.bases[1:], 1):
        stand, where = spec.frame(arm_prefix(arm)), placement(T_table_base)
        stand.pos, stand.quat = where["pos"], where["quat"]
    _add_cell(spec, cell, scene)
    for index, placed in enumerate(scene.placed()):
        add_object(spec, object_body(index), placed)
    return spec


def set_options(spec: mujoco.MjSpec) -> None:
    option = spec.option
    option.timestep = TIMESTEP
    option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    option.impratio = 20  # with a lower ratio, a held object creeps out of the fingers
    option.enableflags |= mujoco.mjtEnableBit.mjENBL_SLEEP
    option.sleep_tolerance = 2e-3


@lru_cache(maxsize=CACHED_ARMS)
def _driven_robots(profiles: tuple[Profile, ...]) -> mujoco.MjSpec:
    """Return the first arm's spec, with each further arm attached to a frame that is named by the arm's prefix."""
    if len(profiles) == 1:
        return _driven_robot(profiles[0])
    spec, *others = (_driven_robot(profile).copy() for profile in profiles)
    for each, profile in zip((spec, *others), profiles, strict=True):
        each.joint(profile.joints[0].name).parent.sleep = mujoco.mjtSleepPolicy.mjSLEEP_ALLOWED
    for arm, other in enumerate(others, 1):
        spec.attach(other, prefix=arm_prefix(arm), frame=spec.worldbody.add_frame(name=arm_prefix(arm)))
    return spec


@lru_cache(maxsize=CACHED_ARMS)
def _driven_robot(profile: Profile) -> mujoco.MjSpec:
    arm_for(profile)  # raises InputError for any fault in the URDF
    spec = robot_spec(profile)
    set_options(spec)
    _make_dynamic(spec, profile)
    _add_pads(spec, profile)
    if profile.camera is not None:
        _hide_shapes_around_lens(spec, profile)
    return spec


def _make_dynamic(spec: mujoco.MjSpec, profile: Profile) -> None:
    for body in spec.bodies[1:]:
        body.gravcomp = 1.0
        if body.geoms:  # URDF inertias are often placeholders: keep each link's mass, spread over its shape
            for geom in body.geoms:
                geom.mass = body.mass / len(body.geoms)
            body.explicitinertial = False
        for geom in body.geoms:
            geom.friction = NO_FRICTION
            geom.rgba = (*(HOUSING_COLOR if geom.name == "camera_housing" else LINK_COLOR), 1)
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE
    for joint in profile.joints:
        spec.joint(joint.name).armature = ARMATURE
        spec.joint(joint.name).actfrcrange = (-joint.effort, joint.effort)
        spec.joint(joint.name).actfrclimited = mujoco.mjtLimited.mjLIMITED_TRUE
        servo = spec.add_actuator(target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        stiffness = STIFFNESS_PER_EFFORT * joint.effort
        servo.set_to_position(kp=stiffness, kv=stiffness * SERVO_LAG)
    for name in profile.gripper.slides:
        finger = spec.joint(name)
        finger.actfrclimited = mujoco.mjtLimited.mjLIMITED_FALSE
        finger.armature = 2.0  # the drive's reflected inertia; it also keeps the soft pad contacts firm
        finger.damping[0] = FINGER_DAMPING
        spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT).set_to_motor()
    if not spec.equalities:
        first, second = profile.gripper.slides
        spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=first, name2=second).data[:2] = (0, 1)
    for equality in spec.equalities:
        equality.solref, equality.solimp = FIRM_CONTACT["solref"], FIRM_CONTACT["solimp"]


def _add_pads(spec: mujoco.MjSpec, profile: Profile) -> None:
    """Add a flat rubber pad to each finger at the tool frame, and set the finger's mesh back behind the pad."""
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    T_base_tool = from_rotation(data.site(TOOL_SITE).xmat.reshape(3, 3), data.site(TOOL_SITE).xpos)
    across, along = profile.gripper.pad_size
    fingers = [spec.joint(name).parent for name in profile.gripper.slides]
    for name, finger in zip(profile.gripper.slides, fingers, strict=True):
        outward = data.joint(name).xaxis
        T_base_finger = from_rotation(data.body(finger.name).xmat.reshape(3, 3), data.body(finger.name).xpos)
        T_finger_pad = invert(T_base_finger) @ shifted(T_base_tool, outward * PAD_THICKNESS / 2)
        for geom in finger.geoms:
            geom.rgba = (*FINGER_COLOR, 1)
            geom.pos = geom.pos + FINGER_SETBACK * outward @ T_base_finger[:3, :3]
        half = (across / 2, PAD_THICKNESS / 2, along / 2)
        pad = finger.add_geom(type=_BOX, size=half, mass=0.002, condim=4, **FIRM_CONTACT, **placement(T_finger_pad))
        pad.friction, pad.rgba = NO_FRICTION, (*PAD_COLOR, 1)
    spec.add_exclude(bodyname1=fingers[0].name, bodyname2=fingers[1].name)


def _hide_shapes_around_lens(spec: mujoco.MjSpec, profile: Profile) -> None:
    """Keep a URDF's own model of the wrist camera from blocking the picture. Its shapes still collide."""
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    tool = data.site(TOOL_SITE)
    lens = tool.xpos + tool.xmat.reshape(3, 3) @ profile.wrist_camera().position
    for geom in spec.geoms:
        body = data.body(geom.parent.name)
        on_hand = model.body_weldid[body.id] == model.body(profile.gripper.link).weldid[0]
        if on_hand and encloses(model, geom.id, (lens - body.xpos) @ body.xmat.reshape(3, 3)):
            geom.group = HIDDEN_GROUP


def _add_cell(spec: mujoco.MjSpec, cell: Cell, scene: Scene) -> None:
    def add(block: Block, name: str = "") -> None:
        # All boxes share one body, whose bounding-volume tree spares most links an exact test against the table.
        where, half = placement(block.T_table_block), block.box.size / 2
        spec.worldbody.add_geom(name=name, type=_BOX, size=half, rgba=(*block.color, 1), friction=NO_FRICTION, **where)

    spec.worldbody.add_geom(
        type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), pos=(0, 0, FLOOR_Z), rgba=(*FLOOR_COLOR, 1)
    )
    add(Block(cell.table, scene.lighting.table, np.eye(4)), "table")
    for block in cell.blocks:
        add(block)


def add_object(spec: mujoco.MjSpec, name: str, placed: Placed) -> None:
    item = placed.item
    body = spec.worldbody.add_body(name=name, **placement(placed.T_base_object))
    if not item.fixed:
        body.add_freejoint()
    parts = item.parts()
    common = {
        "rgba": (*item.plain_color, 1),
        "condim": 3 if item.kind == "box" else 6,
        "friction": (item.friction, SPIN_FRICTION, ROLL_FRICTION),
        **FIRM_CONTACT,
    }
    if parts[0].mesh is not None:
        _add_mesh(spec, body, item, common)
        return
    volumes = np.array([math.prod(part.half) * part.solid for part in parts])
    for part, mass in zip(parts, item.kilograms * volumes / volumes.sum(), strict=True):
        is_sphere = part.shape == "ellipsoid" and min(part.half) == max(part.half)
        body.add_geom(
            type=mujoco.mjtGeom.mjGEOM_SPHERE if is_sphere else _SHAPES[part.shape],
            size=(part.half[0], part.half[2], 0) if part.shape == "cylinder" else part.half,
            mass=mass,
            group=HIDDEN_GROUP if not part.visible else GLASS_GROUP if item.transparent else OPAQUE_GROUP,
            contype=int(part.solid),
            conaffinity=int(part.solid),
            **common,
            **placement(part.T_object_part),
        )


def _add_mesh(spec: mujoco.MjSpec, body: mujoco.MjsBody, item: SceneObject, common: dict[str, Any]) -> None:
    """Add invisible convex pieces for collisions, and a box that only carries the inertia.

    The object is drawn separately, by `draw_meshes`.
    """
    (part,) = item.parts()
    assert part.mesh is not None
    for number, corners in enumerate(collision_pieces(part, item.mesh)):
        mesh = spec.add_mesh(name=f"{body.name}/{number}", uservert=corners.ravel())
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=mesh.name, mass=0, group=HIDDEN_GROUP, **common)
    center, covariance = part.mesh.mass_properties
    variances, axes = np.linalg.eigh(covariance)
    where = placement(from_rotation(axes * np.linalg.det(axes), center + part.center))
    half = np.sqrt(3 * variances)
    body.add_geom(type=_BOX, size=half, mass=item.kilograms, group=HIDDEN_GROUP, contype=0, conaffinity=0, **where)
