"""Judges one episode's calls against the reference estimator q."""

from surehand.controller.episode import Episode
from surehand.controller.estimator.assessment import Assessment
from surehand.controller.gates.actions import GATHERING, Action
from surehand.controller.gates.decision import Choice
from surehand.controller.results.trace import Result
from surehand.evaluation.reference import q
from surehand.skills.tool import Option

HIGH, LOW = 0.98, 0.90
RISE = 0.01  # a smaller change of q is none


def judged(result: Result, under_thinking: int) -> dict[str, float | None]:
    """How often the episode erred in each of the four ways, and q at its commit."""
    after = [*(call.assessment for call in result.calls[1:]), result.assessment]
    ran = [(call, then) for call, then in zip(result.calls, after, strict=False) if call.result.ran and then]
    thoughts = [q(then) - q(call.assessment) for call, then in ran if call.kind == "internal"]
    # Setting a thing down is no choice: the lift before it was.
    acts = [q(call.assessment) for call, _ in ran if call.phase == "gather" and call.tool != "Place"]
    at_commit = q(committed) if (committed := commit_of(result)) else None
    return {
        "over_acting": sum(before >= HIGH for before in acts),
        "under_acting": int(at_commit is not None and at_commit < LOW),
        "over_thinking": sum(rise < RISE for rise in thoughts),
        "under_thinking": under_thinking,
        "q_commit": at_commit,
    }


def commit_of(result: Result) -> Assessment | None:
    """What the first decision to finish was based on."""
    for call in result.calls:
        if call.phase == "commit" or (call.phase, call.tool) == ("prepare", "PickUp"):
            return call.assessment
    return result.assessment if result.outcome == "absent" else None


def under_thinks(episode: Episode, choice: Choice) -> bool:
    """Whether this is an external call where thinking would have been enough to commit."""
    offered = episode.decision().offered
    external = isinstance(choice, Option) or (choice in GATHERING and choice in offered and choice != Action.PLACE)
    if not external or Action.THINK not in offered or q(episode.assessment) >= LOW:
        return False
    fork = episode.fork(same_robot=True)  # thinking leaves the robot alone
    while fork.result is None and Action.THINK in fork.decision().offered:
        fork.step(Action.THINK)
    return q(fork.assessment) >= LOW
