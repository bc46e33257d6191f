"""The poses in which a mesh can rest on a table."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from surehand.robot.poses import yawed
from surehand.sim_envs.meshes.mesh import Mesh
from surehand.sim_envs.scenes.shapes import Quaternion


def resting_poses(mesh: Mesh) -> list[tuple[Quaternion, float]]:
    """Stable orientations and their probabilities, most likely first, for a uniform solid that fills the hull."""
    import trimesh  # slow to import, and most scenes have no mesh

    points = mesh.hull.points - mesh.mass_properties[0]
    points /= np.abs(points).max()  # trimesh's tolerances are absolute
    transforms, chances = trimesh.poses.compute_stable_poses(trimesh.convex.convex_hull(points), np.zeros(3))
    poses = []
    for T, chance in zip(transforms, chances / chances.sum(), strict=True):
        rectangle = cv2.boxPoints(cv2.minAreaRect((points @ T[:2, :3].T).astype(np.float32)))
        x, y = max(np.diff(rectangle[:3], axis=0).tolist(), key=lambda side: np.hypot(*side))
        turn = Rotation.from_matrix(yawed((0, 0, 0), -np.arctan2(y, x))[:3, :3] @ T[:3, :3])
        poses.append((tuple(turn.as_quat().tolist()), float(chance)))
    return poses
