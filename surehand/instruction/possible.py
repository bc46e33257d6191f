"""Finds the steps that no robot could carry out, however clear their words are."""

from surehand.instruction.query import Selector, Step


def impossibility(step: Step) -> str | None:
    """Return why the step cannot be done, or None if it can."""
    if step.relation == "on" and step.count != 1:
        return "only one object can be put on another in a step"
    if step.object == step.anchor and not step.object.any:
        return f"the {step.object} cannot be put {step.relation} itself. Say what tells the two apart"
    if step.relation == "in" and step.object.selector == Selector("in", step.anchor):
        return f"what is in the {step.anchor} is there already. Name another destination"
    return None
