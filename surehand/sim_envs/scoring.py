"""Judges a finished episode against the simulator's ground truth."""

from dataclasses import replace
from typing import Any

from surehand.controller.results.trace import Result
from surehand.instruction import parse
from surehand.sim_envs.sim_robot import SimRobot
from surehand.sim_envs.truth import Verdict

SETTLE_INTERVAL = 0.3  # seconds between checks that the objects have come to rest
MAX_SETTLE_CHECKS = 10
NO_VERDICT = "it cannot tell what these words mean, and the scene names no `answer` for them"


def score(robot: SimRobot, result: Result) -> Verdict:
    """Let the simulated world settle, then judge the result: a success, wrong, neither, or impossible to judge."""
    for _ in range(MAX_SETTLE_CHECKS):
        robot.wait(SETTLE_INTERVAL)
        if robot.truth().at_rest:
            break
    return robot.truth().judge(result.outcome, parse(result.instruction))


def summary(robot: SimRobot, result: Result, task: str | None = None, verdict: Verdict | None = None) -> dict[str, Any]:
    """The result of an episode and its verdict, as `run --json` prints them.

    `task` overrides the task that the certificate is checked against. It is for callers who know more than the robot
    does, for example that an earlier episode changed the table.
    """
    verdict = verdict or score(robot, result)
    status = result.certificate_status if task is None else result.certificate_status.on(task)
    claimed = replace(result, certificate_status=status).to_dict()
    calls = claimed.pop("calls")
    return {
        "engine": robot.engine,
        **claimed,
        "success": verdict.success,
        "wrong": verdict.wrong,
        "judged": verdict.judged,
        "delivered": list(verdict.delivered),
        "commit_ok": None if result.p_commit is None or not verdict.judged else verdict.success and result.first_try,
        "calls": calls,
    }


def in_words(scored: dict[str, Any]) -> str:
    """Describe the verdict in a `summary` in words."""
    verdict = "success" if scored["success"] else "wrong" if scored["wrong"] else "not done, but nothing wrong"
    if not scored["judged"]:
        verdict = f"no verdict, since {NO_VERDICT}"
    return f"{verdict}; the bin holds {', '.join(scored['delivered']) or 'nothing'}"
