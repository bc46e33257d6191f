"""Measures which pictures the embedded grounder finds unfamiliar: python benchmarks/novelty.py [--real FOLDER]

FOLDER holds photographs NAME_rgb.png, each with NAME_labels.png in which 0 is background.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import tyro

import surehand as sh
from surehand.controller.controller import episode_of, play
from surehand.perception.grounding.embedded import embedded_grounder
from surehand.sim_envs.tasks import TASKS, TEST_SEEDS
from surehand.training.crops import views_of
from surehand.training.novelty import enlarged

Shot = tuple[sh.Frame, np.ndarray]
RNG = np.random.default_rng(0)


def _blocks(rgb: np.ndarray, side: int, interpolation: int) -> np.ndarray:
    coarse = RNG.integers(0, 256, (rgb.shape[0] // side, rgb.shape[1] // side, 3), dtype=np.uint8)
    return cv2.resize(coarse, rgb.shape[1::-1], interpolation=interpolation)


CORRUPTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "noise": lambda rgb: _blocks(rgb, 1, cv2.INTER_NEAREST),
    "clouds": lambda rgb: _blocks(rgb, 10, cv2.INTER_CUBIC),
    "mosaic, 4 px": lambda rgb: _blocks(rgb, 4, cv2.INTER_NEAREST),
    "mosaic, 12 px": lambda rgb: _blocks(rgb, 12, cv2.INTER_NEAREST),
    "dark": lambda rgb: rgb // 10,
    "one colour": lambda rgb: np.full_like(rgb, (200, 30, 30)),
    "grey": lambda rgb: rgb[..., [1, 1, 1]],
    "blurred": lambda rgb: cv2.GaussianBlur(rgb, (0, 0), 1.5),
    "JPEG, quality 90": lambda rgb: cv2.imdecode(cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, 90])[1], 1),
    "upside down": lambda rgb: rgb[::-1],
    "BGR": lambda rgb: rgb[..., ::-1],
}


def surveyed(seeds: range, **settings: object) -> Iterator[Shot]:
    for seed in seeds:
        for task in TASKS:
            views = (view for view, _ in views_of(sh.sim(task, seed, **settings), seed))
            yield from ((view.frame, view.masks) for view in views if view.clouds)


def in_episodes(seeds: range) -> Iterator[Shot]:
    for seed in seeds:
        for task in TASKS:
            robot = sh.sim(task, seed)
            play(episode := episode_of(sh.Controller(robot), robot.scene.instruction))
            yield from ((view.frame, view.masks) for view in episode.belief.views if view.clouds)


def photographs(folder: Path, step: int = 1) -> Iterator[Shot]:
    """Yield the photographs as frames.

    Novelty ignores depth, and uses the pose only to tell which way is up.
    """
    for path in sorted(folder.glob("*_rgb.png")):
        labels = cv2.imread(str(path).replace("_rgb.png", "_labels.png"), cv2.IMREAD_UNCHANGED)[::step, ::step]
        rgb = cv2.resize(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB), labels.shape[::-1], interpolation=cv2.INTER_AREA)
        T_base_camera = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
        frame = sh.Frame(rgb, np.zeros(labels.shape), np.diag([525 / step, 525 / step, 1]), T_base_camera)
        yield frame, labels == np.unique(labels[labels > 0])[:, None, None]


def report(title: str, shots: Iterable[Shot]) -> None:
    each = [embedded_grounder().novelty(*shot) for shot in shots]
    touched, refused = sum(view.max() > 0 for view in each), sum(view.min() > 0.5 for view in each)
    print(f"{title:34} {len(each):6} {sum(map(len, each)):8} {touched:10} {refused:16}", flush=True)


def main(real: Path | None = None, seeds: int = 3) -> None:
    """`seeds` is the number of test seeds of each task in MuJoCo. The other settings use a third as many."""
    many, few = (range(TEST_SEEDS, TEST_SEEDS + count) for count in (seeds, max(1, seeds // 3)))
    print(f"{'':34} {'views':>6} {'objects':>8} {'any doubt':>10} {'all unfamiliar':>16}")
    report("MuJoCo, random viewpoints", shots := list(surveyed(many)))
    report("MuJoCo, views of episodes", in_episodes(many))
    report("MuJoCo, 640x480", surveyed(few, profile=enlarged(2)))
    report("PyBullet", surveyed(few, engine="pybullet"))
    for name, corrupt in CORRUPTIONS.items():
        report(f"MuJoCo, {name}", ((replace(frame, rgb=corrupt(frame.rgb)), masks) for frame, masks in shots[:40]))
    if real is not None:
        report("real", photographs(real))
        report("real, half size", photographs(real, 2))
        report("real, each object alone", ((frame, mask[None]) for frame, masks in photographs(real) for mask in masks))


if __name__ == "__main__":
    tyro.cli(main)
