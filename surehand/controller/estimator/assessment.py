"""Assesses a situation: the best plan, how likely the plan is to work, and which calls could improve it."""

from dataclasses import dataclass

from surehand.controller.estimator.at_site import at_site
from surehand.controller.estimator.features import Evidence, prospect_of
from surehand.controller.estimator.gains import Offers, gain_per_second, offers_for
from surehand.controller.estimator.guesses import Guess, guesses_in
from surehand.controller.estimator.judgement import PICK_FACTORS, Finding, Judgement, finding_in
from surehand.controller.estimator.solvability import Solvability
from surehand.forking import SharedOnFork
from surehand.instruction import Query
from surehand.perception.analysis.maps import Maps
from surehand.perception.grounding.novelty import MAX_TRUSTED_NOVELTY
from surehand.perception.view import View
from surehand.robot.poses import Array
from surehand.skills.motion.reach import why_unreachable
from surehand.skills.registry import Registry
from surehand.skills.situation import Situation
from surehand.skills.tool import Option
from surehand.skills.tools.pick_up import PickUp
from surehand.skills.tools.place import PUT_BACK, delivery
from surehand.skills.tools.push import Push

# A landmark that is less certain than the first value is settled before anything that depends on it. One that is more
# certain than the second needs no further call.
LANDMARK_FIRST, LANDMARK_SETTLED = 0.9, 0.99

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
    obstacle: str | None = None
    """Why the destination cannot take the likely target, as a sentence for the operator. Usually None."""
    missing: Query | None = None
    """The landmark that the plan would report absent, if the plan is about a landmark."""
    focus: Query | None = None
    """The landmark that `options` and `maps` are about. None if they are about the goal's own object."""
    doubtful: str = ""
    """The description of the least certain of the objects on which the plan rests."""
    alternatives: tuple[Option, ...] = ()
    """`options` and the tools' lesser options, whose feasibility has not been checked, in the same order."""
    fitted: Judgement | None = None
    """The plan's judgement before a learner's corrections."""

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
        if self.put_back is not None and self.evidence.lacking == "path":
            return f"how to carry the {self.words} to its destination, since no way there is known to be clear"
        words = self.words if self.weakest in PICK_FACTORS else self.doubtful
        # `found` is also low if the best match is a weak one. With nowhere left to search, that is the doubt to name.
        searched = self.plan.object is not None and not self.evidence.search["hiding_roomy"]
        doubt = _DOUBTS["identity" if self.weakest == "found" and searched else self.weakest]
        return f"{doubt.format(words=words)} ({self.weakest} {self.factors[self.weakest]:.2f})"

    def images(self) -> dict[str, Array]:
        """Return the four uncertainty maps and the affordance map as images in [0, 1], aligned with the last frame."""
        return {name: self.view.at_camera_size(image) for name, image in self.maps.images(self.view).items()}


def assess(situation: Situation, model: Solvability, registry: Registry, own_segmenter: bool = False) -> Assessment:
    """Return the assessment of a situation. `own_segmenter` says that the user's segmenter is in use."""
    findings = {each: finding_in(each, model, registry, own_segmenter) for each in (*situation.landmarks, situation)}
    own, target = findings[situation], situation.target
    # The plan is to deliver, or to say that one of the named objects is absent: whichever is most likely to be right.
    claims = {found: _claim(found, findings) for found in findings.values() if found is own or found.judged.absent}
    subject = max(claims, key=lambda found: (claims[found].p_right, found is own))
    fitted, grounds = claims[subject], [*_grounds(subject, findings), subject]
    judged = at_site(fitted, own.evidence, model.site)
    obstacle = None if judged.absent else prospect_of(situation).obstacle
    if judged.absent:
        plan = Plan("absent")
    else:
        pick = situation.pick(target) if target and own.evidence.stages else None
        plan = Plan(
            "deliver",
            target.id if target else None,
            pick.candidate.grasp.T_base_tool if pick else None,
            not (own.evidence.lacking or obstacle) and (situation.destination is None or situation.anchor is not None),
            pick.candidate.opening if pick else None,
        )
    focus, (options, alternatives) = _focus(grounds if situation.held is None else [own], model, registry)
    weakest = min(grounds, key=lambda found: (found.judged if found is subject else found.present).p_int)
    return Assessment(
        str(subject.situation.query),
        plan,
        judged.p_int,
        judged.p_right,
        judged.factors,
        options,
        focus.situation.maps,
        situation.belief.views[-1],
        own.evidence,
        novelty=max(found.novelty for found in grounds),
        blind=any(found.blind for found in grounds),
        unmarked=subject.unmarked,
        guesses=guesses_in(weakest.situation),
        plan_step=_next_step(situation, plan),
        put_back=None if situation.held is None else PUT_BACK,
        unreachable=None if judged.absent or focus is not own else _why_unreachable(situation, options),
        obstacle=obstacle,
        missing=subject.situation.sought,
        focus=focus.situation.sought,
        doubtful=str(weakest.situation.query),
        alternatives=alternatives,
        fitted=fitted,
    )


def _grounds(found: Finding, findings: dict[Situation, Finding]) -> list[Finding]:
    """Return the landmarks that must be right for a finding's claim to be right. "Absent" needs no destination."""
    situation = found.situation
    if found.judged.absent:
        return [] if situation.reference is None else [findings[situation.reference]]
    return [findings[each] for each in situation.landmarks]


def _claim(found: Finding, findings: dict[Situation, Finding]) -> Judgement:
    return found.judged.given(each.present for each in _grounds(found, findings))


def _focus(findings: list[Finding], model: Solvability, registry: Registry) -> tuple[Finding, Offers]:
    """Choose the object that the next call should be about, and return its finding with its options.

    The last of `findings` is the plan's own object, and the others are its landmarks.
    """
    choices = []
    for found in findings:
        certainty = found.present.p_right
        if found is findings[-1] or certainty < LANDMARK_SETTLED:
            offers = offers_for(found, registry, model)
            if offers.best and found is not findings[-1] and certainty < LANDMARK_FIRST:
                return found, offers
            choices.append((found, offers))
    return max(reversed(choices), key=lambda choice: max(map(gain_per_second, choice[1].best), default=-1.0))


def _why_unreachable(situation: Situation, options: tuple[Option, ...]) -> str | None:
    """Return why the likely target can never be grasped, or None if a grasp or a push may still be possible."""
    if situation.why_unholdable:
        return situation.why_unholdable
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
