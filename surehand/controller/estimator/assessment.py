"""Assesses a situation: the best plan, how likely the plan is to work, and which calls could improve it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import ndimage

from surehand.calibration.drift import MAX_PROBABILITY
from surehand.controller.estimator.features import Evidence, Features, evidence_in
from surehand.controller.estimator.guesses import Guess, guesses_in
from surehand.controller.estimator.whereabouts import gain_of, reveals_for_gain_head, whereabouts
from surehand.forking import SharedOnFork
from surehand.perception.analysis.maps import NAMES, Maps
from surehand.perception.belief.occupancy import NO_OWNER, Space
from surehand.perception.belief.voxels import VOXEL
from surehand.perception.grounding.novelty import MAX_TRUSTED_NOVELTY
from surehand.perception.view import View
from surehand.robot.poses import Array
from surehand.skills.motion.reach import why_unreachable
from surehand.skills.registry import Registry
from surehand.skills.situation import Situation
from surehand.skills.tool import Option, Tool
from surehand.skills.tools.look import Look
from surehand.skills.tools.move_to import MoveTo
from surehand.skills.tools.pick_up import PickUp
from surehand.skills.tools.place import PUT_BACK, delivery
from surehand.skills.tools.push import Push

if TYPE_CHECKING:
    from surehand.controller.estimator.solvability import Solvability

# The probabilities that multiply to `p_int`; `_DOUBTS` says what a low value of each means. Traces store these names.
FACTORS = ("found", "identity", "grasp", "path", "freshness")
PICK_FACTORS = FACTORS[2:]  # the factors whose outcome the robot learns by attempting the pick
# Scale down a look's gain while two objects clearly match, since no view shows which of them was meant. Their scores
# vary from view to view, which the fitted gain mistakes for progress: it would spend the budget on looks before asking.
TWINS_LOOK_DISCOUNT = 0.1
# Halve a look's gain after each look that found no path. Shiny surfaces give no depth from any angle.
FAILED_LOOK_DISCOUNT = 0.5
# With an identity map, these tools are offered only at a gain of `MIN_SEARCH_GAIN` or more, so that an episode ends
# when no call can resolve its doubt.
SEARCH_TOOLS = (Look, MoveTo, PickUp, Push)
MIN_SEARCH_GAIN = 0.01
MAX_OPTIONS_CHECKED = 12  # only this many of a tool's best options are checked for feasibility

_DOUBTS = {
    "found": "the {words} may be somewhere not yet seen",
    "identity": "it is not settled which object, if any, is the {words}",
    "grasp": "no grasp on the {words} is known to hold",
    "path": "the way to the {words} is not known to be clear",
    "freshness": "the {words} may have moved since it was seen",
}
_UNFAMILIAR_DOUBT = (
    "which object, if any, is the {words}, because the images are unlike those that the grounder was trained on "
    "(novelty {novelty:.2f}). {advice}If the images are dark, blank or garbled, check the camera"
)
_TRY_PRETRAINED = (
    "For real scenes use a pretrained grounder: --grounder pretrained, or Controller(grounder='pretrained'). "
)


@dataclass(frozen=True, eq=False)
class Plan:
    """The way to finish the current goal: deliver an object, or report that the target is absent."""

    kind: str
    """`deliver` or `absent`."""
    object: int | None = None
    T_base_grasp: Array | None = None
    ready: bool = True
    """False while no clear grasp or path is known for a delivery."""
    opening: float | None = None
    """The gap between the fingers, in metres, with which the approach to `T_base_grasp` is clear."""

    def describe(self, words: str) -> str:
        """Return the plan as a phrase that follows "to". `words` name the target."""
        if self.kind == "absent":
            return f"say that there is no {words}"
        if self.object is None:
            return f"deliver the {words}, once it is found"
        return f"deliver object {self.object} as the {words}" + ("" if self.ready else ", once there is a clear way")


@dataclass(frozen=True, eq=False)
class Assessment(SharedOnFork):
    """What the controller concludes from one situation. Gates decide from it, and each call records it."""

    words: str
    """The description of the target, such as "red can"."""
    plan: Plan
    p_int: float
    """The probability that the plan succeeds at the first attempt with no further extra call."""
    p_right: float
    """The probability that finishing now would not be wrong, as a wrong object or a false "absent" would be."""
    factors: dict[str, float]
    """The probability for each name in `FACTORS`. Their product is `p_int`."""
    options: tuple[Option, ...]
    """Each tool's best feasible option, sorted by gain per second, highest first."""
    maps: Maps
    view: View
    evidence: Evidence
    next_call: Option | None = None
    """What the gate would call next; None if it would finish or give up. Set by `Controller.assess`."""
    decision: str | None = None
    """`commit` to the plan, `gather` by `next_call`, or `give_up`. Set by `Controller.assess`."""
    novelty: float = 0.0
    """In [0, 1]: how unfamiliar the grounder finds the images on which the plan depends."""
    blind: bool = False
    """Whether everything seen is unfamiliar to the grounder, so that no call could help."""
    unmarked: bool = False
    """Whether the user's segmenter left out something on the table, which the grounder has therefore not scored."""
    guesses: tuple[Guess, ...] = ()
    """The objects that are most likely to be the target."""
    plan_step: Option | None = None
    """The plan's next call, whether or not it is allowed now. None if no object is to be delivered."""
    put_back: Option | None = None
    """The call that frees the gripper before the controller gives up. None if the gripper is empty."""
    unreachable: str | None = None
    """Why no call could make the likely target graspable, as a phrase that follows "it is". Usually None."""

    @property
    def weakest(self) -> str:
        """The name of the lowest factor."""
        return min(self.factors, key=self.factors.__getitem__)

    @property
    def unfamiliar(self) -> bool:
        """Whether the images are so unfamiliar that the plan may not be finished, whatever the thresholds."""
        return self.novelty > MAX_TRUSTED_NOVELTY

    @property
    def doubt(self) -> str:
        """The main uncertainty, as a phrase for messages."""
        if self.unfamiliar:
            advice = _TRY_PRETRAINED if self.evidence.odds is None else ""
            return _UNFAMILIAR_DOUBT.format(words=self.words, novelty=self.novelty, advice=advice)
        if self.unreachable and self.weakest in PICK_FACTORS:
            return f"how to take the {self.words}, since the likeliest object is {self.unreachable}"
        if self.unmarked and self.plan.object is None:
            return f"the {self.words} may be something on the table that the segmenter did not mark"
        return f"{_DOUBTS[self.weakest].format(words=self.words)} ({self.weakest} {self.factors[self.weakest]:.2f})"

    def images(self) -> dict[str, Array]:
        """Return the four uncertainty maps and the affordance map as images in [0, 1], aligned with the last frame."""
        return {name: self.view.at_camera_size(image) for name, image in self.maps.images(self.view).items()}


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


def judge(evidence: Evidence, model: "Solvability") -> Judgement:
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
    return Judgement(absent, p_right, factors)


def _calibrated(factors: dict[str, float], scaling: Callable[[float], float]) -> dict[str, float]:
    """Return factors whose product is `scaling` of the old product. All get one exponent, which keeps their order."""
    product = math.prod(factors.values())
    if not 0 < (scaled := scaling(product)) < 1:
        return factors
    return {name: value ** (math.log(scaled) / math.log(product)) for name, value in factors.items()}


def assess(situation: Situation, model: "Solvability", registry: Registry, own_segmenter: bool = False) -> Assessment:
    """Return the assessment of a situation. `own_segmenter` says that the user's segmenter is in use."""
    evidence, target = evidence_in(situation, registry), situation.target
    # An unsegmented object could be the target, so it rules out "absent". The fitted model cannot know this, because
    # it was trained with the built-in segmenter, which leaves nothing out.
    if unmarked := own_segmenter and _has_unsegmented_object(situation.space):
        evidence = replace(evidence, may_be_absent=False)
    judged, novelty, blind = _judge_with_novelty(situation, evidence, model)
    if judged.absent:
        plan = Plan("absent")
    else:
        pick = situation.pick(target) if target and evidence.stages else None
        plan = Plan(
            "deliver",
            target.id if target else None,
            pick.candidate.grasp.T_base_tool if pick else None,
            not evidence.lacking,
            pick.candidate.opening if pick else None,
        )
    best = (_best_option(tool, situation, model, evidence, judged.factors) for tool in registry if not blind)
    options = tuple(sorted((option for option in best if option), key=gain_per_second, reverse=True))
    view = situation.belief.views[-1]
    return Assessment(
        str(situation.query),
        plan,
        judged.p_int,
        judged.p_right,
        judged.factors,
        options,
        situation.maps,
        view,
        evidence,
        novelty=novelty,
        blind=blind,
        unmarked=unmarked,
        guesses=guesses_in(situation),
        plan_step=_next_step(situation, plan),
        put_back=None if situation.held is None else PUT_BACK,
        unreachable=None if judged.absent else _why_unreachable(situation, options),
    )


def _why_unreachable(situation: Situation, options: tuple[Option, ...]) -> str | None:
    """Return why the likely target can never be grasped, or None if a grasp or a push may still be possible."""
    if (track := situation.stuck) is None or any(option.tool == Push.name for option in options):
        return None
    return why_unreachable(track, situation.space, situation.arm)


def _next_step(situation: Situation, plan: Plan) -> Option | None:
    """Return the call that continues a delivery: the release if an object is held, or else the pick."""
    if situation.held is not None:
        return delivery(situation.goal)
    if plan.object is None:
        return None
    return Option(PickUp.name, {"object": plan.object}, 0.0, f"start to deliver it as the {situation.query}", calls=0)


def _has_unsegmented_object(space: Space) -> bool:
    """Whether a patch of surface, at least as large as a face of the smallest object, belongs to no known object."""
    patches, _ = ndimage.label(space.owner == NO_OWNER, np.ones((3, 3, 3)))
    return bool(np.bincount(patches.ravel())[1:].max(initial=0) >= round(space.profile.smallest_object / VOXEL) ** 2)


def _judge_with_novelty(
    situation: Situation, evidence: Evidence, model: "Solvability"
) -> tuple[Judgement, float, bool]:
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


def with_gains(options: list[Option], model: "Solvability", evidence: Evidence, factors: Features) -> list[Option]:
    """Return the options with their missing gains estimated, sorted by gain per second, highest first."""
    if not options:
        return []
    features, p_int = factors | evidence.outlook, math.prod(factors.values())
    where = None if evidence.odds is None else whereabouts(evidence, model)
    fitted = [
        option.reveals if where is None else reveals_for_gain_head(option.reveals, where, p_int) for option in options
    ]
    look_discount = (TWINS_LOOK_DISCOUNT if features["twins"] else 1.0) * FAILED_LOOK_DISCOUNT ** features["vain_views"]
    filled = []
    for option, gain in zip(options, model.gains(features, p_int, fitted), strict=True):
        gain *= look_discount if option.reveals.keys() <= {*NAMES} else 1.0  # calls that reveal only the four maps
        gain = gain if where is None else min(gain + gain_of(option.reveals, where, evidence.may_be_absent), 1 - p_int)
        filled.append(option if option.gain is not None else replace(option, gain=gain))
    return sorted(filled, key=gain_per_second, reverse=True)


def gain_per_second(option: Option) -> float:
    return (option.gain or 0.0) / max(option.seconds, 0.01)


def _best_option(
    tool: Tool[Any], situation: Situation, model: "Solvability", evidence: Evidence, factors: Features
) -> Option | None:
    """Return the tool's feasible option with the highest gain per second, or None."""
    ranked = with_gains([option for option in tool.options(situation) if option.informative], model, evidence, factors)
    if evidence.odds is not None and isinstance(tool, SEARCH_TOOLS):
        ranked = [option for option in ranked if (option.gain or 0.0) >= MIN_SEARCH_GAIN]
    checked = ranked[:MAX_OPTIONS_CHECKED]
    return next((o for o in checked if tool.obstacle(situation, tool.arguments(**o.arguments)) is None), None)
