"""Tests whether an agent that always delegates stops learning. docs/learning.md describes the experiment.

Each scene is perceived once, in simulation. The agents then choose objects, and learn only whether they were right.
"""

import copy
import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tyro
from resuming import claim
from torch import Tensor, nn

import surehand as sh
from surehand.controller.controller import episode_of
from surehand.controller.results.thresholds import Thresholds
from surehand.evaluation import charts
from surehand.evaluation.journal import Job, Journal
from surehand.evaluation.tables import Cell, Column, Table
from surehand.files import write_atomically
from surehand.perception.geometry.cloud import Cloud
from surehand.sim_envs.scenes.shapes import COLORS, TRAINED_KINDS
from surehand.sim_envs.tasks import TEST_SEEDS
from surehand.training.labels import answer_in, lies_on

WORDS = [*COLORS, *TRAINED_KINDS]
FIRST_SEED = 960_000
PRIMER_SCENES, PRIMER_STEPS = 15, 60  # labelled scenes for both agents' initial training, and the updates on them
REPLAYS, BATCH = 2, 32  # updates after each episode, and the agent's own past episodes in each update
CURVE_POINTS = 10  # points on a learning curve
PADDING_SCORE = -30.0  # the score of a padding slot that holds no object


def perceive(job: Job) -> dict[str, Any]:
    """Return each object's features in the first view, and (as `told`) its log-odds after a look with the grounder."""
    robot = sh.sim(*job)
    episode = episode_of(sh.Controller(robot), robot.scene.instruction)
    episode.start()
    tracks, answer = list(episode.belief.tracks.values()), answer_in(episode)
    scene = {
        "words": [float(word in episode.goals[0].object.body.split()) for word in WORDS],
        "features": [features(track.cloud) for track in tracks],
        "right": [float(answer is not None and lies_on(track, answer)) for track in tracks],
    }
    if sh.Action.LOOK in episode.decision().offered:
        episode.step(sh.Action.LOOK)
    odds = {match.track.id: float(match.odds) for match in episode.situation.matches}
    return scene | {"told": [odds.get(track.id, min(odds.values())) for track in tracks]}


def features(cloud: Cloud) -> list[float]:
    """Return the colour, the size, and the width and share of points in each third of the object's height."""
    heights = cloud.points[:, 2]
    thirds = np.minimum(2, (3 * (heights - heights.min()) / (np.ptp(heights) + 1e-6)).astype(int))
    slices = [cloud.points[thirds == third, :2] for third in range(3)]
    widths = [float(np.linalg.norm(each.std(axis=0))) if len(each) else 0.0 for each in slices]
    sizes = np.log(np.add([np.ptp(heights), cloud.breadth, cloud.diameter, *widths], 0.003))
    return [*cloud.color.tolist(), *sizes.tolist(), *(len(each) / len(heights) for each in slices)]


@dataclass(frozen=True)
class Scenes:
    """Tensors with one row for each scene. All except `words` also have one entry for each object."""

    words: Tensor
    features: Tensor
    told: Tensor
    right: Tensor
    present: Tensor

    @staticmethod
    def of(scenes: list[dict[str, Any]]) -> "Scenes":
        words, features, told, right = (
            nn.utils.rnn.pad_sequence([torch.tensor(scene[key]) for scene in scenes], batch_first=True)
            for key in ("words", "features", "told", "right")
        )
        present = torch.arange(told.shape[1]) < torch.tensor([[len(scene["told"])] for scene in scenes])
        return Scenes(words, features, told, right, present)

    def __getitem__(self, rows: Any) -> "Scenes":
        return Scenes(*(column[rows] for column in vars(self).values()))


class Chooser(nn.Module):
    """Scores each object with the internal model, and adds the tool's log-odds if the tool was called."""

    def __init__(self, scenes: Scenes) -> None:
        super().__init__()
        seen = scenes.features[scenes.present]
        self.mean, self.scale = seen.mean(dim=0), seen.std(dim=0)
        self.model = nn.Sequential(nn.Linear(seen.shape[1], 32), nn.Tanh(), nn.Linear(32, len(WORDS)))
        self.trust = nn.Parameter(torch.tensor(1.0))

    def forward(self, scenes: Scenes, called: Tensor | float = 0.0) -> Tensor:
        own = (self.model((scenes.features - self.mean) / self.scale) * scenes.words[:, None]).sum(dim=-1)
        return (own + self.trust * called * scenes.told).masked_fill(~scenes.present, PADDING_SCORE).softmax(dim=-1)

    def solves(self, scenes: Scenes) -> float:
        """Return the share of scenes in which the model chooses the right object without calling the tool."""
        return float(scenes.right.gather(1, self(scenes).argmax(dim=1, keepdim=True)).mean())


def descend(optimizer: torch.optim.Optimizer, likelihood: Tensor) -> None:
    optimizer.zero_grad()
    (-likelihood.clamp(min=1e-6).log().mean()).backward()
    optimizer.step()


def primed(scenes: Scenes) -> Chooser:
    chooser, primer = Chooser(scenes), scenes[:PRIMER_SCENES]
    optimizer = torch.optim.Adam(chooser.parameters(), 0.003)
    for _ in range(PRIMER_STEPS):
        descend(optimizer, (chooser(primer) * primer.right).sum(dim=1))
    return chooser


def learn(chooser: Chooser, scenes: Scenes, tests: Scenes, gated: bool, hindsight: bool) -> list[list[float]]:
    """Let the agent learn from the scenes in order, and return its learning curve.

    Each point holds the episodes so far, the test accuracy without the tool, the call rate and the success rate.
    """
    count, optimizer = len(scenes.words), torch.optim.Adam(chooser.parameters(), 0.003)
    called, chosen = torch.zeros(count, 1), torch.zeros(count, 1, dtype=torch.long)
    curve = [[0, chooser.solves(tests), np.nan, np.nan]]
    for now in range(1, count + 1):
        scene = scenes[now - 1 : now]
        called[now - 1] = not gated or bool(chooser(scene).max() < Thresholds().alpha)
        chosen[now - 1] = chooser(scene, called[now - 1]).argmax()
        for rows in torch.randint(now, (REPLAYS, BATCH)):
            past = scenes[rows]
            belief = chooser(past, 0.0 if hindsight else called[rows]).gather(1, chosen[rows])
            descend(optimizer, torch.where(past.right.gather(1, chosen[rows]) > 0, belief, 1 - belief))
        if now % max(1, count // CURVE_POINTS) == 0:
            success = scenes.right[:now].gather(1, chosen[:now]).mean()
            curve.append([now, chooser.solves(tests), float(called[:now].mean()), float(success)])
    return curve


def main(out: Path, episodes: int = 400, tests: int = 150, seeds: int = 3, workers: int | None = None) -> None:
    """Write delegation.svg, .pdf, .csv and .tex. Each seed has its own initial weights and order of scenes."""
    claim(out, __file__)
    journal = Journal(out / "scenes.jsonl", {})
    training, tested = (
        Scenes.of(journal.run("Scenes", perceive, [("clear", first + i) for i in range(count)], workers))
        for first, count in ((FIRST_SEED, PRIMER_SCENES + episodes), (TEST_SEEDS, tests))
    )
    torch.set_num_threads(1)
    agents = list(itertools.product(("Learning from outcomes", "Learning in hindsight"), ("gated", "always delegates")))
    curves: dict[tuple[str, str], list[Any]] = {agent: [] for agent in agents}
    for seed in range(seeds):
        torch.manual_seed(seed)
        scenes = training[torch.randperm(len(training.words))]
        start = primed(scenes)
        for rule, agent in agents:
            life = learn(copy.deepcopy(start), scenes[PRIMER_SCENES:], tested, agent == "gated", "hindsight" in rule)
            curves[rule, agent].append(life)
    publish({agent: np.array(lives) for agent, lives in curves.items()}, out)


def publish(curves: dict[tuple[str, str], np.ndarray], out: Path) -> None:
    panels: dict[str, dict[str, Any]] = {}
    rows: list[list[Cell]] = []
    for (rule, agent), lives in curves.items():
        panels.setdefault(rule, {})[agent] = [life[:, :2] * [1, 100] for life in lives]
        ends = ", ".join(f"{share:.0%}" for share in lives[:, -1, 1])
        rows.append([rule, agent, float(lives[:, 0, 1].mean()), ends, *lives[:, -1, 1:].mean(axis=0).tolist()])
    picture = charts.curves(panels, "episodes", "solved with no extra call, %")
    write_atomically(out / "delegation.svg", picture.svg)
    write_atomically(out / "delegation.pdf", picture.pdf)
    shares = [
        Column(title, ".0%") for title in ("alone at first", "alone at last, by seed", "mean", "calls", "success")
    ]
    table = Table("delegation", "What each agent solves alone", ["rule", "agent", *shares], rows)
    table.write(out)
    print(table.markdown())


if __name__ == "__main__":
    tyro.cli(main)
