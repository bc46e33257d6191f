"""Judges whether the words' object is the best match or is absent, and how likely that judgement is to be right."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from surehand.calibration.drift import MAX_PROBABILITY
from surehand.controller.estimator.features import Evidence, evidence_in
from surehand.controller.estimator.solvability import Solvability
from surehand.controller.estimator.whereabouts import whereabouts
from surehand.perception.belief.occupancy import NO_OWNER, Space
from surehand.perception.belief.voxels import VOXEL
from surehand.perception.grounding.novelty import MAX_TRUSTED_NOVELTY
from surehand.skills.registry import Registry
from surehand.skills.situation import Situation

# The probabilities that multiply to `p_int`. Traces store these names.
FACTORS = ("found", "identity", "grasp", "path", "freshness")
WHERE_FACTORS = FACTORS[:2]  # the factors that say whether the plan is about the right object
PICK_FACTORS = FACTORS[2:]  # the factors whose outcome the robot learns by attempting the pick
UNSEEN_SPOT_CHANCE = 0.5  # the probability that a spot at the destination is free, while nothing of it has been seen


@dataclass(frozen=True)
class Judgement:
    """The estimator's choice between delivering and reporting "absent", with the probabilities of that choice."""

    absent: bool
    """Whether the best plan is to report that the target is absent."""
    p_right: float
    factors: dict[str, float]

    @property
    def p_int(self) -> float:
        return math.prod(self.factors.values())

    def given(self, others: Iterable["Judgement"]) -> "Judgement":
        """Return this judgement, with the doubts of the other judgements on which it rests."""
        p_right, factors = self.p_right, self.factors
        for other in others:
            p_right, factors = p_right * other.p_right, {name: factors[name] * other.factors[name] for name in FACTORS}
        return Judgement(self.absent, p_right, factors)


@dataclass(frozen=True, eq=False)
class Finding:
    """What is concluded about one object that the goal names: its own object, or a landmark."""

    situation: Situation
    evidence: Evidence
    judged: Judgement
    present: Judgement
    """The judgement that the best match is the object, even if "absent" is more likely."""
    novelty: float
    blind: bool
    """Whether everything seen is unfamiliar to the grounder."""
    unmarked: bool
    """Whether the user's segmenter left out something on the table."""


def finding_in(situation: Situation, model: Solvability, registry: Registry, own_segmenter: bool) -> Finding:
    evidence = evidence_in(situation, registry)
    # An unsegmented object could be the target, so it rules out "absent". The fitted model cannot know this, because
    # it was trained with the built-in segmenter, which leaves nothing out.
    if unmarked := own_segmenter and _has_unsegmented_object(situation.space):
        evidence = replace(evidence, may_be_absent=False)
    judged, novelty, blind = _judge_with_novelty(situation, evidence, model)
    present = judged
    if judged.absent and situation.sought is not None:
        present = _judge_with_novelty(situation, replace(evidence, may_be_absent=False), model)[0]
    return Finding(situation, evidence, judged, present, novelty, blind, unmarked)


def judge(evidence: Evidence, model: Solvability) -> Judgement:
    """Choose between delivering and saying "absent", and give the chosen plan's probabilities."""
    where, factors = whereabouts(evidence, model), dict.fromkeys(FACTORS, 1.0)
    absent = evidence.may_be_absent and (not evidence.has_target or where["nowhere"] > where["this"])
    p_right = where["nowhere" if absent else "this"]
    found = 1 - where["hidden"] if absent else where["this"] + where["other"]
    where_factors = {"found": found, "identity": min(1.0, p_right / max(found, 1e-12))}
    factors |= where_factors
    if absent:
        if evidence.odds is None:  # this scaling calibrates the `search` head, which an identity map replaces
            factors |= _calibrated(where_factors, model.scaling["absent"])
            p_right = model.scaling["absent"](p_right)
    elif evidence.lacking:
        factors[evidence.lacking] = 0.0
    elif evidence.stages:
        chances = model.chances(evidence.stages)
        p_right *= chances.pop("harmless")
        factors |= _calibrated(chances, model.scaling["works"])
    if (drift := model.drift) is not None and not absent and not evidence.lacking:
        steps = {name: factors[name] for name in PICK_FACTORS} | ({} if evidence.stages else {"grasp": MAX_PROBABILITY})
        factors |= _calibrated(steps, lambda chance: drift(chance, model.drift_features(evidence.stages, chance)))
    if evidence.spot_unseen and not absent:
        factors["path"] *= UNSEEN_SPOT_CHANCE
    return Judgement(absent, p_right, factors)


def _calibrated(factors: dict[str, float], scaling: Callable[[float], float]) -> dict[str, float]:
    return with_product(factors, scaling(math.prod(factors.values())))


def with_product(factors: dict[str, float], wanted: float) -> dict[str, float]:
    """Return factors whose product is `wanted`. All get one exponent, which keeps their order."""
    if not (0 < wanted < 1 and 0 < (product := math.prod(factors.values())) < 1):
        return factors
    return {name: value ** (math.log(wanted) / math.log(product)) for name, value in factors.items()}


def _has_unsegmented_object(space: Space) -> bool:
    """Whether a patch of surface, at least as large as a face of the smallest object, belongs to no known object."""
    patches, _ = ndimage.label(space.owner == NO_OWNER, np.ones((3, 3, 3)))
    return bool(np.bincount(patches.ravel())[1:].max(initial=0) >= round(space.profile.smallest_object / VOXEL) ** 2)


def _judge_with_novelty(situation: Situation, evidence: Evidence, model: Solvability) -> tuple[Judgement, float, bool]:
    """Return the judgement, the novelty of the images behind it, and whether everything seen is unfamiliar.

    The fitted model was never trained on unfamiliar images. So as novelty rises, `p_right` falls towards that of a
    uniform guess among the objects and "none of them".
    """
    belief = situation.belief
    each = [match.novelty for match in situation.matches] or [situation.matcher.unsegmented_novelty(belief.views)]
    judged = judge(replace(evidence, may_be_absent=False) if max(each) > MAX_TRUSTED_NOVELTY else evidence, model)
    # A delivery depends on the target's appearance alone, while "absent" depends on that of every object.
    novelty = each[0] if evidence.has_target and not judged.absent else max(each)
    if novelty > 0:
        guess = min(1.0, 1 / (len(each) + 1) / max(judged.p_right, 1e-12))
        kept = 1 - novelty * (1 - guess)
        factors = judged.factors | {"identity": judged.factors["identity"] * kept}
        judged = Judgement(judged.absent, judged.p_right * kept, factors)
    return judged, novelty, min(each) > MAX_TRUSTED_NOVELTY
