"""Where the target is: the best-fitting object, another seen one, hidden, or nowhere."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from scipy.special import expit, ndtr

from surehand.controller.estimator.features import Evidence, Features
from surehand.perception.analysis.matching import WEIGHT_SHARPNESS
from surehand.perception.grounding.identity import chances

if TYPE_CHECKING:
    from surehand.controller.estimator.solvability import Solvability

Where = dict[str, float]
"""The probabilities of `this`, `other`, `hidden` and `nowhere`, which add up to 1."""

DENSITY_ERROR = 0.12  # one sigma of the log of a measured density, for a thing the size of a can
BENEFIT = 1.0  # log-odds by which the fitted search may be surer of an object than the reading of its looks is
MOST_HIDDEN = 0.9  # however much room there is to hide in, a plain match in view is still believed
PAYS = 0.8  # share of a doubt that is expected to turn into `p_int` once a call has settled it
SETTLED = 0.8  # the probability from which an object is worth calls that only prepare its grasp
FAIR_GRASP = 0.7  # the chance that a pick works, from which trying it is the cheapest way to find out
WORTH_UNCOVERING = 0.15  # the probability from which an object is worth taking another off
FOR_THE_GRASP = ("depth", "grasp", "touch", "room")
HIDING, NAMING = ("occlusion", "beneath"), ("identity", "intent")


def whereabouts(evidence: Evidence, model: "Solvability") -> Where:
    where = _as_fitted(evidence, model)
    if not evidence.unsearched or where["hidden"] > where["nowhere"]:
        return where
    # The fit says how seldom the tasks hide things in tight places. A user's table need not follow them.
    return where | dict.fromkeys(("hidden", "nowhere"), (where["hidden"] + where["nowhere"]) / 2)


def _as_fitted(evidence: Evidence, model: "Solvability") -> Where:
    """The search head was fitted to the embedded model's readings. Other grounders have an identity map instead."""
    if evidence.odds is None:
        return _within_reading(_within_weighing(model.where(evidence.search), evidence.search), evidence.search)
    hidden = min(model.hidden_if_unseen(evidence.search), MOST_HIDDEN)
    each, unseen = chances(evidence.odds, 1 / (1 - hidden))
    where = {"this": float(each[:1].sum()), "other": float(each[1:].sum())}
    return _within_weighing(where | {"hidden": unseen * hidden, "nowhere": unseen * (1 - hidden)}, evidence.search)


def gain_of(reveals: Mapping[str, float], where: Where, may_be_absent: bool) -> float:
    """The rise in `p_int` to expect from finding and naming the target, where an identity map gives the odds."""
    naming = 1 - where["hidden"] - max(where["this"], where["nowhere"])
    # Settling which object is meant raises the leading answer by about twice the share that the others hold.
    doubts = (
        (HIDING, where["hidden"] + (0.0 if may_be_absent else where["nowhere"])),
        (NAMING, min(2 * naming, 1 - where["this"])),
    )
    return PAYS * sum(doubt * max(reveals.get(name, 0.0) for name in names) for names, doubt in doubts)


def left_to_the_fit(reveals: Mapping[str, float], where: Where, p_int: float) -> dict[str, float]:
    """The part of what an option reveals that `gain_of` does not price, and that could matter yet."""
    grasp_matters = where["this"] >= SETTLED and p_int < FAIR_GRASP * where["this"]
    idle = [*HIDING, *NAMING, *(() if grasp_matters else FOR_THE_GRASP)]
    idle += ["burden"] if where["this"] < WORTH_UNCOVERING * (1 - where["hidden"]) else []
    return {name: share for name, share in reveals.items() if name not in idle}


def _within_weighing(where: Where, search: Features) -> Where:
    """No surer than the weighing is: the model was fitted on things that are plainly full or plainly empty."""
    if not search["weight_reading"]:
        return where
    fits = float(ndtr(search["weight_reading"] / WEIGHT_SHARPNESS / DENSITY_ERROR))
    return _capped(where, fits, 1 - fits * float(expit(search["odds"])))


def _within_reading(where: Where, search: Features) -> Where:
    """A weak reading is doubt. The fit has seldom met one, and may take it for a delivery or for "absent"."""
    if search["meant"]:
        return where
    looks_decide = not any(search[name] for name in ("contradicted", "is_eliminated", "label_unknown"))
    nowhere = expit(BENEFIT - search["odds"]) if looks_decide else 1.0
    return _capped(where, float(expit(search["odds"] + BENEFIT)), float(nowhere))


def _capped(where: Where, this: float, nowhere: float) -> Where:
    this, nowhere = min(where["this"], this), min(where["nowhere"], nowhere)
    other = where["other"] + (where["this"] - this) + (where["nowhere"] - nowhere)
    return where | {"this": this, "nowhere": nowhere, "other": other}
