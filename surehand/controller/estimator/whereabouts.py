"""Estimates where the target is: the best-matching object, another seen object, hidden, or not on the table."""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit, ndtr

from surehand.controller.estimator.features import Evidence, Features
from surehand.controller.estimator.solvability import Solvability
from surehand.perception.analysis.matching import WEIGHT_ODDS_PER_SIGMA
from surehand.perception.grounding.identity import chances

Where = dict[str, float]
"""The probabilities of `this`, `other`, `hidden` and `nowhere`, which add up to 1."""

MAX_EXTRA_LOG_ODDS = 1.0  # how far the `search` head's log-odds may exceed those of the appearance match
MAX_HIDDEN_PROBABILITY = 0.9  # a cap on the probability of `hidden`, so that a clear match in view is always believed
OPERATOR_RELIABILITY = 0.98  # the least probability that the object which the operator points out is the target
EVEN_CHANCE = 0.5  # the cap on a claim that a segment which may be two objects leaves open
TWIN_FIT = 0.8  # a separate object with a higher fit may be the one that was meant, however well the best one fits
GAIN_PER_DOUBT = 0.8  # the share of a doubt that is expected to become `p_int` once a call resolves the doubt
LIKELY_TARGET_PROBABILITY = 0.8  # calls that only improve a grasp need this probability that the object is the target
LIKELY_PICK_PROBABILITY = 0.7  # if a pick is at least this likely to work, trying it is cheaper than checking first
MIN_UNCOVER_PROBABILITY = 0.15  # the probability of being the target at which an object is worth uncovering
# Groups of the keys of `Option.reveals`, which `skills/tool.py` explains.
GRASP_KEYS = ("depth", "grasp", "touch", "room")
SEARCH_KEYS, IDENTITY_KEYS = ("occlusion", "beneath"), ("identity", "intent")


def whereabouts(evidence: Evidence, model: Solvability) -> Where:
    """Return the probabilities of the target's four possible whereabouts."""
    where = _from_model(evidence, model)
    if evidence.vain_views:  # an object that stays in doubt from every side may be two that touch
        where = _capped(where, 1.0, float(expit(-evidence.search["odds"])))
    where = _capped(where, EVEN_CHANCE if evidence.maybe_several else 1.0, EVEN_CHANCE if evidence.suspected else 1.0)
    admitted = where["this"] * evidence.selected
    where |= {"this": admitted, "other": where["other"] + where["this"] - admitted}
    if evidence.contested:
        beaten = where["this"] * hidden_winner(evidence, model)
        return where | {"this": where["this"] - beaten, "hidden": where["hidden"] + beaten}
    if not evidence.unsearched or where["hidden"] > where["nowhere"]:
        return where
    # A hiding place can still be searched, so `hidden` is made at least as likely as `nowhere`. The training tasks
    # seldom hide objects in tight places, but a user's table may.
    return where | dict.fromkeys(("hidden", "nowhere"), (where["hidden"] + where["nowhere"]) / 2)


def hidden_winner(evidence: Evidence, model: Solvability) -> float:
    """Return the probability that a hidden object beats the best seen one under a superlative.

    This is the doubt of saying "absent", about only those places in which a hidden object would win.
    """
    if not evidence.contested:
        return 0.0
    if evidence.unbeaten is not None:
        return 1 - evidence.unbeaten
    # Even with no room to hide in, an object may have been overlooked. Such an object is as likely to lose as to win.
    overlooked = model.hidden_if_unseen(dict.fromkeys(evidence.search, 0.0))
    return max(model.hidden_if_unseen(evidence.search) - overlooked / 2, overlooked / 2, 0.5 * evidence.unsearched)


def _from_model(evidence: Evidence, model: Solvability) -> Where:
    """Use the `search` head with the embedded grounder, on whose scores it was fitted, or else the identity map."""
    if evidence.odds is None:
        return _capped_by_weighing(_capped_by_match(_fitted(evidence.search, model), evidence.search), evidence.search)
    hidden = min(model.hidden_if_unseen(evidence.search), MAX_HIDDEN_PROBABILITY)
    if evidence.independent:  # each object fits or not, whatever the others do
        fits = expit(np.array(evidence.odds, float))
        this, unseen = float(fits[:1].sum()), float(np.prod(1 - fits))
        where = {"this": this, "other": max(0.0, 1 - this - unseen)}
    else:
        each, unseen = chances(evidence.odds, 1 / (1 - hidden))
        where = {"this": float(each[:1].sum()), "other": float(each[1:].sum())}
    return _capped_by_weighing(where | {"hidden": unseen * hidden, "nowhere": unseen * (1 - hidden)}, evidence.search)


def _fitted(search: Features, model: Solvability) -> Where:
    """Return the `search` head's answer, but never let the right weight count against an object."""
    unweighed = [search | {"weight_reading": 0.0, "weight_unknown": 1.0}] if search["weight_reading"] > 0 else []
    return max(map(model.where, [search, *unweighed]), key=lambda where: where["this"])


def gain_of(reveals: Mapping[str, float], where: Where, may_be_absent: bool) -> float:
    """Return the expected rise in `p_int` from finding or identifying the target. Used with identity maps."""
    rival_doubt = 1 - where["hidden"] - max(where["this"], where["nowhere"])
    # Identifying the target raises the leading probability by about twice the probability of its rivals.
    doubts = (
        (SEARCH_KEYS, where["hidden"] + (0.0 if may_be_absent else where["nowhere"])),
        (IDENTITY_KEYS, min(2 * rival_doubt, 1 - where["this"])),
    )
    return GAIN_PER_DOUBT * sum(doubt * max(reveals.get(name, 0.0) for name in names) for names, doubt in doubts)


def reveals_for_gain_head(reveals: Mapping[str, float], where: Where, p_int: float) -> dict[str, float]:
    """Return the entries of `reveals` for the fitted `gain` head: those that matter now and that `gain_of` omits."""
    grasp_matters = where["this"] >= LIKELY_TARGET_PROBABILITY and p_int < LIKELY_PICK_PROBABILITY * where["this"]
    omitted = [*SEARCH_KEYS, *IDENTITY_KEYS, *(() if grasp_matters else GRASP_KEYS)]
    omitted += ["burden"] if where["this"] < MIN_UNCOVER_PROBABILITY * (1 - where["hidden"]) else []
    return {name: share for name, share in reveals.items() if name not in omitted}


def _capped_by_weighing(where: Where, search: Features) -> Where:
    """Cap the confidence by the error of weighing. The training objects were all clearly full or clearly empty."""
    if not search["weight_reading"]:
        return where
    fits = float(ndtr(search["weight_reading"] / WEIGHT_ODDS_PER_SIGMA))
    return _capped(where, fits, 1 - fits * float(expit(search["odds"])))


def _capped_by_match(where: Where, search: Features) -> Where:
    """Cap the confidence by the strength of the appearance match, or raise it if the operator has named the object.

    Weak matches are rare in the training data, so the `search` head may be overconfident about them either way.
    """
    if search["meant"]:
        rest = (1 - OPERATOR_RELIABILITY) / max(1 - where["this"], 1 - OPERATOR_RELIABILITY)
        return {name: p * rest for name, p in where.items()} | {"this": max(where["this"], OPERATOR_RELIABILITY)}
    appearance_decides = not any(search[name] for name in ("contradicted", "is_eliminated", "label_unknown"))
    nowhere = expit(MAX_EXTRA_LOG_ODDS - search["odds"]) if appearance_decides else 1.0
    this = float(expit(search["odds"] + MAX_EXTRA_LOG_ODDS))
    if search["rival_fit"] > TWIN_FIT and not search["rival_is_near"]:  # a twin is as likely to be meant
        this = min(this, 1 - search["rival_fit"] / 2)
    if search["label_unknown"] and not search["rival_is_near"]:
        # A label that nobody has seen is on each look-alike in proportion to its unseen sides, the square of its fit.
        fit = float(expit(search["odds"])) * search["label_unseen"] / 2
        this = min(this, fit**2 / max(fit**2 + search["rival_fit"] ** 2, 1e-12))
    return _capped(where, this, float(nowhere))


def _capped(where: Where, this: float, nowhere: float) -> Where:
    """Cap the probabilities of `this` and `nowhere`, and move the excess to `other`."""
    this, nowhere = min(where["this"], this), min(where["nowhere"], nowhere)
    other = where["other"] + (where["this"] - this) + (where["nowhere"] - nowhere)
    return where | {"this": this, "nowhere": nowhere, "other": other}
