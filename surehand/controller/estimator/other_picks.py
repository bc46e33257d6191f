"""Assesses the plan again for a pick with another grasp or force."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from surehand.controller.estimator.assessment import Assessment
from surehand.controller.estimator.at_site import at_site
from surehand.controller.estimator.features import grasp_features
from surehand.controller.estimator.judgement import PICK_FACTORS, Judgement, judge
from surehand.controller.estimator.solvability import Solvability
from surehand.errors import InputError
from surehand.skills.registry import Registry
from surehand.skills.situation import Situation


def with_pick(
    now: Assessment, situation: Situation, model: Solvability, registry: Registry, arguments: Mapping[str, Any]
) -> Assessment | None:
    """Return `now` with further `arguments` for the plan's pick. None if there is no such pick, or it is not clear."""
    if now.plan_step is None or now.evidence.stages is None:
        return None
    step = replace(now.plan_step, arguments={**arguments, **now.plan_step.arguments})
    try:
        tool, bound = registry.bind(step.tool, step.arguments)
    except InputError:
        return None
    if tool.obstacle(situation, bound) is not None:
        return None
    if (grasp := arguments.get("grasp")) is not None:
        now = situation.once((now, grasp), lambda: _with_grasp(now, situation, model, grasp))
    assert now.fitted is not None
    judged = at_site(now.fitted, now.evidence, model.site, arguments.get("force"))
    return replace(now, plan_step=step, p_int=judged.p_int, p_right=judged.p_right, factors=judged.factors)


def _with_grasp(now: Assessment, situation: Situation, model: Solvability, grasp: int) -> Assessment:
    """Scale the probabilities by what the grasp changes, so that doubts about landmarks and novelty are kept."""
    match, old = situation.matches[0], now.fitted
    pick = situation.pick(match.track, grasp)
    assert pick is not None and old is not None
    evidence = replace(now.evidence, stages=grasp_features(situation, match, pick))
    before, after = (judge(replace(each, may_be_absent=False), model) for each in (now.evidence, evidence))
    factors = {name: _scaled(old.factors[name], before.factors[name], after.factors[name]) for name in PICK_FACTORS}
    return replace(
        now,
        plan=replace(now.plan, T_base_grasp=pick.candidate.grasp.T_base_tool, opening=pick.candidate.opening),
        evidence=evidence,
        fitted=Judgement(False, _scaled(old.p_right, before.p_right, after.p_right), old.factors | factors),
    )


def _scaled(probability: float, before: float, after: float) -> float:
    return min(1.0, probability * after / before) if before else probability
