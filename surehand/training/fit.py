"""Fits the solvability model to fork labels."""

import itertools
import math
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy, binary_cross_entropy_with_logits, cross_entropy

from surehand.controller.assessment import judge
from surehand.controller.solvability import SEEN, STAGES, UNSEEN, Head, Solvability, closed_share
from surehand.evaluation.parallel import in_parallel
from surehand.skills.contract import DOUBTS
from surehand.training.labels import State, blank_model, label_episode

STEPS, LEARNING_RATE = 600, 0.02
# Squared-weight penalties, against the summed loss: chosen by cross-validation over training episodes.
CORRECTION_PRIOR, LINEAR_PRIOR = 3.0, 0.4
# Whether an unseen target is hidden or missing is judged by the room for hiding alone. Told more, the model learns
# the generators' habits, such as that sparse tables seldom hide anything.
HIDING = ("hiding_tight", "hiding_medium", "hiding_roomy", "hiding_in_reach", "hiding_beneath")
THOUGHTS = {"search", "rivals", "cause"}  # what the internal tools settle
ROUNDS = (0.12, 0.4, 1.0)  # shares of the seeds; each round explores under the model fitted to the rounds before it


def train_solvability(path: Path, tasks: Sequence[str], seeds: int, workers: int | None) -> dict[str, float]:
    """Label seeds 0 to `seeds` - 1 of each task, fit the model, and write it to `path`."""
    episodes: list[list[State]] = []
    model = blank_model()
    with tempfile.TemporaryDirectory() as folder:
        for start, stop in itertools.pairwise([0, *(math.ceil(share * seeds) for share in ROUNDS)]):
            explorer = Path(folder) / f"{start}.safetensors"
            model.save(explorer)
            jobs = [(task, seed, explorer) for seed in range(start, stop) for task in tasks]
            episodes += in_parallel(label_episode, jobs, workers, "Labelling")
            model = fit(episodes)
    path.parent.mkdir(parents=True, exist_ok=True)
    model.save(path)
    states = list(itertools.chain(*episodes))
    return {"episodes": len(episodes), "states": len(states), "forks": sum(bool(state.passed) for state in states)}


def fit(episodes: Sequence[Sequence[State]]) -> Solvability:
    torch.manual_seed(0)
    states = list(itertools.chain(*episodes))
    model = Solvability(*_fit_where(episodes), _fit_stages(states), Head([], []))
    model.gain = _fit_gain(episodes, model)
    return model.eval()


def _fit_where(episodes: Sequence[Sequence[State]]) -> tuple[Head, Head]:
    # The states of one episode are far from independent, and a misread scene yields many: long episodes count less.
    weighted = [(state, min(1.0, 3 / len(states))) for states in episodes for state in states]
    seen = [
        (
            {k: v for k, v in s.evidence.search.items() if k not in HIDING[1:]},
            s.where if s.where in SEEN else "unseen",
            weight,
        )
        for s, weight in weighted
    ]
    unseen = [
        ({k: s.evidence.search[k] for k in HIDING}, s.where, weight)
        for s, weight in weighted
        if s.where in UNSEEN and s.evidence.may_be_absent
    ]
    return _classifier(seen, SEEN), _classifier(unseen, UNSEEN)


def _classifier(examples: Sequence[tuple[dict[str, float], str, float]], classes: Sequence[str]) -> Head:
    rows, names, weights = zip(*examples, strict=True)
    labels, weight = torch.tensor([classes.index(name) for name in names]), torch.tensor(weights)
    return trained(rows, classes, lambda out: cross_entropy(out, labels, reduction="none") @ weight)


def _fit_stages(states: Sequence[State]) -> Head:
    forked = [state for state in states if state.passed]
    passed = torch.tensor([[float(state.passed.get(name, 0)) for name in STAGES] for state in forked])
    reached = torch.tensor([[float(name in state.passed) for name in STAGES] for state in forked])

    def loss(out: Tensor) -> Tensor:
        # One imagined failure and one success for each stage keep a stage that never failed short of certainty.
        imagined = binary_cross_entropy_with_logits(out, torch.full_like(out, 0.5)) * len(STAGES)
        return binary_cross_entropy_with_logits(out, passed, reached, reduction="sum") + imagined

    return trained([state.evidence.stages or {} for state in forked], STAGES, loss)


def _fit_gain(episodes: Sequence[Sequence[State]], model: Solvability) -> Head:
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

    return trained(rows, DOUBTS, loss)


def _after_thinking(states: Sequence[State], index: int) -> int:
    """Every gate thinks before it acts again, so what thinking then makes of a result belongs to that result."""
    while (led_to := states[index].led_to) is not None and set(states[index].reveals or ()) & THOUGHTS:
        index = led_to
    return index


def trained(rows: Sequence[dict[str, float]], outputs: Sequence[str], loss: Callable[[Tensor], Tensor]) -> Head:
    head = Head(list(rows[0]), outputs)
    table = head.table(rows)
    head.adapt_to(table)
    optimizer = torch.optim.Adam(head.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=STEPS)
    for _ in range(STEPS):
        prior = LINEAR_PRIOR * head.linear.weight.square().sum()
        prior = prior + CORRECTION_PRIOR * sum(p.square().sum() for p in head.correction.parameters() if p.ndim > 1)
        optimizer.zero_grad()
        ((loss(head(table)) + prior) / len(rows)).backward()
        optimizer.step()
        schedule.step()
    return head
