"""Finds an `alpha_final` that keeps the rate of wrong outcomes below a given risk, by Learn-then-Test on episodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from surehand.calibration.risk import check_levels, fixed_sequence, rows_needed, upper_bound
from surehand.controller.gates.stored import StoredGate
from surehand.controller.results.certificate import Certificate, Trial
from surehand.controller.results.thresholds import Thresholds
from surehand.errors import InputError
from surehand.evaluation.suite import Row, Suite, unjudged
from surehand.evaluation.summary import grouped
from surehand.evaluation.tables import Cell, Column, Table
from surehand.sim_envs.tasks import CALIBRATION_SEEDS, TEST_SEEDS

# The candidate values of 1 - alpha_final, as multiples of the risk. Most episodes finish with p_right far above
# alpha_final, so alpha_final can be well below 1 - risk. The test is valid only if no outcome shapes this grid.
RISK_MULTIPLES = (1.5, 2.5, 5.0, 10.0)
MIN_ALPHA_FINAL = 0.5
AVERAGED_KEYS = ("success", "wrong", "extra_calls", "robot_seconds")


def grid(risk: float) -> list[float]:
    """Return the candidate values of `alpha_final`, from strict to lenient."""
    return list(dict.fromkeys(round(max(MIN_ALPHA_FINAL, 1 - multiple * risk), 10) for multiple in RISK_MULTIPLES))


@dataclass(frozen=True)
class Certification:
    suite: Suite
    alpha: float
    risk: float
    confidence: float
    learned: StoredGate | None = None

    @staticmethod
    def checked(
        risk: float,
        confidence: float,
        tasks: Sequence[str],
        seeds: range,
        engine: str,
        settings: dict[str, Any],
        learned: StoredGate | None = None,
        rivals: Sequence[str | StoredGate] = (),
    ) -> "Certification":
        """Validate the settings, and return the certification of the threshold gate or of the gate `learned`.

        `rivals` are other gates that play the same scenes for comparison. They have no part in the test.
        """
        check_levels(risk, confidence)
        if seeds.start < CALIBRATION_SEEDS or seeds.stop > TEST_SEEDS:
            raise InputError(
                f"Certify on seeds from {CALIBRATION_SEEDS} to {TEST_SEEDS}: lower ones fit the model, and higher "
                f"ones are kept for tests. Got {seeds.start}:{seeds.stop}."
            )
        alpha = Thresholds().but(settings.get("alpha"), None).alpha
        gates = [
            f"threshold@{alpha:.10g}/{level:.10g}"
            if learned is None
            else replace(learned, name=f"learned@{level:.10g}", thresholds=Thresholds(alpha, level), certificate=None)
            for level in grid(risk)
        ]
        suite = Suite.checked(tasks, [*gates, *rivals], seeds, engine, settings)
        if (fewest := rows_needed(0, 0, risk, confidence) or 0) > len(suite.jobs()):
            raise InputError(
                f"{len(suite.jobs())} episodes cannot certify a risk of {risk:g}: even with no wrong outcome, "
                f"it takes {fewest}. Give more --seeds, or a higher --risk."
            )
        suite.check_judged()
        return Certification(suite, alpha, risk, confidence, learned)

    def trials(self, episodes: Sequence[Row]) -> list[Trial]:
        """Summarise the suite's episodes as one trial for each candidate `alpha_final`."""
        if task := next((episode["task"] for episode in episodes if not episode["judged"]), None):
            raise unjudged(task)  # episodes with no verdict would count as not wrong
        gates = grouped(episodes, "gate")
        return [_trial(level, gates[gate]) for level, gate in zip(grid(self.risk), self.suite.gates, strict=False)]

    def certificate(self, trials: Sequence[Trial]) -> Certificate | None:
        """Return a certificate for the best `alpha_final` that passes the test, or None if no value passes.

        For the threshold gate, the best value has the fewest failures, where a wrong outcome counts as three give-ups.
        A learned gate has already traded failures against calls in training, so it gets the value nearest to the
        `alpha_final` that it was trained with.
        """
        count = fixed_sequence([trial.wrong for trial in trials], len(self.suite.jobs()), self.risk, self.confidence)
        if not count:
            return None
        if (learned := self.learned) is None:
            best = max(trials[:count], key=lambda trial: (trial.success - 2 * trial.wrong, -trial.extra_calls))
        else:
            best = min(trials[:count], key=lambda trial: abs(trial.alpha_final - learned.trained_at))
        return Certificate(
            alpha=self.alpha,
            alpha_final=best.alpha_final,
            risk=self.risk,
            confidence=self.confidence,
            tasks=self.suite.tasks,
            seeds=(self.suite.seeds.start, self.suite.seeds.stop),
            trials=tuple(trials),
            scope=self.suite.scope(),
            policy=learned.gate().policy if learned else None,
        )

    def findings(self, episodes: Sequence[Row]) -> dict[str, Any]:
        """Return the results as JSON values.

        `means` covers the rivals and the chosen `alpha_final`, or the strictest value if none passed.
        """
        trials, count, gates = self.trials(episodes), len(self.suite.jobs()), grouped(episodes, "gate")
        certificate, more = self.certificate(trials), rows_needed(trials[0].wrong, count, self.risk, self.confidence)
        chosen = self.suite.gates[grid(self.risk).index(certificate.alpha_final) if certificate else 0]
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


def _trial(alpha_final: float, episodes: Sequence[Row]) -> Trial:
    wrong, success, calls = (sum(episode[key] for episode in episodes) for key in ("wrong", "success", "extra_calls"))
    return Trial(alpha_final=alpha_final, wrong=wrong, success=success, extra_calls=round(calls / len(episodes), 4))
