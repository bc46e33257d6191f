"""Builds a MuJoCo spec from a profile's URDF. Kinematics uses the spec as it is, and the simulator adds a scene."""

from functools import lru_cache
from pathlib import Path
from xml.etree.ElementTree import tostring

import mujoco
import numpy as np

from surehand.errors import InputError
from surehand.files import read_text
from surehand.robot.formats.link_mesh import convex_pieces
from surehand.robot.poses import Array, from_rotation
from surehand.robot.profile import Profile
from surehand.robot.skin import body_skin, moved
from surehand.robot.urdf import robot_tree
from surehand.robot.values import CACHED_ARMS

TOOL_SITE = "tool"


def robot_spec(profile: Profile) -> mujoco.MjSpec:
    """Return a new spec of the arm, the gripper and the camera housing, with a site at the tool frame."""
    return _parse(profile).copy()


def robot_model(profile: Profile) -> mujoco.MjModel:
    """Return the compiled robot, or raise `InputError` with MuJoCo's reason."""
    spec = robot_spec(profile)
    try:
        return spec.compile()
    except ValueError as error:
        reason, advice = " ".join(str(error).split()), "Correct that element, or export that mesh again as a solid."
        raise InputError(f"Cannot build a robot from {profile.urdf_path()}: {reason}. {advice}") from None


@lru_cache(maxsize=CACHED_ARMS)
def base_skin(profile: Profile, spacing: float) -> Array:
    """Return the spheres (N, 4) of the links that never move, in the base frame."""
    model = robot_model(profile)
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    bodies = np.flatnonzero(model.body_weldid == 0).tolist()
    poses = (from_rotation(data.xmat[body].reshape(3, 3), data.xpos[body]) for body in bodies)
    return np.concatenate([moved(T, body_skin(model, body, spacing)) for T, body in zip(poses, bodies, strict=True)])


def placement(T: Array) -> dict[str, Array]:
    """Return a transform as MuJoCo's `pos` and `quat` (wxyz) arguments."""
    wxyz = np.empty(4)
    mujoco.mju_mat2Quat(wxyz, T[:3, :3].ravel())
    return {"pos": T[:3, 3], "quat": wxyz}


@lru_cache(maxsize=CACHED_ARMS)
def _parse(profile: Profile) -> mujoco.MjSpec:
    path, urdf = profile.urdf_path(), tostring(robot_tree(profile), encoding="unicode")
    try:
        spec = mujoco.MjSpec.from_string(urdf)
    except ValueError as error:
        raise InputError(f"Cannot load {path} as a URDF: {error}") from None
    spec.compiler.fusestatic = False
    spec.compiler.discardvisual = False
    spec.compiler.usethread = False
    spec.compiler.balanceinertia = True  # some makers' URDFs have impossible inertias, which Surehand does not use
    spec.meshdir = str(path.parent)
    _split_pieces(spec)
    for joint in profile.joints:
        spec.joint(joint.name).range = joint.range
        spec.joint(joint.name).limited = mujoco.mjtLimited.mjLIMITED_TRUE  # the URDF's joint may be continuous
    for first, second in profile.never_collide:
        if spec.body(first) and spec.body(second):  # a link that finger_boxes replace is not in the spec
            spec.add_exclude(bodyname1=first, bodyname2=second)

    hand = spec.body(profile.gripper.link)
    T_hand_tool = profile.gripper.T_link_tool
    hand.add_site(name=TOOL_SITE, **placement(T_hand_tool))
    if (camera := profile.camera) is not None:
        half, T_hand_housing = np.array(camera.housing) / 2, camera.housing_pose(T_hand_tool)
        hand.add_geom(name="camera_housing", type=mujoco.mjtGeom.mjGEOM_BOX, size=half, **placement(T_hand_housing))
    return spec


def _split_pieces(spec: mujoco.MjSpec) -> None:
    """Give each convex piece of an OBJ file its own geom.

    Otherwise MuJoCo would draw only the first piece, and use the hull of all the pieces for collisions.
    """
    for mesh in [mesh for mesh in spec.meshes if mesh.file.lower().endswith(".obj")]:
        if len(pieces := convex_pieces(read_text(Path(mesh.file)))) < 2:
            continue
        names = [f"{mesh.name}/{number}" for number in range(len(pieces))]
        for name, vertices in zip(names, pieces, strict=True):
            spec.add_mesh(name=name, uservert=vertices.ravel(), scale=mesh.scale)
        for geom in [geom for geom in spec.geoms if geom.meshname == mesh.name]:
            geom.meshname = names[0]
            for name in names[1:]:
                geom.parent.add_geom(type=geom.type, meshname=name, pos=geom.pos, quat=geom.quat)
        spec.delete(mesh)
