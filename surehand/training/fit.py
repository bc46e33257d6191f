"""Fits the solvability model to fork labels."""

import copy
import itertools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy, binary_cross_entropy_with_logits, cross_entropy

from surehand.controller.estimator.assessment import judge
from surehand.controller.estimator.solvability import SEEN, STAGES, UNSEEN, Head, Solvability, closed_share
from surehand.evaluation.parallel import Workers, in_parallel
from surehand.skills.tool import DOUBTS
from surehand.training.labels import Bench, State, blank_model, label_episode

STEPS, LEARNING_RATE = 600, 0.02
# Squared-weight penalties, against the summed loss: chosen by cross-validation over training episodes.
CORRECTION_PRIOR, LINEAR_PRIOR = 3.0, 0.4
# In a refit, on the distance from the start: of the order of the evidence that the shipped model was fitted to.
STAYING_PRIOR = 100.0
# Whether an unseen target is hidden or missing is judged by the room for hiding alone. Told more, the model learns
# the generators' habits, such as that sparse tables seldom hide anything.
HIDING = ("hiding_tight", "hiding_medium", "hiding_roomy", "hiding_in_reach", "hiding_beneath")
THOUGHTS = {"search", "rivals", "cause"}  # what the internal tools settle
ROUNDS = (0.12, 0.4, 1.0)  # shares of the seeds; each round explores under the model fitted to the rounds before it
AMONG_SCANS = ("clear", "occluded", "absent", "cramped", "covered")
Heads = dict[str, Head]


def train_solvability(
    path: Path, tasks: Sequence[str], seeds: int, workers: Workers, objects: Path | None = None
) -> dict[str, float]:
    """Label seeds 0 to `seeds` - 1 of each task, fit the model, and write it to `path`.

    With `objects`, a folder of scans, some of those seeds are labelled among them too.
    """
    episodes: list[list[State]] = []
    model = blank_model()
    for start, stop in itertools.pairwise([0, *(math.ceil(share * seeds) for share in ROUNDS)]):
        bench = Bench(model.to_bytes())
        jobs = [(task, seed, bench) for seed in range(start, stop) for task in tasks]
        if objects is not None:
            scans = Bench(bench.estimator, settings={"objects": objects}, told=True)
            jobs += [(task, seed, scans) for seed in range(start, stop, 2) for task in AMONG_SCANS]
        episodes += in_parallel(label_episode, jobs, workers, "Labelling")
        model = fit(episodes)
    path.parent.mkdir(parents=True, exist_ok=True)
    model.save(path)
    states = list(itertools.chain(*episodes))
    return {"episodes": len(episodes), "states": len(states), "forks": sum(bool(state.passed) for state in states)}


def fit(episodes: Sequence[Sequence[State]], start: Solvability | None = None) -> Solvability:
    """From nothing; or from `start`, which it leaves only as far as the labels demand."""
    torch.manual_seed(0)
    states = list(itertools.chain(*episodes))
    heads: Heads = dict(start.named_children()) if start else {}  # type: ignore[arg-type]
    model = Solvability(*_fit_where(episodes, heads), _fit_stages(states, heads), Head([], []))
    model.scaling |= start.scaling if start else {}
    model.gain = _fit_gain(episodes, model, heads)
    return model.eval()


def _fit_where(episodes: Sequence[Sequence[State]], start: Heads) -> tuple[Head, Head]:
    # The states of one episode are far from independent, and a misread scene yields many: long episodes count less.
    weighted = [(state, min(1.0, 3 / len(states))) for states in episodes for state in states]
    seen = [
        (
            {k: v for k, v in s.evidence.search.items() if k not in HIDING[1:]},
            s.where if s.where in SEEN else "unseen",
            weight,
        )
        for s, weight in weighted
        if s.evidence.odds is None  # any other grounder's odds come from its identity map
    ]
    unseen = [
        ({k: s.evidence.search[k] for k in HIDING}, s.where, weight)
        for s, weight in weighted
        if s.where in UNSEEN and s.evidence.may_be_absent
    ]
    return _classifier(seen, SEEN, start.get("search")), _classifier(unseen, UNSEEN, start.get("hiding"))


def _classifier(examples: Sequence[tuple[Any, ...]], classes: Sequence[str], start: Head | None) -> Head:
    rows, names, weights = ([example[column] for example in examples] for column in range(3))
    labels, weight = torch.tensor([classes.index(name) for name in names]), torch.tensor(weights)
    return trained(rows, classes, lambda out: cross_entropy(out, labels, reduction="none") @ weight, start)


def _fit_stages(states: Sequence[State], start: Heads) -> Head:
    forked = [state for state in states if state.passed]
    passed = torch.tensor([[float(state.passed.get(name, 0)) for name in STAGES] for state in forked])
    reached = torch.tensor([[float(name in state.passed) for name in STAGES] for state in forked])

    def loss(out: Tensor) -> Tensor:
        # One imagined failure and one success for each stage keep a stage that never failed short of certainty.
        imagined = binary_cross_entropy_with_logits(out, torch.full_like(out, 0.5)) * len(STAGES)
        return binary_cross_entropy_with_logits(out, passed, reached, reduction="sum") + imagined

    return trained([state.evidence.stages or {} for state in forked], STAGES, loss, start.get("stages"))


def _fit_gain(episodes: Sequence[Sequence[State]], model: Solvability, start: Heads) -> Head:
    """Regress the fitted `p_int` after each explored option on the state before it and on what the option reveals."""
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
        expected = p_now + (1 - p_now) * closed_share(out, shares)
        return binary_cross_entropy(expected.clamp(1e-5, 1 - 1e-5), p_after, reduction="sum")

    return trained(rows, DOUBTS, loss, start.get("gain"))


def _after_thinking(states: Sequence[State], index: int) -> int:
    """Every gate thinks before it acts again, so what thinking then makes of a result belongs to that result."""
    while (led_to := states[index].led_to) is not None and set(states[index].reveals or ()) & THOUGHTS:
        index = led_to
    return index


def trained(
    rows: Sequence[dict[str, float]],
    outputs: Sequence[str],
    loss: Callable[[Tensor], Tensor],
    start: Head | None = None,
) -> Head:
    head = Head(list(rows[0]), outputs) if start is None else copy.deepcopy(start)
    if not rows:
        return head
    table = head.table(rows)
    if start is None:
        head.adapt_to(table)
    else:
        head.low, head.high = head.low.minimum(table.amin(dim=0)), head.high.maximum(table.amax(dim=0))
    optimizer = torch.optim.Adam(head.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=STEPS)
    for _ in range(STEPS):
        optimizer.zero_grad()
        ((loss(head(table)) + _prior(head, start)) / len(rows)).backward()
        optimizer.step()
        schedule.step()
    return head


def _prior(head: Head, start: Head | None) -> Tensor | float:
    if start is not None:
        pairs = zip(head.parameters(), start.parameters(), strict=True)
        return STAYING_PRIOR * sum((now - then.detach()).square().sum() for now, then in pairs)
    correction = sum(p.square().sum() for p in head.correction.parameters() if p.ndim > 1)
    return LINEAR_PRIOR * head.linear.weight.square().sum() + CORRECTION_PRIOR * correction
