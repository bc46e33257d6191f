"""The reward of a training episode."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass, replace

from surehand.controller.results.trace import Result
from surehand.errors import InputError, pick
from surehand.plugins import own_part
from surehand.sim_envs.gym_env import MESSAGE_SECONDS, SUCCESS_REWARD, SUCCESS_SECONDS, WRONG_REWARD
from surehand.sim_envs.truth import Verdict
from surehand.team.result import TeamResult

REWARDS = ("time", "otc", "outcome")


@dataclass(frozen=True)
class Reward:
    """`time` charges for robot seconds, `otc` for extra calls, and `outcome` for nothing. docs/training.md has each."""

    name: str
    """One of `REWARDS`, or the `module:name` of a function of (result, verdict)."""
    success_seconds: float = SUCCESS_SECONDS
    otc_c: float = 4.0
    toll: float = 0.1

    def of(self, result: Result, verdict: Verdict, operator_cost: float = 0.0) -> float:
        if self.name not in REWARDS:
            return _checked(self.name, _own(self.name)(result, verdict))
        success, penalty, calls = SUCCESS_REWARD * verdict.success, WRONG_REWARD * verdict.wrong, result.extra_calls
        if self.name == "time":
            seconds = result.robot_seconds + operator_cost * result.questions
            talk = MESSAGE_SECONDS * result.messages if isinstance(result, TeamResult) else 0.0
            return success + penalty - (seconds + talk) / self.success_seconds
        if self.name == "otc":  # the penalty for a wrong outcome is not scaled, because more calls would then reduce it
            return success * math.cos(calls * math.pi / (2 * calls + self.otc_c)) + penalty - self.toll * calls
        return success + penalty

    def had_it_succeeded(self, result: Result, verdict: Verdict, operator_cost: float = 0.0) -> float:
        """Return the reward of the same calls with a successful outcome, which therefore reflects the effort alone."""
        return self.of(result, replace(verdict, success=True, wrong=False), operator_cost)


def reward_name(text: str) -> str:
    """Return the canonical spelling of a built-in reward, or else a user's `module:name` once it has been checked."""
    if ":" not in text:
        return pick("reward", text, REWARDS)
    _own(text)
    return text.strip()


def _own(name: str) -> Callable[[Result, Verdict], object]:
    return own_part("reward", name, ("result", "verdict"))


def _checked(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise InputError(f"The reward {name} must return one finite number for every episode, not {value!r}.")
    return float(value)
