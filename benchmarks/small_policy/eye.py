"""The fixed camera geometry that turns a wrist image into the networks' inputs. Nothing here is learnt.

Every function takes a batch. Points and poses are in the base frame, whose plane z = 0 is the table.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from surehand.robot.poses import Array
from surehand.robot.profile import load_profile

PROFILE = load_profile("panda")
WIDTH, HEIGHT = 224, 168  # of the picture inside openpi's padded square
FOCAL = float(PROFILE.wrist_camera().K[0, 0]) * WIDTH / PROFILE.wrist_camera().width
CENTER = torch.tensor([WIDTH - 1, HEIGHT - 1]) / 2
# The rows from here down show the fingers. They are hidden, because the demonstrator opens its fingers to suit the
# object, which a DROID action cannot do.
FINGER_ROW = 156
THUMBNAIL_STRIDE, CELL = 4, 8  # pixels across one pixel of a thumbnail, and one cell of the heat map
CELLS = torch.cartesian_prod(torch.arange(HEIGHT // CELL), torch.arange(WIDTH // CELL)).flip(1) * CELL + (CELL - 1) / 2
"""(cells, 2): the pixel at the middle of each cell, row by row."""
GLIMPSE = 48  # pixels across a glimpse
LEAST_DIP = 0.2  # a ray that is nearer to the horizontal than this sine is treated as meeting the table at this slope
UP = torch.tensor([0.0, 0.0, 1.0])

# A glimpse spans 24 cm, to show the neighbours that the hand must clear, and has 2.5 mm to a pixel in its middle.
_TICKS = torch.linspace(-1, 1, GLIMPSE)
_GLIMPSE_GRID = torch.cartesian_prod(*[0.06 * (_TICKS + _TICKS**3)] * 2).flip(1)


def picture_in(square: Array) -> Array:
    """Return the picture inside an image that openpi has padded to 224x224."""
    return np.ascontiguousarray(square[(WIDTH - HEIGHT) // 2 : (WIDTH + HEIGHT) // 2])


def rays(T_base_camera: Tensor, pixels: Tensor) -> Tensor:
    """Return the unit rays (B, N, 3) through pixels (B, N, 2) or (N, 2)."""
    slopes = (pixels - CENTER) / FOCAL
    return normalize(torch.cat([slopes, torch.ones_like(slopes[..., :1])], -1), dim=-1) @ T_base_camera[:, :3, :3].mT


def project(T_base_camera: Tensor, directions: Tensor) -> Tensor:
    """Return the pixels (B, N, 2) that look along directions (B, N, 3). A backward direction is far off the image."""
    seen = directions @ T_base_camera[:, :3, :3]
    return FOCAL * seen[..., :2] / seen[..., 2:].clamp(min=1e-4) + CENTER


def table_range(T_base_camera: Tensor, directions: Tensor) -> Tensor:
    """Return the metres (B, N) to the table along unit rays (B, N, 3)."""
    return T_base_camera[:, 2, 3:].clamp(min=0.02) / (-directions[..., 2]).clamp(min=LEAST_DIP)


def thumbnails(pictures: list[Array], T_base_camera: Tensor) -> tuple[Tensor, Tensor]:
    """Return small copies of the pictures, and planes that say where each cell of the heat map looks."""
    size = (WIDTH // THUMBNAIL_STRIDE, HEIGHT // THUMBNAIL_STRIDE)
    small = _centered(np.stack([cv2.resize(picture, size, interpolation=cv2.INTER_AREA) for picture in pictures]))
    small[:, FINGER_ROW // THUMBNAIL_STRIDE :] = 0
    directions = rays(T_base_camera, CELLS)
    place = ((CELLS - CENTER) / CENTER).expand(len(pictures), -1, -1)
    planes = [table_range(T_base_camera, directions).log() + 1, 4 * directions[..., 2] + 3, place[..., 0].abs()]
    where = torch.stack([*planes, place[..., 1]], -1).unflatten(1, (HEIGHT // CELL, WIDTH // CELL))
    return small.permute(0, 3, 1, 2), where.permute(0, 3, 1, 2)


@dataclass(frozen=True)
class Gaze:
    """Upright virtual cameras, each of which stands where a real one does and faces a guess of the grasp point."""

    T_base_camera: Tensor
    """(B, 4, 4): the real cameras."""
    axes: Tensor
    """(B, 3, 3): the virtual cameras' right, down and forward directions, as rows."""
    distance: Tensor
    """(B, 1): metres to the guess."""

    @classmethod
    def at(cls, T_base_camera: Tensor, guesses: Tensor, mirrored: Tensor | None = None) -> "Gaze":
        """Face `guesses` (B, 3). Where `mirrored` (B,) is true, left and right are swapped."""
        sight = guesses - T_base_camera[:, :3, 3]
        forward = normalize(sight)
        right = normalize(torch.linalg.cross(forward, UP[None]) + 1e-6 * T_base_camera[:, :3, 0])
        down = torch.linalg.cross(forward, right)
        right = right if mirrored is None else torch.where(mirrored[:, None], -right, right)
        return cls(T_base_camera, torch.stack([right, down, forward], 1), sight.norm(dim=1, keepdim=True))

    @property
    def eye(self) -> Tensor:
        return self.T_base_camera[:, :3, 3]

    @property
    def heading(self) -> Tensor:
        """(B, 3): the horizontal direction in which each camera faces."""
        return normalize((self.axes[:, 2] - self.axes[:, 1]) * (1 - UP))

    def correction_to(self, points: Tensor) -> Tensor:
        """Return the metres that points (B, 3) are right of and below the guesses, and the log of the depths' ratio."""
        seen = (self.axes @ (points - self.eye)[..., None])[..., 0]
        ratio = seen[:, 2:].clamp(min=0.01) / self.distance
        return torch.cat([seen[:, :2] / ratio, ratio.log()], 1)

    def corrected(self, correction: Tensor) -> Tensor:
        """Return the points (B, 3) for which `correction_to` gives `correction`."""
        seen = torch.cat([correction[:, :2], self.distance], 1) * correction[:, 2:].exp()
        return self.eye + (seen[:, None] @ self.axes)[:, 0]

    def bearings(self, yaws: Tensor) -> Tensor:
        """Return the angles (B, N) from each camera's right to the horizontal directions `yaws` (N,)."""
        directions = torch.stack([yaws.cos(), yaws.sin()])
        return torch.atan2(self.heading[:, :2] @ directions, self.axes[:, 0, :2] @ directions)

    def facts(self) -> Tensor:
        """Return (B, 5) numbers of about unit size that say from where each glimpse is taken."""
        dip, height = -self.axes[:, 2, 2:], self.eye[:, 2:]
        guess_height, slant = height - dip * self.distance, (1 - dip**2).clamp(min=0).sqrt()
        columns = [2 * self.distance.log() + 3, 5 * slant - 2, 8 * height - 2.5, 25 * guess_height - 1.5]
        return torch.cat([*columns, 4 * guess_height / self.distance - 1], 1)

    def glimpses(self, pictures: list[Array], cut: Tensor | None = None) -> Tensor:
        """Return (B, 5, GLIMPSE, GLIMPSE): the colours, what is in view, and where the table under the guess appears.

        `cut` (B, 2) hides more of each picture's foot: a number of rows at its middle, and the slope of the new edge.
        """
        directions = _GLIMPSE_GRID @ self.axes[:, :2] + self.distance[:, None] * self.axes[:, 2:]
        pixels = project(self.T_base_camera, directions).clamp(-2, WIDTH + 2)
        maps = pixels.unflatten(1, (GLIMPSE, GLIMPSE)).numpy()
        pairs = zip(pictures, maps, strict=True)
        colors = _centered(np.stack([cv2.remap(picture, where, None, cv2.INTER_LINEAR) for picture, where in pairs]))
        u, v = pixels.unbind(-1)
        foot = FINGER_ROW - 1 if cut is None else FINGER_ROW - 1 - (cut[:, :1] + cut[:, 1:] * (u - CENTER[0])).relu()
        in_view = ((u >= 0) & (u <= WIDTH - 1) & (v >= 0) & (v <= foot)).float()[..., None]
        ahead = directions @ self.heading[..., None] / (-directions[..., 2:]).clamp(min=1e-3) * self.eye[:, None, 2:]
        beyond_guess = ahead - (self.distance * (self.axes[:, 2] * self.heading).sum(1, keepdim=True))[..., None]
        planes = torch.cat([colors.flatten(1, 2) * in_view, 1 - in_view, (beyond_guess / 0.05).tanh()], -1)
        return planes.unflatten(1, (GLIMPSE, GLIMPSE)).permute(0, 3, 1, 2)


def _centered(images: Array) -> Tensor:
    return torch.from_numpy(images).float() / 64 - 1.5
