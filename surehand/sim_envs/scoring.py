"""Judges a finished run against the simulator's ground truth."""

from dataclasses import replace
from typing import Any, Protocol

from surehand.controller.results.trace import Result
from surehand.goal import parse_goals
from surehand.robot.protocol import RobotState
from surehand.sim_envs.judging.history import History
from surehand.sim_envs.judging.judge import Verdict, judge
from surehand.sim_envs.judging.moment import Moment
from surehand.sim_envs.world import TICK

NO_VERDICT = "it cannot tell what these words mean, and the scene names no `answer` for them"


class Simulation(Protocol):
    """A simulated robot, or a simulated team."""

    @property
    def engine(self) -> str: ...
    @property
    def history(self) -> History: ...
    def state(self) -> RobotState: ...
    def truth(self) -> Moment: ...
    def settle(self) -> None: ...


def score(robot: Simulation, result: Result) -> Verdict:
    """Let the simulated world settle, then judge the result: a success, wrong, neither, or impossible to judge.

    A run is judged on what it changed, so earlier and later runs on the same robot do not count for it or against it.
    For a team, containers of the same name are one destination, and any contact between arms is a fault.
    """
    if not _is_past(robot, result):
        robot.settle()
    goals = result.goals or parse_goals(result.instruction, robot.truth().containers)
    past = robot.history.between(*result.clock) if _on_own_clock(robot, result) else ()
    reported = [step.delivered for step in result.steps]
    verdict = judge(_left_by(robot, result), result.outcome, goals, past, reported)
    if result.p_commit is None or not verdict.judged:
        return verdict
    return replace(verdict, commit_ok=bool(verdict.success and result.first_try))


def _on_own_clock(robot: Simulation, result: Result) -> bool:
    """Whether the result's times are the simulation's. Over a bridge they are not, and only one run can be judged."""
    return 0 < result.clock[1] < robot.state().time + TICK


def _is_past(robot: Simulation, result: Result) -> bool:
    return _on_own_clock(robot, result) and robot.history.acted_since(result.clock[1])


def _left_by(robot: Simulation, result: Result) -> Moment:
    return robot.history.after(result.clock[1]) if _is_past(robot, result) else robot.truth()


def summary(
    robot: Simulation, result: Result, task: str | None = None, verdict: Verdict | None = None
) -> dict[str, Any]:
    """The result of an episode and its verdict, as `run --json` prints them.

    `task` overrides the task that the certificate is checked against. It is for callers who know more than the robot
    does, for example that an earlier episode changed the table.
    """
    verdict = verdict or score(robot, result)
    status = result.certificate_status if task is None else result.certificate_status.on(task)
    claimed = replace(result, certificate_status=status).to_dict()
    calls, left = claimed.pop("calls"), _left_by(robot, result)
    of_team = {"arm_contacts": verdict.arm_contacts, "case": getattr(robot, "case", "")} if left.peers else {}
    return {
        "engine": robot.engine,
        **claimed,
        "success": verdict.success,
        "wrong": verdict.wrong,
        "judged": verdict.judged,
        "delivered": list(verdict.delivered),
        "placed": dict(verdict.placed),
        "faults": list(verdict.faults),
        "positions": left.centers(),
        "commit_ok": verdict.commit_ok,
        **of_team,
        "calls": calls,
    }


def in_words(scored: dict[str, Any]) -> str:
    """Describe the verdict in a `summary` in words."""
    verdict = "success" if scored["success"] else "wrong" if scored["wrong"] else "not done, but nothing wrong"
    if not scored["judged"]:
        verdict = f"no verdict, since {NO_VERDICT}"
    elsewhere = [f"{name} is {where}" for name, where in scored.get("placed", {}).items() if where != "in the bin"]
    in_bin = (
        [f"the bin holds {', '.join(scored['delivered']) or 'nothing'}"] if scored["delivered"] or not elsewhere else []
    )
    return "; ".join([verdict, *elsewhere, *in_bin, *scored.get("faults", ())])
