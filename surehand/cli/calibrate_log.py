"""`surehand calibrate gate --log`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from surehand.cli.output import print_json

if TYPE_CHECKING:
    from surehand.calibration.threshold import Threshold
    from surehand.evaluation.logs import Log


def certify_log(path: Path, risk: float, confidence: float, as_json: bool) -> None:
    from surehand.calibration.threshold import certify, looks_reversed
    from surehand.evaluation.logs import read_log

    log = read_log(path)
    found = certify(log.scores, log.successes, risk, confidence)
    notes = list(log.notes)
    if looks_reversed(log.scores, log.successes):
        notes.append("Higher scores fail more often here. If lower means surer, negate the scores.")
    read = f"Rows: {found.rows}" + (f" from {log.runs.found} runs" if log.runs else "")
    verdict = _shortfall(found) if found.alpha is None else [*_promise(found), *_use(found, log)]
    lines = [f"{read}. Failures: {found.failures}.", *notes, *verdict]
    print("\n".join(lines), file=sys.stderr if as_json else sys.stdout)
    if as_json:
        summary = asdict(found) | {
            "accepted_share": found.accepted_share,
            "bound": None if found.alpha is None else found.risk,
            "gate": _gate(found, log),
            "runs": asdict(log.runs) if log.runs else None,
            "notes": notes,
        }
        print_json(summary)


def _promise(found: "Threshold") -> list[str]:
    return [
        f"alpha = {found.alpha!r}",
        f"It accepts {found.accepted_share:.1%} of the rows: {found.accepted}, of which {found.accepted_failures} "
        f"failed ({found.accepted_failures / found.accepted:.2%}).",
        f"With {_percent(found.confidence)} confidence, at most {_percent(found.risk)} of picks like these fail when "
        "their score is at least alpha.",
    ]


def _use(found: "Threshold", log: "Log") -> list[str]:
    if log.runs is None:
        return [f"Use: act when score >= {found.alpha!r}; otherwise look again or hand over."]
    gate = _gate(found, log)
    lines = [f"Use: --gate {gate}" if gate else f"Use: --alpha-final {found.alpha!r}"]
    if found.accepted < found.rows:
        lines.append(
            "That gate gathers more information in runs that scored below alpha, and this log cannot say how those "
            "runs would end. Label new runs under the new gate, in a new folder, and certify them."
        )
    return lines


def _gate(found: "Threshold", log: "Log") -> str | None:
    """Return the runs' gate with `alpha` as its alpha_final. None unless every run used the same `threshold` gate."""
    starts = {gate.rpartition("/")[0] for gate in log.runs.gates} if log.runs else set()
    if found.alpha is None or len(starts) != 1 or not (start := starts.pop()).startswith("threshold@"):
        return None
    return f"{start}/{found.alpha!r}"


def _shortfall(found: "Threshold") -> list[str]:
    from surehand.calibration.risk import rows_needed

    if found.rows_needed is None:
        advice = (
            "At the failure rates seen, more rows will not help: even the highest scores fail too often. "
            "Raise --risk, or improve the score or the picks."
        )
        if (fewest := rows_needed(0, 0, found.risk, found.confidence) or 0) > found.rows:
            advice += f" A log this short may mislead, though: even a log with no failure needs {fewest} rows."
    else:
        proviso = "they fail as often as these did" if found.failures else "none of them fails"
        advice = f"More rows needed: about {found.rows_needed}, if {proviso}."
    levels = f"a risk of {_percent(found.risk)} with {_percent(found.confidence)} confidence"
    return [f"No threshold can be certified for {levels}.", advice]


def _percent(share: float) -> str:
    return f"{100 * share:.10g}%"
