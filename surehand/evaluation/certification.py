"""Learn-then-Test over whole episodes: which `alpha_final` keeps the rate of wrong outcomes under a risk."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from surehand.calibration.risk import check_levels, fixed_sequence, rows_needed
from surehand.controller.certificate import Certificate, Trial
from surehand.controller.gates.base import Thresholds
from surehand.errors import InputError
from surehand.evaluation.journal import Journal
from surehand.evaluation.suite import Row, Suite
from surehand.evaluation.summary import grouped
from surehand.sim_envs.tasks import CALIBRATION_SEEDS, TEST_SEEDS

# 1 - alpha_final, as multiples of the risk. Most episodes finish far surer than alpha_final, so it can be well below
# 1 - risk. The grid depends on the risk alone, because the test is valid only if no outcome shapes it.
MULTIPLES = (1.5, 2.5, 5.0, 10.0)
LEAST = 0.5


def grid(risk: float) -> list[float]:
    """From strict to lenient."""
    return list(dict.fromkeys(round(max(LEAST, 1 - multiple * risk), 10) for multiple in MULTIPLES))


@dataclass(frozen=True)
class Certification:
    suite: Suite
    alpha: float
    risk: float
    confidence: float

    @staticmethod
    def checked(
        risk: float,
        confidence: float,
        tasks: Sequence[str],
        seeds: range,
        engine: str,
        settings: dict[str, Any],
        workers: int | None,
    ) -> "Certification":
        check_levels(risk, confidence)
        if seeds.start < CALIBRATION_SEEDS or seeds.stop > TEST_SEEDS:
            raise InputError(
                f"Certify on seeds from {CALIBRATION_SEEDS} to {TEST_SEEDS}: lower ones fit the model, and higher ones "
                f"are kept for tests. Got {seeds.start}:{seeds.stop}."
            )
        alpha = Thresholds().but(settings.get("alpha"), None).alpha
        gates = [f"threshold@{alpha:.10g}/{alpha_final:.10g}" for alpha_final in grid(risk)]
        suite = Suite.checked(tasks, gates, seeds, engine, settings, workers)
        if (fewest := rows_needed(0, 0, risk, confidence) or 0) > len(suite.jobs()):
            raise InputError(
                f"{len(suite.jobs())} episodes cannot certify a risk of {risk:g}: even with no wrong one it takes "
                f"{fewest}. Give more --seeds, or a higher --risk."
            )
        return Certification(suite, alpha, risk, confidence)

    def trials(self, journal: Journal | None = None) -> list[Trial]:
        gates = grouped(self.suite.run(journal), "gate")
        return [_trial(level, gates[gate]) for level, gate in zip(grid(self.risk), self.suite.gates, strict=True)]

    def certificate(self, trials: Sequence[Trial]) -> Certificate | None:
        """Of the settings that pass, the one with the fewest episodes that gave up or, thrice as bad, ended wrong."""
        count = fixed_sequence([trial.wrong for trial in trials], len(self.suite.jobs()), self.risk, self.confidence)
        if not count:
            return None
        best = max(trials[:count], key=lambda trial: (trial.success - 2 * trial.wrong, -trial.extra_calls))
        return Certificate(
            alpha=self.alpha,
            alpha_final=best.alpha_final,
            risk=self.risk,
            confidence=self.confidence,
            tasks=self.suite.tasks,
            seeds=(self.suite.seeds.start, self.suite.seeds.stop),
            trials=tuple(trials),
            scope=self.suite.scope(),
        )


def _trial(alpha_final: float, episodes: Sequence[Row]) -> Trial:
    wrong, success, calls = (sum(episode[key] for episode in episodes) for key in ("wrong", "success", "extra_calls"))
    return Trial(alpha_final=alpha_final, wrong=wrong, success=success, extra_calls=round(calls / len(episodes), 4))
