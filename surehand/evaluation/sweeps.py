"""Groups gates into curves, by their names. A curve is one rule at several settings."""

import re
from collections.abc import Iterable

from surehand.controller.gates import NUMBER_PATTERN


def sweeps(gates: Iterable[str]) -> dict[str, dict[str, str]]:
    """Return the curves by title. Each maps two or more gates to their settings, in rising order."""
    counts, pairs = {}, {}
    for gate in gates:
        if found := re.fullmatch(r"fixed-(\d+)", gate):
            counts[gate] = found[1]
        elif found := re.fullmatch(rf"threshold@{NUMBER_PATTERN}(?:/{NUMBER_PATTERN})?", gate):
            pairs[gate] = (found[1], found[2])
    curves: dict[str, dict[str, str]] = {}
    # A threshold gate joins the first curve that it can share with another gate.
    for swept in (("alpha", None), (None, "alpha_final"), ("alpha", "alpha_final")):
        groups: dict[str, dict[str, str]] = {}
        for gate, values in pairs.items():
            parts = [(name, value) for name, value in zip(swept, values, strict=True) if value is not None]
            title = "threshold@" + "/".join(name or value for name, value in parts) + " sweep"
            groups.setdefault(title, {})[gate] = "/".join(value for name, value in parts if name)
        curves |= {title: group for title, group in groups.items() if len(group) > 1 and all(group.values())}
        pairs = {gate: values for gate, values in pairs.items() if not any(gate in curve for curve in curves.values())}
    if len(counts) > 1:
        curves["fixed-K sweep"] = counts
    return {title: dict(sorted(curve.items(), key=_setting)) for title, curve in curves.items()}


def _setting(point: tuple[str, str]) -> list[float]:
    return [float(part) for part in point[1].split("/")]
