"""Solves `T_base_gripper @ T_gripper_camera @ T_camera_board = T_base_board` for its two constant transforms.

`grippers` and `boards` are the measured (N, 4, 4) poses. OpenCV's hand-eye solvers are not used: they work on pairs of
views, so they give no residual for a single view, and most of them fail on 180-degree rotations.

The names are those of a wrist camera. For a fixed camera, pass the inverted gripper poses: `T_gripper_camera` then
holds the camera in the base frame, and `T_base_board` holds the board in the gripper frame.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from surehand.robot.poses import Array, from_rotation, invert

NOISE_FLOOR = np.repeat([1e-5, 2e-5], 3)  # metres and radians; keeps the weights finite on exact data
LEVER_ARM = 0.3  # metres per radian; the weight of rotation errors until their real scatter is known
RANSAC_TRIALS, SAMPLE_SIZE = 120, 3  # with a third of the views wrong, about 30 samples hold no outlier
MAX_ITERATIONS = 30


@dataclass(frozen=True, eq=False)
class Mount:
    T_gripper_camera: Array
    T_base_board: Array

    def errors(self, grippers: Array, boards: Array) -> Array:
        """Return (N, 6): the base-frame translation and rotation from `T_base_board` to each view's board."""
        seen, T = grippers @ self.T_gripper_camera @ boards, self.T_base_board
        turns = Rotation.from_matrix(seen[:, :3, :3] @ T[:3, :3].T, assume_valid=True).as_rotvec()
        return np.hstack([seen[:, :3, 3] - T[:3, 3], turns])

    def residuals(self, grippers: Array, boards: Array) -> Array:
        """Return (N, 2): the sizes of `errors`, in metres and radians."""
        return np.linalg.norm(self.errors(grippers, boards).reshape(-1, 2, 3), axis=2)

    def misfit(self, grippers: Array, boards: Array) -> float:
        """Return the error in metres, rotation included, that two thirds of the views stay within."""
        return float(np.quantile(self.residuals(grippers, boards) @ (1, LEVER_ARM), 2 / 3, method="lower"))


def closed_form(grippers: Array, boards: Array) -> Mount:
    """Solve by Shah's method (2013), which uses rotation matrices and so handles 180-degree rotations."""
    R_g, R_b = grippers[:, :3, :3], boards[:, :3, :3]
    left, _, right = np.linalg.svd(np.einsum("nij,nlk->ikjl", R_g, R_b).reshape(9, 9))
    R_camera, R_board = _nearest_rotation(right[0]), _nearest_rotation(left[:, 0])
    design, sight = _translation_equations(grippers, boards, R_camera)
    shifts = np.linalg.lstsq(design, -grippers[:, :3, 3].ravel() - sight)[0]
    return Mount(from_rotation(R_camera, shifts[:3]), from_rotation(R_board, shifts[3:]))


def consensus(grippers: Array, boards: Array) -> Mount:
    """Solve robustly, as RANSAC does: fit all views and random samples of them, and keep the smallest misfit."""
    rng = np.random.default_rng(0)
    subsets = [np.arange(len(boards)), *(rng.permutation(len(boards))[:SAMPLE_SIZE] for _ in range(RANSAC_TRIALS))]
    mounts = (closed_form(grippers[subset], boards[subset]) for subset in subsets)
    return min(mounts, key=lambda mount: mount.misfit(grippers, boards))


def refine(grippers: Array, boards: Array) -> tuple[Mount, Array]:
    """Return the least-squares solution, and the (6, 6) covariance of the camera's pose in the gripper's frame.

    Translation and rotation errors are each weighted by their own scatter.
    """
    mount, noise = closed_form(grippers, boards), np.repeat([LEVER_ARM, 1.0], 3)
    for _ in range(MAX_ITERATIONS):
        errors, jacobian = mount.errors(grippers, boards), _jacobian(mount, grippers, boards) / noise[:, None]
        inverse = np.linalg.pinv(jacobian.reshape(-1, 12))
        step = -inverse @ (errors / noise).ravel()
        mount = Mount(_stepped(mount.T_gripper_camera, step[:6]), _stepped(mount.T_base_board, step[6:]))
        freedom = 1 - np.einsum("ij,ji->i", jacobian.reshape(-1, 12), inverse)
        squares, counts = (part.reshape(-1, 2, 3).sum(axis=(0, 2)) for part in (errors**2, freedom))
        before, noise = noise, np.maximum(np.repeat(np.sqrt(squares / counts), 3), NOISE_FLOOR)
        if np.abs(step).max() < 1e-8 and np.allclose(before, noise, rtol=1e-3, atol=0):
            break
    return mount, _covariance(jacobian, errors / noise)[:6, :6]


def board_scale(mount: Mount, grippers: Array, boards: Array) -> tuple[float, float]:
    """Return the factor on the board's distances that fits best, and its standard deviation."""
    design, sight = _translation_equations(grippers, boards, mount.T_gripper_camera[:3, :3])
    design, target = np.column_stack([design, sight]), -grippers[:, :3, 3].ravel()
    found = np.linalg.lstsq(design, target)[0]
    variance = max(NOISE_FLOOR[0] ** 2, ((design @ found - target) ** 2).sum() / (len(target) - 7))
    return float(found[6]), float(np.sqrt(variance * abs(np.linalg.inv(design.T @ design + 1e-12 * np.eye(7))[6, 6])))


def board_jump(mount: Mount, grippers: Array, boards: Array) -> tuple[int, float, float]:
    """Find the single move of the board that best explains the errors.

    Returns the first view after the move, its length in metres, and the share of the RMS error that remains.
    """
    weights = np.repeat([1.0, LEVER_ARM], 3)
    errors, jacobian = mount.errors(grippers, boards) * weights, _jacobian(mount, grippers, boards) * weights[:, None]
    jumps = []
    for first in range(SAMPLE_SIZE, len(boards) - SAMPLE_SIZE + 1):
        design = np.concatenate(
            [jacobian, jacobian[..., 6:] * (np.arange(len(boards)) >= first)[:, None, None]], axis=2
        )
        step = np.linalg.lstsq(design.reshape(-1, 18), errors.ravel())[0]
        left = np.linalg.norm((errors - design @ step)[:, :3]) / max(np.linalg.norm(errors[:, :3]), NOISE_FLOOR[0])
        jumps.append((first, float(np.linalg.norm(step[12:15])), float(left)))
    return min(jumps, key=lambda jump: jump[2], default=(0, 0.0, 1.0))


def inverted(poses: Array) -> Array:
    return np.array([invert(T) for T in poses])


def _translation_equations(grippers: Array, boards: Array, R_camera: Array) -> tuple[Array, Array]:
    """Return the (3N, 6) coefficients of the camera and board positions, and the (3N,) base-frame lines of sight."""
    R_g = grippers[:, :3, :3]
    design = np.concatenate([R_g, np.broadcast_to(-np.eye(3), R_g.shape)], axis=2)
    return design.reshape(-1, 6), (R_g @ R_camera @ boards[:, :3, 3:]).ravel()


def _nearest_rotation(entries: Array) -> Array:
    left, _, right = np.linalg.svd(entries.reshape(3, 3))
    return left @ right * np.sign(np.linalg.det(left @ right))


def _stepped(T: Array, step: Array) -> Array:
    return from_rotation(Rotation.from_rotvec(step[3:]).as_matrix() @ T[:3, :3], T[:3, 3] + step[:3])


def _jacobian(mount: Mount, grippers: Array, boards: Array) -> Array:
    """Return the (N, 6, 12) derivatives of `errors` by a `_stepped` change of the camera, then of the board."""
    R_g, jacobian = grippers[:, :3, :3], np.zeros((len(boards), 6, 12))
    sight = boards[:, :3, 3] @ mount.T_gripper_camera[:3, :3].T
    jacobian[:, :3, :3] = jacobian[:, 3:, 3:6] = R_g
    jacobian[:, :3, 3:6] = R_g @ np.cross(np.eye(3), sight[:, None]).mT
    jacobian[:, :, 6:] = -np.eye(6)
    return jacobian


def _covariance(jacobian: Array, errors: Array) -> Array:
    """Return the least-squares covariance or the jackknife's, whichever is wider, since real views vary in quality."""
    each = jacobian.mT @ jacobian
    total = each.sum(axis=0)
    moves = np.linalg.solve(total - each + 1e-9 * np.eye(12), jacobian.mT @ errors[..., None])[..., 0]
    jackknife = np.cov(moves.T, bias=True) * (len(errors) - 1)
    return max(np.linalg.inv(total), jackknife, key=lambda covariance: np.trace(covariance[:3, :3]))
