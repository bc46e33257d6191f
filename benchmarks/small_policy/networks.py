"""The policy's three networks, and the file that holds their weights."""

import json
import re
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, max_pool2d

from surehand.errors import InputError
from surehand.files import write_atomically

from .eye import CELL, CELLS, GLIMPSE, Gaze, rays, table_range

FORMAT = "1"
WEIGHTS = Path(__file__).with_name("policy.safetensors")
HORIZON = 15  # steps in a chunk
YAWS = torch.arange(60) * torch.pi / 60  # the closing directions; half a turn brings the fingers back to themselves
HARMONICS = 2 * torch.arange(1, 4)  # of the curve that scores the closing directions
CORRECTION_UNITS = torch.tensor([0.01, 0.01, 0.1])  # the usual size of each part of `Gaze.correction_to`
TURN_RADIUS = 0.12  # metres of travel that count as much as one radian of turning; about half the hand's width


def words_in(prompt: str) -> list[str]:
    return re.findall(r"[a-z]+", prompt.lower())


def _layer(inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, dilation * (size - 1) // 2, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Finder(nn.Module):
    """Draws a heat map of where the demonstrator would grasp, from a thumbnail and the prompt's words."""

    def __init__(self, words: int) -> None:
        super().__init__()
        self.colors = nn.Sequential(_layer(3, 24, 2, 2), nn.Conv2d(24, 24, 1))
        self.words, self.place = nn.Linear(words, 48), nn.Conv2d(4, 16, 1)
        self.near = _layer(24, 16)
        self.far = nn.Sequential(_layer(16, 16, dilation=2), _layer(16, 16, dilation=4))
        self.head = nn.Sequential(_layer(32, 24, 1), nn.Conv2d(24, 4, 1))

    def forward(self, thumbnails: Tensor, where: Tensor, words: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return, for each cell, its log-probability, the grasp's pixel, and the log of its range over the table's."""
        gain, bias = self.words(words)[..., None, None].chunk(2, 1)
        near = self.near((self.colors(thumbnails) * (1 + gain) + bias).relu())
        cells = self.head(torch.cat([near, self.far(near + self.place(where))], 1)).flatten(2).mT
        return cells[..., 0].log_softmax(1), CELLS + CELL * cells[..., 1:3], cells[..., 3] / 4

    def propose(self, seen: tuple[Tensor, Tensor], words: Tensor, T: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Return the points (B, count, 3) at the highest peaks, and their log-probabilities. `T` is `T_base_camera`."""
        heat, pixels, nearness = self(*seen, words)
        is_peak = heat == max_pool2d(heat.unflatten(1, seen[1].shape[2:]), 3, 1, 1).flatten(1)
        heat, cells = heat.where(is_peak, -1e3).topk(count)
        directions = rays(T, pixels.take_along_dim(cells[..., None], 1))
        ranges = table_range(T, directions) * nearness.gather(1, cells).clamp(-2, 0).exp()
        return T[:, None, :3, 3] + directions * ranges[..., None], heat


class Inspector(nn.Module):
    """Looks closely at a guess of the grasp point: names the object there, corrects the guess, and turns the hand."""

    def __init__(self, words: int) -> None:
        super().__init__()
        self.early = nn.Sequential(_layer(5, 24, 4, 2), _layer(24, 32, 3, 2))
        self.facts = nn.Sequential(nn.Linear(5, 64), nn.SiLU(), nn.Linear(64, 32 + 128))
        self.middle, self.down, self.late = _layer(32, 32), _layer(32, 64, 3, 2), _layer(64, 64)
        flat = 64 * (GLIMPSE // 16) ** 2
        self.summary = nn.Sequential(_layer(64, 64, 3, 2), nn.Flatten(), nn.Linear(flat, 128), nn.BatchNorm1d(128))
        self.naming, self.words = nn.Linear(128, words), nn.Linear(words, 128, bias=False)
        self.grasp = nn.Sequential(nn.Linear(128, 128), nn.SiLU(), nn.Linear(128, 3 + 2 * len(HARMONICS)))
        self.inertia = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 1), nn.Softplus())

    def forward(self, glimpses: Tensor, gaze: Gaze, words: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the logit that each word fits the object, the correction of the guess, and the logits of `YAWS`."""
        facts = gaze.facts()
        early_bias, late_bias = self.facts(facts).split([32, 128], 1)
        x = self.early(glimpses) + early_bias[..., None, None]
        x = self.down(x + self.middle(x))
        x = (self.summary(x + self.late(x)) + late_bias).relu()
        correction, cosines, sines = self.grasp(x + self.words(words)).split([3, len(HARMONICS), len(HARMONICS)], 1)
        phases = gaze.bearings(YAWS)[..., None] * HARMONICS
        yaws = (phases.cos() * cosines[:, None] + phases.sin() * sines[:, None]).sum(2)
        # The nearer the hand is, the less the demonstrator still turns it. The camera's x is along the closing axis.
        present = torch.atan2(gaze.T_base_camera[:, 1, :1], gaze.T_base_camera[:, 0, :1])
        yaws = yaws + 4 * self.inertia(facts[:, :1]) * (2 * (YAWS - present)).cos()
        return self.naming(x), correction * CORRECTION_UNITS, yaws


def log_match(naming: Tensor, words: Tensor) -> Tensor:
    """Return the log-probability (B,) that every word of the prompt fits."""
    return (logsigmoid(naming) * words).sum(1)


class Reacher(nn.Module):
    """Gives a chunk: how the gap between the hand and the grasp closes over the next steps, and when the fingers shut.

    A gap is three lengths in metres: the horizontal distance, the height above the grasp, and the turn that is left
    times `TURN_RADIUS`.
    """

    def __init__(self) -> None:
        super().__init__()
        hidden = [module for inputs in (6, 96, 96) for module in (nn.Linear(inputs, 96), nn.SiLU())]
        self.layers = nn.Sequential(*hidden, nn.Linear(96, 5 * HORIZON))

    def forward(self, gaps: Tensor) -> tuple[Tensor, Tensor]:
        """Return the gaps (B, HORIZON, 3) after each step, and the logits (B, HORIZON) of shut fingers."""
        steps = self.layers(torch.cat([5 * gaps, (gaps / 0.02).asinh()], 1)).unflatten(1, (HORIZON, 5))
        rise = steps[..., 3:4] * gaps[:, None, :1] * torch.tensor([0.0, 1.0, 0.0])
        return gaps[:, None] * steps[..., :3].sigmoid() + rise, 4 * steps[..., 4]


class Networks(nn.Module):
    def __init__(self, vocabulary: list[str]) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.finder, self.inspector, self.reacher = Finder(len(vocabulary)), Inspector(len(vocabulary)), Reacher()
        self.heights = nn.Buffer(torch.zeros(2))
        """The lowest and the highest grasp of the demonstrations, in metres."""
        self.to(memory_format=torch.channels_last)

    def encode(self, prompts: list[str]) -> Tensor:
        """Return which words of the vocabulary each prompt has. Other words are ignored."""
        return torch.tensor([[word in said for word in self.vocabulary] for said in map(words_in, prompts)]).float()

    def within_heights(self, eyes: Tensor, points: Tensor) -> Tensor:
        """Slide points (B, 3) along their lines of sight from `eyes`, to a height at which grasps were seen."""
        drop = (eyes[:, 2:] - points[:, 2:]).clamp(min=1e-3)
        share = (eyes[:, 2:] - points[:, 2:].clamp(*self.heights)) / drop
        return eyes + (points - eyes) * share.clamp(0.5, 2)

    def save(self, path: Path) -> None:
        tensors = {name: tensor.contiguous() for name, tensor in self.state_dict().items()}
        write_atomically(path, save(tensors, {"format": FORMAT, "vocabulary": json.dumps(self.vocabulary)}))

    @classmethod
    def load(cls, path: Path) -> "Networks":
        advice = "`python -m benchmarks.small_policy.train` writes them."
        try:
            with safe_open(path, "pt") as file:
                about = file.metadata() or {}
                if about.get("format") != FORMAT or "vocabulary" not in about:
                    raise InputError(f"{path} does not hold the small policy's weights in format {FORMAT}. {advice}")
                networks = cls(json.loads(about["vocabulary"]))
                networks.load_state_dict(file.get_tensors())
        except (OSError, SafetensorError, RuntimeError) as error:
            raise InputError(f"Cannot read the small policy's weights from {path}: {error}. {advice}") from None
        return networks.eval()
