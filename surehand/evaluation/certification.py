"""Finds an `alpha_final` that keeps the rate of wrong outcomes below a given risk, by Learn-then-Test on episodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from surehand.calibration.risk import check_levels, fixed_sequence, rows_needed, upper_bound
from surehand.code_digest import code_digest
from surehand.controller.gates import load_if_stored, make_gate, refuse_to_certify
from surehand.controller.gates.stored import LEARNED, StoredGate, shipped_gate
from surehand.controller.results.certificate import (
    EXTENDED_FORMAT,
    FORMAT,
    POLICY_FORMAT,
    TEAM_FORMAT,
    Certificate,
    Trial,
)
from surehand.controller.results.thresholds import Thresholds
from surehand.errors import InputError
from surehand.evaluation.suite import Row, Suite, unjudged
from surehand.evaluation.summary import grouped
from surehand.evaluation.tables import Cell, Column, Table
from surehand.evaluation.team_suite import Entrant, TeamSuite
from surehand.sim_envs.scene_tasks import SceneFile
from surehand.sim_envs.tasks import CALIBRATION_SEEDS, TEST_SEEDS
from surehand.team.gates import TeamGate
from surehand.team.scope import policy_of

# The candidate values of 1 - alpha_final, as multiples of the risk. Most episodes finish with p_right far above
# alpha_final, so alpha_final can be well below 1 - risk. The test is valid only if no outcome shapes this grid.
RISK_MULTIPLES = (1.5, 2.5, 5.0, 10.0)
MIN_ALPHA_FINAL = 0.5
# A lower risk uses the grid of this one. Above its strictest value, 0.97, `p_right` is seldom reached, so episodes
# spend their budget and give up.
MIN_GRID_RISK = 0.02
AVERAGED_KEYS = ("success", "wrong", "extra_calls", "robot_seconds")


def grid(risk: float) -> list[float]:
    """Return the candidate values of `alpha_final`, from strict to lenient."""
    risk = max(risk, MIN_GRID_RISK)
    return list(dict.fromkeys(round(max(MIN_ALPHA_FINAL, 1 - multiple * risk), 10) for multiple in RISK_MULTIPLES))


def named_gate(name: str) -> StoredGate | None:
    """Return a built-in gate or a user's `module:name` in the form that `Certification` takes; None for `threshold`."""
    refuse_to_certify(name)
    if (name := name.strip()).lower() == LEARNED:
        return replace(shipped_gate(), rule=LEARNED)
    if name.lower().endswith(".json") or isinstance(load_if_stored(name), StoredGate):
        raise InputError(
            f"--gate takes a built-in name, module:name or a folder that `surehand train` wrote, and {name} is not a "
            "folder. To name the certificate's file, use --out."
        )
    if (gate := make_gate(name)).name == "threshold":
        return None
    if gate.name.startswith("threshold@"):
        raise InputError("Certification chooses alpha_final. Give --gate threshold, and its alpha with --alpha.")
    if not gate.thresholds.alpha_final:
        raise InputError(f"The gate {gate.name} ignores alpha_final, so it cannot be certified. Choose another gate.")
    if ":" in name and code_digest(name) is None:
        raise _sourceless(name)
    return StoredGate(gate.name, rule=gate.name)


@dataclass(frozen=True)
class Certification:
    suite: Suite
    alpha: float
    risk: float
    confidence: float
    levels: Sequence[float]
    """The candidate values of `alpha_final`, from strict to lenient. The suite's first gates play them."""
    gate: StoredGate | None = None
    """The gate under test: a trained one, or one whose `rule` names it. None means `threshold`."""
    policy: str | None = None
    """The hash of the gate's weights or code, taken before the first episode."""
    rule: str | None = None
    """The built-in name or `module:name` by which the certificate names the gate."""

    @staticmethod
    def checked(
        risk: float,
        confidence: float,
        tasks: Sequence[str],
        seeds: range,
        engine: str,
        settings: dict[str, Any],
        gate: StoredGate | None = None,
        rivals: Sequence[str | StoredGate] = (),
    ) -> "Certification":
        """Validate the settings, and return the certification of the threshold gate or of `gate`.

        `rivals` are other gates that play the same scenes for comparison. They have no part in the test. An
        `alpha_final` in `settings` is the only value that is tested.
        """
        levels, settings = _checked_levels(risk, confidence, seeds, settings)
        alpha = (Thresholds() if gate is None else gate.thresholds).but(settings.get("alpha"), None).alpha
        gates = [_at_level(gate, Thresholds(alpha, level)) for level in levels]
        suite = Suite.checked(tasks, [*gates, *rivals], seeds, engine, settings, needs_server=True)
        suite = replace(suite, independent=True)
        _check_distinct(suite.tasks)
        _check_suite(suite, risk, confidence)
        policy, rule = (None, None) if gate is None else (make_gate(gate).policy, gate.rule)
        return Certification(suite, alpha, risk, confidence, levels, gate, policy, rule)

    @staticmethod
    def of_team(
        risk: float,
        confidence: float,
        tasks: Sequence[str],
        seeds: range,
        engine: str,
        settings: dict[str, Any],
        given: str | TeamGate,
        rivals: Sequence[str] = (),
    ) -> "Certification":
        """Do as `checked` does, for a team's tasks and gates. Each value of `alpha_final` costs an episode a scene."""
        levels, settings = _checked_levels(risk, confidence, seeds, settings)
        if isinstance(given, str) and given.strip().lower().endswith(".json"):
            raise InputError("--gate takes a team gate's name, module:name or folder. To name the file, use --out.")
        entrant = Entrant.of(given)
        gate, alpha = entrant.gate(), Thresholds().but(settings.get("alpha"), None).alpha
        if gate.rule is not None and ":" in gate.rule and code_digest(gate.rule) is None:
            raise _sourceless(gate.rule)
        entrants = [Entrant(f"{entrant.name}@{level:.10g}", entrant.source, None, level) for level in levels]
        suite = TeamSuite.of(tasks, [*entrants, *rivals], seeds, engine, settings)
        _check_suite(suite, risk, confidence)
        return Certification(suite, alpha, risk, confidence, levels, None, policy_of(gate), gate.rule)

    def trials(self, episodes: Sequence[Row]) -> list[Trial]:
        """Summarise the suite's episodes as one trial for each candidate `alpha_final`."""
        if task := next((episode["task"] for episode in episodes if not episode["judged"]), None):
            raise unjudged(task)  # episodes with no verdict would count as not wrong
        gates = grouped(episodes, "gate")
        return [_trial(level, gates[gate]) for level, gate in zip(self.levels, self.suite.gates, strict=False)]

    def certificate(self, trials: Sequence[Trial]) -> Certificate | None:
        """Return a certificate for the best `alpha_final` that passes the test, or None if no value passes.

        For a gate of rules, the best value has the fewest failures, where a wrong outcome counts as three give-ups.
        A learned gate has already traded failures against calls in training, so it gets the value nearest to the
        `alpha_final` that it was trained with.
        """
        count = fixed_sequence([trial.wrong for trial in trials], len(self.suite.jobs()), self.risk, self.confidence)
        if not count:
            return None
        gate, cost = self.gate, self.suite.settings.get("operator_cost") or None
        if gate is None or gate.policy is None:
            best = max(trials[:count], key=lambda trial: (trial.success - 2 * trial.wrong, -trial.extra_calls))
        else:
            best = min(trials[:count], key=lambda trial: abs(trial.alpha_final - gate.trained_at))
        scope = self.suite.scope()
        version = POLICY_FORMAT if scope.learned_policy else EXTENDED_FORMAT if self.rule or cost else FORMAT
        return Certificate(
            version=TEAM_FORMAT if isinstance(self.suite, TeamSuite) else version,
            alpha=self.alpha,
            alpha_final=best.alpha_final,
            risk=self.risk,
            confidence=self.confidence,
            tasks=tuple(task.certified_name if isinstance(task, SceneFile) else task for task in self.suite.tasks),
            seeds=(self.suite.seeds.start, self.suite.seeds.stop),
            trials=tuple(trials),
            scope=scope,
            policy=self.policy,
            gate=self.rule,
            operator_cost=cost,
        )

    def findings(self, episodes: Sequence[Row]) -> dict[str, Any]:
        """Return the results as JSON values.

        `means` covers the rivals and the chosen `alpha_final`, or the strictest value if none passed.
        """
        trials, count, gates = self.trials(episodes), len(self.suite.jobs()), grouped(episodes, "gate")
        certificate, more = self.certificate(trials), rows_needed(trials[0].wrong, count, self.risk, self.confidence)
        chosen = self.suite.gates[self.levels.index(certificate.alpha_final) if certificate else 0]
        return {
            "alpha_final": certificate.alpha_final if certificate else None,
            "passed": certificate.passed if certificate else [],
            "episodes": count,
            "episodes_needed": None if more is None else count + more,
            "trials": [trial.model_dump() for trial in trials],
            "means": {
                gate: {key: sum(episode[key] for episode in gates[gate]) / count for key in AVERAGED_KEYS}
                for gate in (chosen, *self.suite.gates[len(trials) :])
            },
        }


def trials_table(trials: Sequence[Trial], count: int, confidence: float, passed: Sequence[float]) -> Table:
    columns = [Column("alpha_final", "g"), Column("wrong"), Column("upper bound", ".2%"), Column("success", ".1%")]
    columns += [Column("extra calls", ".2f"), Column("certified")]
    rows: list[list[Cell]] = []
    for t in trials:
        bound = upper_bound(t.wrong, count, confidence)
        rows.append([t.alpha_final, t.wrong, bound, t.success / count, t.extra_calls, t.alpha_final in passed])
    return Table("trials", f"Certification on {count} episodes", columns, rows)


def _checked_levels(risk: float, confidence: float, seeds: range, settings: Row) -> tuple[list[float], Row]:
    """Check the test's own settings. Return the values of `alpha_final` to test, and the settings without it."""
    check_levels(risk, confidence)
    if seeds.start < CALIBRATION_SEEDS or seeds.stop > TEST_SEEDS:
        raise InputError(
            f"Certify on seeds from {CALIBRATION_SEEDS} to {TEST_SEEDS}: lower ones fit the model, and higher "
            f"ones are kept for tests. Got {seeds.start}:{seeds.stop}."
        )
    others = dict(settings)
    only = others.pop("alpha_final", None)
    return grid(risk) if only is None else [Thresholds(alpha_final=only).alpha_final], others


def _check_suite(suite: Suite, risk: float, confidence: float) -> None:
    if (fewest := rows_needed(0, 0, risk, confidence) or 0) > len(suite.jobs()):
        raise InputError(
            f"{len(suite.jobs())} episodes cannot certify a risk of {risk:g}: even with no wrong outcome, "
            f"it takes {fewest}. Give more --seeds, or a higher --risk."
        )
    suite.check_judged()


def _sourceless(name: str) -> InputError:
    return InputError(f"{name} has no source file by which a certificate could know it. Define it in a file.")


def _at_level(gate: StoredGate | None, thresholds: Thresholds) -> str | StoredGate:
    level = f"{thresholds.alpha_final:.10g}"
    if gate is None:
        return f"threshold@{thresholds.alpha:.10g}/{level}"
    return replace(gate, name=f"{gate.rule or LEARNED}@{level}", thresholds=thresholds, certificate=None)


def _check_distinct(tasks: Sequence[str]) -> None:
    """Refuse two files of one scene, whose episodes would be the same and would count twice."""
    first: dict[str, str] = {}
    for task in tasks:
        if isinstance(task, SceneFile) and first.setdefault(task.digest, task) != task:
            raise InputError(f"{first[task.digest]} and {task} hold the same scene. Leave one of them out.")


def _trial(alpha_final: float, episodes: Sequence[Row]) -> Trial:
    wrong, success, calls = (sum(episode[key] for episode in episodes) for key in ("wrong", "success", "extra_calls"))
    return Trial(alpha_final=alpha_final, wrong=wrong, success=success, extra_calls=round(calls / len(episodes), 4))
