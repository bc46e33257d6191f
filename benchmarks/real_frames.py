"""Scores the segmenter on labelled RGB-D frames and synthetic clutter, against a connected-components baseline.

    python benchmarks/real_frames.py --data FOLDER [--robustness]

The folder holds camera.yaml and, for each frame, NAME_rgb.png, NAME_depth.png and NAME_labels.png (0 for no object).
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import clutter
import cv2
import numpy as np
import tyro
from scipy.optimize import linear_sum_assignment

import surehand as sh
from surehand.evaluation.perceive import survey
from surehand.perception.geometry.table_search import find_table
from surehand.perception.segmentation import bodies, convexity, facets, flush_colours, fragments, gaps, parts, vessels
from surehand.robot.formats.camera_file import read_camera
from surehand.robot.formats.image_files import read_depth, read_rgb
from surehand.robot.poses import Array

MIN_PIXELS = 150  # an object with fewer pixels shows only through gaps, and is not scored
DEPTH_STEP = 0.02  # metres; the baseline cuts components at larger steps in depth
MIN_HEIGHT = 0.01  # metres above the table at which the baseline's objects begin


@dataclass(frozen=True, eq=False)
class Sample:
    rgb: Array
    depth: Array
    K: Array
    truth: Array


def labelled(folder: Path) -> Iterator[Sample]:
    K = read_camera(folder / "camera.yaml").K
    for path in sorted(folder.glob("*_labels.png")):
        rgb, depth = (path.with_name(path.name.replace("_labels", kind)) for kind in ("_rgb", "_depth"))
        yield Sample(read_rgb(rgb), read_depth(depth)[0], K, cv2.imread(str(path), cv2.IMREAD_UNCHANGED))


def synthetic(make: Callable[[np.random.Generator], list[clutter.Thing]], seeds: range) -> Iterator[Sample]:
    for rng in map(np.random.default_rng, seeds):
        rgb, depth, truth, _ = clutter.photograph(make(rng), rng)
        yield Sample(rgb, depth, clutter.K, truth)


def matched_ious(labels: Array, truth: Array) -> Array:
    """Return each true object's IoU with its segment in a one-to-one matching, or 0 if the object has no segment."""
    counts = np.zeros((int(truth.max()) + 1, int(labels.max()) + 1))
    np.add.at(counts, (truth, labels), 1)
    sizes = counts.sum(axis=1, keepdims=True)
    overlaps = (counts / np.maximum(sizes + counts.sum(axis=0) - counts, 1))[1:, 1:][sizes[1:, 0] >= MIN_PIXELS]
    best, (objects, segments) = np.zeros(len(overlaps)), linear_sum_assignment(overlaps, maximize=True)
    best[objects] = overlaps[objects, segments]
    return best


def baseline(sample: Sample, step: float = np.inf) -> Array:
    """Return the connected components above the table, cut at depth steps of more than `step` metres."""
    table = find_table(sample.rgb, sample.depth, sample.K)
    edge = cv2.morphologyEx(sample.depth, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > step
    raised = (sample.depth > 0) & (table.frame.points()[..., 2] > MIN_HEIGHT) & ~edge
    return cv2.connectedComponents(raised.view(np.uint8), connectivity=4)[1]


def scored(labels: list[Array], samples: list[Sample]) -> str:
    ious = [matched_ious(found, sample.truth) for found, sample in zip(labels, samples, strict=True)]
    return f"{np.concatenate(ious).mean():.3f}/{np.mean([one.mean() for one in ious]):.3f}"


def report(name: str, samples: list[Sample], in_full: bool = False) -> None:
    seen = [survey(sample.rgb, sample.depth, sample.K, sh.load_profile()) for sample in samples]
    objects = sum(len(matched_ious(sample.truth, sample.truth)) for sample in samples)
    found, iou = sum(len(one.things) for one in seen), scored([one.view.labels for one in seen], samples)
    print(f"{name:26}{objects:4} objects {found:4} found  IoU {iou}", flush=True)
    if in_full:
        joined, cut = (scored([baseline(sample, step) for sample in samples], samples) for step in (np.inf, DEPTH_STEP))
        segments, whole = np.array([(one.seconds["segments"], sum(one.seconds.values())) for one in seen]).T
        print(f"    connected components {joined}; cut at depth steps {cut}")
        print(f"    slowest frame: {segments.max():.2f} s to segment, {whole.max():.2f} s with grasps and maps")


def resampled(sample: Sample, rows: int, columns: int) -> Sample:
    """Keep every nth row and column. A negative step flips the image."""
    steps, last = np.array([columns, rows]), np.array(sample.depth.shape[::-1]) - 1
    centre = np.where(steps < 0, last - sample.K[:2, 2], sample.K[:2, 2]) / np.abs(steps)
    K = np.column_stack([np.diag(sample.K.diagonal()[:2] / np.abs(steps)), centre])
    rgb, depth, truth = (image[::rows, ::columns] for image in (sample.rgb, sample.depth, sample.truth))
    return Sample(rgb, depth, np.vstack([K, (0, 0, 1)]), truth)


def noisy(sample: Sample, sigma: float, dropout: float) -> Sample:
    rng = np.random.default_rng(0)
    kept = (sample.depth > 0) & (rng.random(sample.depth.shape) >= dropout)
    return replace(sample, depth=np.where(kept, rng.normal(sample.depth, sigma), 0))


def perturbed(samples: list[Sample], seed: int) -> None:
    """Report the score with each of the segmenter's float thresholds scaled at random by up to 25% either way."""
    rng = np.random.default_rng(seed)
    with ExitStack() as stack:
        for module in (facets, convexity, bodies, gaps, vessels, parts, flush_colours, fragments):
            tuned = {name: value for name, value in vars(module).items() if name.isupper() and type(value) is float}
            stack.enter_context(
                patch.multiple(module, **{name: v * rng.uniform(0.75, 1.25) for name, v in tuned.items()})
            )
        report(f"thresholds +-25%, draw {seed}", samples)


def main(data: Path, scenes: int = 10, robustness: bool = False) -> None:
    """IoU is printed as the mean over objects / the mean over frames. Times are CPU time, after a warm-up."""
    real = list(labelled(data))
    if not real:
        raise SystemExit(f"{data} holds no NAME_labels.png.")
    for sample in real:
        survey(sample.rgb, sample.depth, sample.K, sh.load_profile())
    report("real", real, in_full=True)
    seeds = range(3000, 3000 + scenes)  # the segmenter was developed on lower seeds
    report("synthetic piles of 14", list(synthetic(lambda rng: clutter.pile(rng, 14), seeds)), in_full=True)
    report("synthetic flush boxes", list(synthetic(clutter.rows, seeds)), in_full=True)
    if robustness:
        for name, steps in (("mirrored", (1, -1)), ("upside down", (-1, -1)), ("at half resolution", (2, 2))):
            report(f"real, {name}", [resampled(sample, *steps) for sample in real])
        for sigma, dropout in ((0.002, 0.0), (0.004, 0.0), (0.0, 0.05)):
            report(f"real, {1000 * sigma:g} mm, {dropout:.0%} lost", [noisy(sample, sigma, dropout) for sample in real])
        for seed in range(8):
            perturbed(real, seed)


if __name__ == "__main__":
    tyro.cli(main)
