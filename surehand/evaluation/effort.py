"""Judges one episode's calls against the reference estimator q; see `reference.py`."""

from surehand.controller.episode import Episode
from surehand.controller.estimator.assessment import Assessment
from surehand.controller.gates.actions import GATHERING_ACTIONS, Action
from surehand.controller.gates.decision import Choice
from surehand.controller.results.trace import Result
from surehand.evaluation.reference import q
from surehand.skills.registry import PICKING_TOOLS
from surehand.skills.tool import Option

HIGH_Q, LOW_Q = 0.98, 0.90  # an extra call is needless from the first value up; a commit is hasty below the second
MIN_Q_RISE = 0.01  # an internal call that raises q by less than this was useless


def judged(result: Result, under_thinking: int) -> dict[str, float | None]:
    """Count the episode's four kinds of misjudged effort, and give q at its first commit."""
    after = [*(call.assessment for call in result.calls[1:]), result.assessment]
    ran = [(call, then) for call, then in zip(result.calls, after, strict=False) if call.result.ran and then]
    thoughts = [q(then) - q(call.assessment) for call, then in ran if call.kind == "internal"]
    # Place does not count, because the gate had already chosen it with the lift before.
    acts = [q(call.assessment) for call, _ in ran if call.phase == "gather" and call.tool != "Place"]
    at_commit = q(committed) if (committed := commit_of(result)) else None
    return {
        "over_acting": sum(before >= HIGH_Q for before in acts),
        "under_acting": int(at_commit is not None and at_commit < LOW_Q),
        "over_thinking": sum(rise < MIN_Q_RISE for rise in thoughts),
        "under_thinking": under_thinking,
        "q_commit": at_commit,
    }


def commit_of(result: Result) -> Assessment | None:
    """Return the assessment behind the first decision to finish, or None if there was no such decision."""
    for call in result.calls:
        if call.phase == "commit" or (call.phase == "prepare" and call.tool in PICKING_TOOLS):
            return call.assessment
    return result.assessment if result.outcome == "absent" else None


def under_thinks(episode: Episode, choice: Choice) -> bool:
    """Return whether `choice` is an external call although internal calls would have been enough to commit."""
    offered = episode.decision().offered
    external = isinstance(choice, Option) or (
        choice in GATHERING_ACTIONS and choice in offered and choice != Action.PLACE
    )
    if not external or Action.THINK not in offered or q(episode.assessment) >= LOW_Q:
        return False
    fork = episode.fork(same_robot=True)  # internal calls never use the robot
    while fork.result is None and Action.THINK in fork.decision().offered:
        fork.step(Action.THINK)
    return q(fork.assessment) >= LOW_Q
