"""Fits the estimator (`Solvability`) to the labelled states from `labels.py`."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy, binary_cross_entropy_with_logits, cross_entropy

from surehand.controller.estimator.head import CORRECTION, HIDDEN, LAYERS, LINEAR, Head
from surehand.controller.estimator.judgement import judge
from surehand.controller.estimator.solvability import (
    HIDING_CLASSES,
    SEARCH_CLASSES,
    STAGES,
    Solvability,
    closed_share,
)
from surehand.evaluation.parallel import Workers, in_parallel
from surehand.robot.profile import Profile, load_profile
from surehand.skills.tool import DOUBTS
from surehand.training.labels import Bench, State, blank_model, label_episode

STEPS, LEARNING_RATE = 600, 0.02
# L2 penalties, added to the summed loss. They were chosen by cross-validation over training episodes.
CORRECTION_PENALTY, LINEAR_PENALTY = 3.0, 0.4
# The L2 penalty on the distance from the starting weights in a refit. It weighs about as much as the data that the
# shipped model was fitted to.
REFIT_PENALTY = 100.0
# The `hiding` head gets only the features that measure room to hide in. With more features it learns the scene
# generators' habits, such as that sparse tables seldom hide anything.
HIDING_FEATURES = ("hiding_tight", "hiding_medium", "hiding_roomy", "hiding_in_reach", "hiding_beneath")
INTERNAL_REVEALS = {"search", "rivals", "cause"}  # the keys of `reveals` that the internal tools use
# Cumulative shares of the seeds. Each round explores with the model that was fitted to the earlier rounds.
ROUND_SHARES = (0.12, 0.4, 1.0)
SCAN_TASKS = ("clear", "occluded", "absent", "cramped", "covered")
FIXED_CAMERA_TASKS = ("clear", "occluded", "absent")
Heads = dict[str, Head]


def train_solvability(
    path: Path, tasks: Sequence[str], seeds: int, workers: Workers, objects: Path | None = None
) -> dict[str, float]:
    """Label seeds 0 to `seeds` - 1 of each task, fit the model, and write it to `path`.

    Every second seed of `FIXED_CAMERA_TASKS` is also labelled with a fixed camera. If `objects` names a folder of
    scans, every second seed of `SCAN_TASKS` is also labelled with those objects.
    """
    episodes: list[list[State]] = []
    model = blank_model()
    for start, stop in itertools.pairwise([0, *(math.ceil(share * seeds) for share in ROUND_SHARES)]):
        bench = Bench(model.to_bytes())
        jobs = [(task, seed, bench) for seed in range(start, stop) for task in tasks]
        for seed in range(start + 1, stop, 2):
            watched = Bench(bench.estimator, settings={"profile": _with_fixed_camera(seed)})
            jobs += [(task, seed, watched) for task in FIXED_CAMERA_TASKS]
        if objects is not None:
            scans = Bench(bench.estimator, settings={"objects": objects}, true_grounder=True)
            jobs += [(task, seed, scans) for seed in range(start, stop, 2) for task in SCAN_TASKS]
        episodes += in_parallel(label_episode, jobs, workers, "Labelling")
        model = fit(episodes)
    path.parent.mkdir(parents=True, exist_ok=True)
    model.save(path)
    states = list(itertools.chain(*episodes))
    return {"episodes": len(episodes), "states": len(states), "forks": sum(bool(state.passed) for state in states)}


def _with_fixed_camera(seed: int) -> Profile:
    """Return the default profile with a fixed camera somewhere across the table."""
    profile, rng = load_profile(), np.random.default_rng(seed)
    position = rng.uniform((0.95, -0.5, 0.55), (1.2, 0.5, 1.0)).tolist()
    camera = {"position": position, "look_at": [*profile.workspace.center[:2].tolist(), 0.0]}
    return Profile.model_validate(profile.model_dump() | {"cameras": {"across": camera}})


def fit(episodes: Sequence[Sequence[State]], start: Solvability | None = None) -> Solvability:
    """Fit all four heads from scratch, or from `start` with a penalty for moving away from it."""
    torch.manual_seed(0)
    states = list(itertools.chain(*episodes))
    heads = start.heads if start else {}
    model = Solvability(*_fit_where(episodes, heads), _fit_stages(states, heads), Head.blank([], []))
    model.scaling |= start.scaling if start else {}
    model.gain = _fit_gain(episodes, model, heads)
    return model


def _fit_where(episodes: Sequence[Sequence[State]], start: Heads) -> tuple[Head, Head]:
    # The states of one episode are correlated, and a misread scene yields many states, so long episodes weigh less.
    weighted = [(state, min(1.0, 3 / len(states))) for states in episodes for state in states]
    seen = [
        (
            {k: v for k, v in s.evidence.search.items() if k not in HIDING_FEATURES[1:]},
            s.where if s.where in SEARCH_CLASSES else "unseen",
            weight,
        )
        for s, weight in weighted
        if s.evidence.odds is None  # only the embedded grounder uses the `search` head
    ]
    unseen = [
        ({k: s.evidence.search[k] for k in HIDING_FEATURES}, s.where, weight)
        for s, weight in weighted
        if s.where in HIDING_CLASSES and s.evidence.may_be_absent
    ]
    return _classifier(seen, SEARCH_CLASSES, start.get("search")), _classifier(
        unseen, HIDING_CLASSES, start.get("hiding")
    )


def _classifier(examples: Sequence[tuple[Any, ...]], classes: Sequence[str], start: Head | None) -> Head:
    rows, names, weights = ([example[column] for example in examples] for column in range(3))
    labels, weight = torch.tensor([classes.index(name) for name in names]), torch.tensor(weights)
    return fit_head(rows, classes, lambda out: cross_entropy(out, labels, reduction="none") @ weight, start)


def _fit_stages(states: Sequence[State], start: Heads) -> Head:
    forked = [state for state in states if state.passed]
    passed = torch.tensor([[float(state.passed.get(name, 0)) for name in STAGES] for state in forked])
    reached = torch.tensor([[float(name in state.passed) for name in STAGES] for state in forked])

    def loss(out: Tensor) -> Tensor:
        # A prior of one pseudo-observation for each stage, half success and half failure, keeps a stage that never
        # failed from reaching certainty.
        pseudo_counts = binary_cross_entropy_with_logits(out, torch.full_like(out, 0.5)) * len(STAGES)
        return binary_cross_entropy_with_logits(out, passed, reached, reduction="sum") + pseudo_counts

    return fit_head([state.evidence.stages or {} for state in forked], STAGES, loss, start.get("stages"))


def _fit_gain(episodes: Sequence[Sequence[State]], model: Solvability, start: Heads) -> Head:
    """Fit the `gain` head: predict `p_int` after each explored option from the prior state and its `reveals`."""
    rows, reveals, before, after = [], [], [], []
    for states in episodes:
        judged = [judge(state.evidence, model) for state in states]
        for state, now in zip(states, judged, strict=True):
            if state.reveals is not None and state.led_to is not None:
                rows.append(now.factors | state.evidence.outlook)
                reveals.append([state.reveals.get(name, 0.0) for name in DOUBTS])
                before.append(now.p_int)
                after.append(judged[_after_thinking(states, state.led_to)].p_int)
    shares, p_now, p_after = torch.tensor(reveals), torch.tensor(before), torch.tensor(after)

    def loss(out: Tensor) -> Tensor:
        expected = p_now + (1 - p_now) * closed_share(out, shares, torch)
        return binary_cross_entropy(expected.clamp(1e-5, 1 - 1e-5), p_after, reduction="sum")

    return fit_head(rows, DOUBTS, loss, start.get("gain"))


def _after_thinking(states: Sequence[State], index: int) -> int:
    """Return the state after the internal calls that follow state `index`.

    Every gate makes its internal calls before it acts again, so their gain is credited to the preceding action.
    """
    while (led_to := states[index].led_to) is not None and set(states[index].reveals or ()) & INTERNAL_REVEALS:
        index = led_to
    return index


def fit_head(
    rows: Sequence[dict[str, float]],
    outputs: Sequence[str],
    loss: Callable[[Tensor], Tensor],
    start: Head | None = None,
) -> Head:
    """Return a head fitted to minimise `loss` of its outputs on `rows`, from scratch or from `start`."""
    head = start or Head.blank(list(rows[0]), outputs)
    if not rows:
        return head
    table = torch.from_numpy(head.table(rows))
    before = {name: torch.tensor(array) for name, array in head.weights.items()}
    ranges = {"low": table.amin(dim=0), "high": table.amax(dim=0)}
    trained = {name: before[name].clone() for name in before if name.startswith(LAYERS)}
    if start is None:
        ranges |= {"mean": table.mean(dim=0), "scale": table.std(dim=0, correction=0).clamp(min=1e-4)}
        _randomise(trained)
    else:
        ranges = {"low": ranges["low"].minimum(before["low"]), "high": ranges["high"].maximum(before["high"])}
    head = replace(head, weights=before | ranges | trained)
    optimizer = torch.optim.Adam([tensor.requires_grad_() for tensor in trained.values()])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=STEPS)
    for _ in range(STEPS):
        optimizer.zero_grad()
        ((loss(head.logits(table, torch)) + _penalty(trained, before if start else None)) / len(rows)).backward()
        optimizer.step()
        schedule.step()
    return replace(head, weights={name: tensor.detach().numpy() for name, tensor in head.weights.items()})


def _randomise(weights: dict[str, Tensor]) -> None:
    """Draw each layer's weights and biases as `torch.nn.Linear` does."""
    for layer in LAYERS:
        bound = max(1, weights[f"{layer}.weight"].shape[1]) ** -0.5
        for part in "weight", "bias":
            weights[f"{layer}.{part}"].uniform_(-bound, bound)


def _penalty(weights: dict[str, Tensor], start: dict[str, Tensor] | None) -> Tensor | float:
    if start is not None:
        return REFIT_PENALTY * sum((now - start[name]).square().sum() for name, now in weights.items())
    size = {layer: weights[f"{layer}.weight"].square().sum() for layer in LAYERS}
    return LINEAR_PENALTY * size[LINEAR] + CORRECTION_PENALTY * (size[HIDDEN] + size[CORRECTION])
