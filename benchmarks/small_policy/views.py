"""What the finder and the inspector learn from: frames, labelled in hindsight with the grasp that followed."""

from collections import Counter

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, normalize

from surehand.robot.arm import arm_for
from surehand.robot.poses import Array, lengths

from .demonstrations import Demonstration
from .eye import CELL, CELLS, FINGER_ROW, FOCAL, PROFILE, UP, WIDTH, Gaze, project, table_range, thumbnails
from .networks import CORRECTION_UNITS, YAWS, Networks, log_match, words_in
from .policy import PROPOSALS

MIN_FRAME_MOVE = 0.008  # metres; a frame that is nearer to the last one kept shows nothing new
OBJECT_RADIUS = 0.03  # metres around a grasp point that count as the object

# How the inspector's lessons vary.
GUESS_ERROR = torch.tensor([0.01, 0.01, 0.15])  # standard deviations, in the units of `Gaze.correction_to`
WORLD_SCALE = 0.05  # a scene that is scaled about the camera looks the same; the standard deviation of the log scale
MAX_CUT_ROWS, MAX_CUT_SLOPE = 10, 0.15  # the picture's lower edge would otherwise betray the demonstrator's aim
RECOLORED_SHARE = 0.5  # of the glimpses have their colour channels shuffled, which teaches shapes in every colour
WORD_DROPOUT = 0.2
LEAST_APPEAL = 0.01  # keeps a decoy that no longer deceives from being dropped altogether
YAW_SPREAD = 0.07  # radians over which the label of the closing direction is spread


def vocabulary_of(demonstrations: list[Demonstration]) -> list[str]:
    """Return the words that tell one prompt from another."""
    counts = Counter(word for each in demonstrations for word in set(words_in(each.prompt)))
    return sorted(word for word, count in counts.items() if count < len(demonstrations))


class Views:
    """The frames in which the object to be grasped is in the picture, each with the grasp that followed."""

    def __init__(self, demonstrations: list[Demonstration], networks: Networks) -> None:
        arm, rows = arm_for(PROFILE), []
        for each in demonstrations:
            T_base_grasp, last = arm.tool_pose(each.joints[-1]), np.full(3, np.inf)
            for joints, picture in zip(each.joints, each.pictures, strict=True):
                T = arm.camera_pose(joints)
                if lengths(T[:3, 3] - last) > MIN_FRAME_MOVE and _shows(T, T_base_grasp[:3, 3]):
                    rows.append((picture, each.prompt, T, T_base_grasp))
                    last = T[:3, 3]
        self.networks, self.pictures = networks, [row[0] for row in rows]
        prompts = [row[1] for row in rows]
        self.words = networks.encode(prompts)
        nouns = [[word for word in words_in(prompt) if word in networks.vocabulary][-1:] for prompt in prompts]
        self.is_noun = networks.encode([" ".join(noun) for noun in nouns]).amax(0)
        self.cameras, grasps = (torch.tensor(np.array([row[column] for row in rows])).float() for column in (2, 3))
        self.points, self.yaws = grasps[:, :3, 3], torch.atan2(grasps[:, 1, 1], grasps[:, 0, 1])
        self.decoy_frames, self.decoys = torch.zeros(0, dtype=torch.long), torch.zeros(0, 3)
        self.decoy_appeal = torch.zeros(0)
        """How well each decoy has lately deceived the inspector. One that does so is shown more often."""

    def finder_loss(self, batch: int) -> dict[str, Tensor]:
        frames = torch.randint(len(self.pictures), (batch,))
        T = self.cameras[frames]
        small, where = thumbnails(self._pictures(frames), T)
        sight = (self.points[frames] - T[:, :3, 3])[:, None]
        pixel = project(T, sight)
        if torch.rand(()) < 0.5:
            small, where, pixel[..., 0] = small.flip(3), where.flip(3), WIDTH - 1 - pixel[..., 0]
        heat, pixels, nearness = self.networks.finder(_relit(small), where, self.words[frames])
        in_picture = pixel.minimum(torch.tensor([WIDTH, FINGER_ROW - CELL / 2]))
        wanted = (-2 * ((CELLS - in_picture) / CELL).square().sum(2)).softmax(1)
        true_nearness = (sight.norm(dim=2) / table_range(T, normalize(sight, dim=2))).log()
        errors = (pixels - pixel).abs().sum(2) / CELL + 4 * (nearness - true_nearness).abs()
        return {"heat": -(wanted * heat).sum(1).mean(), "place": (wanted * errors).sum(1).mean()}

    @torch.no_grad()
    def find_decoys(self) -> None:
        """Note the finder's proposals that are off the grasped object. The prompt's words do not all fit there."""
        found = []
        for frames in torch.arange(len(self.pictures)).split(64):
            T, words = self.cameras[frames], self.words[frames]
            points, heat = self.networks.finder.propose(thumbnails(self._pictures(frames), T), words, T, PROPOSALS)
            # The object may reach from the grasp point down to the table.
            sights = self.points[frames, None] * (1 - UP * torch.linspace(0, 0.75, 4)[:, None]) - T[:, None, :3, 3]
            directions = normalize(points - T[:, None, :3, 3], dim=2)
            miss = torch.linalg.cross(directions[:, :, None], sights[:, None]).norm(dim=3).amin(2)
            # Likelier proposals are kept more often, and one in twenty of the rest.
            kept = (miss > OBJECT_RADIUS) & (torch.rand_like(heat) < 0.05 + (heat / 2 + 2).exp())
            found.append((frames[:, None].expand_as(kept)[kept], points[kept]))
        self.decoy_frames, self.decoys = (torch.cat(column) for column in zip(*found, strict=True))
        self.decoy_appeal = torch.full((len(self.decoys),), 0.5)

    def inspector_loss(self, batch: int) -> dict[str, Tensor]:
        """Two thirds of the batch are glimpses of a grasp point from a faulty guess, and the rest are of decoys."""
        real = 2 * batch // 3
        decoys = torch.multinomial(self.decoy_appeal + LEAST_APPEAL, batch - real, replacement=True)
        frames = torch.cat([torch.randint(len(self.pictures), (real,)), self.decoy_frames[decoys]])
        scale = (WORLD_SCALE * torch.randn(batch, 1)).exp()
        T, words = self.cameras[frames], self.words[frames]
        T[:, :3, 3] *= scale
        points = torch.cat([self.points[frames[:real]], self.decoys[decoys]]) * scale
        error = GUESS_ERROR * torch.randn(batch, 3)
        error[:, :2] *= 0.2 + torch.rand(batch, 1)
        error[real:] /= 2
        guesses = self.networks.within_heights(T[:, :3, 3], Gaze.at(T, points).corrected(error))
        gaze = Gaze.at(T, guesses, torch.rand(batch) < 0.5)

        cut = torch.stack([MAX_CUT_ROWS * torch.rand(batch), MAX_CUT_SLOPE * (2 * torch.rand(batch) - 1)], 1)
        glimpses = gaze.glimpses(self._pictures(frames), cut * (torch.rand(batch, 1) < 0.8))
        recolored = int(RECOLORED_SHARE * real)
        glimpses[:recolored, :3] = glimpses[:recolored, torch.randperm(3)]
        glimpses[:, :3] = _relit(glimpses[:, :3]) * (1 - glimpses[:, 3:4])
        told = words * self.is_noun * (torch.rand(batch, 1) > WORD_DROPOUT)
        naming, correction, yaws = self.networks.inspector(glimpses, gaze, told)

        misnamed = binary_cross_entropy_with_logits(naming[:real], words[:real], reduction="none")
        still_true = torch.cat([self.is_noun.expand(recolored, -1), torch.ones_like(words[recolored:real])])
        rejected = -(-log_match(naming[real:], words[real:]).clamp(max=-1e-4).expm1()).log()
        self.decoy_appeal[decoys] = (self.decoy_appeal[decoys] + 3 * rejected.detach().clamp(max=1)) / 4
        wanted_yaws = ((2 * (YAWS - self.yaws[frames[:real], None])).cos() / (2 * YAW_SPREAD) ** 2).softmax(1)
        errors = ((correction - gaze.correction_to(points)) / CORRECTION_UNITS)[:real].abs().mean(0)
        return {
            "naming": (misnamed * still_true).sum(1).mean() / 2,
            "decoys": rejected.mean() / 2,
            "aim": errors[:2].sum() * 2,
            "range": errors[2] * 2,
            "yaw": cross_entropy(yaws[:real], wanted_yaws) / 2,
        }

    def _pictures(self, frames: Tensor) -> list[Array]:
        return [self.pictures[frame] for frame in frames.tolist()]


def _shows(T_base_camera: Array, point: Array) -> bool:
    """Whether the picture has the point, or the near side of an object around it that is below the lower edge."""
    x, y, z = (point - T_base_camera[:3, 3]) @ T_base_camera[:3, :3]
    camera = PROFILE.wrist_camera()
    half_width, half_height = WIDTH / 2 / FOCAL, WIDTH / 2 / FOCAL * camera.height / camera.width
    return (
        abs(x) < half_width * z and -half_height * z < y < (FINGER_ROW / FOCAL - half_height) * z + OBJECT_RADIUS * 0.7
    )


def _relit(colors: Tensor) -> Tensor:
    """Vary the brightness and the tint of images (B, 3, H, W)."""
    gain = 1 + 0.08 * torch.randn(len(colors), 1, 1, 1) + 0.03 * torch.randn(len(colors), 3, 1, 1)
    return colors * gain + 1.5 * (gain - 1)
