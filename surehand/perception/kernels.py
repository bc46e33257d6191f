"""The two inner loops over voxels, compiled by numba. Coordinates are in voxels from the grid's corner."""

import numpy as np
from numba import njit

from surehand.robot.poses import Array

STEEPEST = 1.75  # an interpolated distance field changes by at most sqrt(3) for each voxel travelled


@njit(cache=True)
def least_clearance(field: Array, spheres: Array, poses: Array, boxes: Array, give_up: float, gaps: Array) -> None:
    """Lower `gaps` (K,) to the smallest between `spheres` (1 or K, N, 4), at each of `poses` (K, 4, 4), and a solid.

    Solids are the table (z = 0), `boxes` (B, 6) as low and high corners, and the zero set of the distance `field`.
    A pose's search ends early once its gap is below `give_up`.
    """
    nx, ny, nz = field.shape
    for k in range(len(poses)):
        T, own, gap = poses[k], spheres[k if len(spheres) > 1 else 0], gaps[k]
        last_a = last_b = last_c = 0.0
        distance = -np.inf
        for n in range(len(own)):
            a, b, c, radius = own[n, 0], own[n, 1], own[n, 2], own[n, 3]
            # A sphere near enough to the last one measured cannot lower the gap.
            spare = distance - radius - gap
            da, db, dc = a - last_a, b - last_b, c - last_c
            if spare > 0 and STEEPEST * STEEPEST * (da * da + db * db + dc * dc) < spare * spare:
                continue
            last_a, last_b, last_c = a, b, c
            x = T[0, 0] * a + T[0, 1] * b + T[0, 2] * c + T[0, 3]
            y = T[1, 0] * a + T[1, 1] * b + T[1, 2] * c + T[1, 3]
            z = T[2, 0] * a + T[2, 1] * b + T[2, 2] * c + T[2, 3]
            u = min(max(x - 0.5, 0.0), nx - 1.001)
            v = min(max(y - 0.5, 0.0), ny - 1.001)
            w = min(max(z - 0.5, 0.0), nz - 1.001)
            i, j, m = int(u), int(v), int(w)
            inside = 0.0
            for di in range(2):
                for dj in range(2):
                    below, above = field[i + di, j + dj, m], field[i + di, j + dj, m + 1]
                    inside += (1 - abs(u - i - di)) * (1 - abs(v - j - dj)) * (below + (w - m) * (above - below))
            outside = (x - 0.5 - u) ** 2 + (y - 0.5 - v) ** 2 + (z - 0.5 - w) ** 2
            to_box = np.inf
            for q in range(len(boxes)):
                dx = max(boxes[q, 0] - x, x - boxes[q, 3], 0.0)
                dy = max(boxes[q, 1] - y, y - boxes[q, 4], 0.0)
                dz = max(boxes[q, 2] - z, z - boxes[q, 5], 0.0)
                to_box = min(to_box, dx * dx + dy * dy + dz * dz)
            distance = min(np.sqrt(inside * inside + outside) - 0.5, np.sqrt(to_box), z)
            gap = min(gap, distance - radius)
            if gap < give_up:
                break
        gaps[k] = gap


@njit(cache=True)
def lines_of_sight(opaque: Array, points: Array, owners: Array, eyes: Array, clear: Array) -> None:
    """Unset `clear` (V, P) wherever the line from one of `eyes` (V, 3) to one of `points` (P, 3) is blocked.

    `opaque` holds a non-zero owner in each solid voxel. A point is never hidden by its own owner.
    """
    nx, ny, nz = opaque.shape
    for e in range(len(eyes)):
        for p in range(len(points)):
            if not clear[e, p]:
                continue
            dx, dy, dz = eyes[e, 0] - points[p, 0], eyes[e, 1] - points[p, 1], eyes[e, 2] - points[p, 2]
            length = np.sqrt(dx * dx + dy * dy + dz * dz)
            along = 1.0
            while along < length:
                share = along / length
                x, y, z = points[p, 0] + share * dx, points[p, 1] + share * dy, points[p, 2] + share * dz
                if x < 0 or y < 0 or z < 0 or x >= nx or y >= ny or z >= nz:
                    break
                owner = opaque[int(x), int(y), int(z)]
                if owner != 0 and owner != owners[p]:
                    clear[e, p] = False
                    break
                along += 0.7
